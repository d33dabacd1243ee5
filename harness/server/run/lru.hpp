#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <memory>

namespace thinmm::harness {

// A few shared values. The least recently used go when there are too many, or too many bytes.
template <typename Key, typename Value>
class Lru {
 public:
  explicit Lru(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  // make() is called if the key is missing, and returns a shared_ptr.
  template <typename Make>
  std::shared_ptr<Value> get(const Key& key, std::size_t bytes, const Make& make) {
    if (const auto entry = std::ranges::find(entries_, key, &Entry::key); entry != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, entry);
      return entry->value;
    }
    while (!entries_.empty() && (bytes_ + bytes > max_bytes_ || entries_.size() >= kMaxEntries)) {
      bytes_ -= entries_.back().bytes;
      entries_.pop_back();
    }
    entries_.push_front({key, make(), bytes});
    bytes_ += bytes;
    return entries_.front().value;
  }

  void clear() {
    entries_.clear();
    bytes_ = 0;
  }

 private:
  struct Entry {
    Key key;
    std::shared_ptr<Value> value;
    std::size_t bytes = 0;
  };

  static constexpr std::size_t kMaxEntries = 32;

  std::list<Entry> entries_;
  std::size_t bytes_ = 0;
  std::size_t max_bytes_;
};

}  // namespace thinmm::harness
