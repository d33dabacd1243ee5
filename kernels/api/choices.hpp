// A plan's choices of route so far: on the whole card, and on each size of green context that has called it.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "cuda/context.hpp"
#include "dispatch/dispatcher.hpp"

namespace thinmm::api {

struct Choices {
  std::shared_ptr<const dispatch::Dispatcher> dispatcher;  // that made them
  std::vector<dispatch::Choice> in_order;
};

class ChoiceCache {
 public:
  explicit ChoiceCache(dispatch::Dispatcher dispatcher)
      : whole_{.dispatcher = std::make_shared<const dispatch::Dispatcher>(std::move(dispatcher))} {}

  [[nodiscard]] const dispatch::Dispatcher& whole_card() const { return *whole_.dispatcher; }
  [[nodiscard]] std::shared_ptr<const Choices> choices_for(const Problem& problem, cudaStream_t stream) const;

  // Makes this route the only choice. An empty one leaves the choice to the dispatcher again.
  void force(const std::optional<Route>& route);

 private:
  struct Place {
    std::shared_ptr<const dispatch::Dispatcher> dispatcher;
    std::map<std::array<std::int64_t, 3>, std::shared_ptr<const Choices>> remembered;
  };

  Place& place_of(int sms) const;
  [[nodiscard]] Choices choose(const Place& place, const Problem& key) const;

  mutable std::mutex mutex_;
  mutable Place whole_;
  mutable std::map<int, Place> parts_;  // by their SMs
  std::optional<Route> forced_;
};

}  // namespace thinmm::api
