// The packed matrices of a layer of experts.
#pragma once

#include <thinmm/experts.h>

#include <vector>

#include "format/experts.hpp"
#include "plan/survey.hpp"

namespace thinmm {

class ExpertWeights {
 public:
  ExpertWeights(const thinmm_experts_weights& given, const thinmm_allocator& allocator, Site site);

  void update(std::uint32_t expert, format::ExpertMatrix matrix, const void* data, std::int64_t ld, Site site);
  void unpack(std::uint32_t expert, format::ExpertMatrix matrix, void* out, std::int64_t ld,
              format::Packer& packer) const;
  [[nodiscard]] thinmm_plan_facts facts() const;

  [[nodiscard]] const format::PackedExperts& layer() const { return layer_; }
  [[nodiscard]] format::Packed packed(std::uint32_t expert, format::ExpertMatrix matrix) const;

 private:
  struct Escapes {
    format::Census census;
    Buffer spill;  // empty for most matrices
  };

  static std::size_t index_of(std::uint32_t expert, format::ExpertMatrix matrix) {
    return std::size_t{expert} * format::kExpertMatrices + static_cast<std::size_t>(matrix);
  }

  thinmm_allocator allocator_;
  format::PackedExperts layer_;
  Buffer memory_;
  std::vector<Escapes> escapes_;
};

}  // namespace thinmm
