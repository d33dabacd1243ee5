// The copies of W that a plan holds, and the decision which to make.
#pragma once

#include <thinmm/ext.h>

#include <string>

#include "plan/survey.hpp"

namespace thinmm {

class Weights {
 public:
  struct Options {
    bool compact = false;
    const char* never_pack_because = nullptr;
  };

  Weights(const format::Matrix& source, const Options& options, const thinmm_allocator& allocator, Site site);

  void update(const void* data, std::int64_t ld, Site site);
  void unpack(void* out, std::int64_t ld, format::Packer& packer) const;
  [[nodiscard]] thinmm_plan_facts facts() const;

  // The shape and type; its data is null where a compact plan holds the packed copy alone.
  [[nodiscard]] const format::Matrix& whole() const { return whole_; }
  [[nodiscard]] bool compact() const { return compact_; }
  // Its tiles are null for weights that stay plain.
  [[nodiscard]] const format::Packed& packed() const { return packed_; }
  // The terms as plain BF16 rows; its data is null where only the packed copy has them.
  [[nodiscard]] const format::Matrix& plain() const { return plain_; }

 private:
  [[nodiscard]] bool is_f32() const { return whole_.type == format::Type::kF32; }
  bool decide_to_pack(const char* never_because);
  void allocate(bool pack, void* stream);
  [[nodiscard]] std::size_t plain_bytes() const;
  void fill(const format::Matrix& source, const Survey& survey, format::Packer& packer);

  thinmm_allocator allocator_;
  bool compact_;
  format::Matrix whole_;
  format::Matrix plain_;
  format::Layout layout_;
  format::Packed packed_;
  format::Census census_;
  Buffer whole_copy_;
  Buffer plain_copy_;
  Buffer packed_copy_;
  std::string reason_;
};

}  // namespace thinmm
