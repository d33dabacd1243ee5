#include "plan/expert_weights.hpp"

#include "format/records.hpp"

namespace thinmm {

using format::ExpertMatrix;

ExpertWeights::ExpertWeights(const thinmm_experts_weights& given, const thinmm_allocator& allocator, Site site)
    : allocator_(allocator),
      layer_(format::PackedExperts::of(given.experts, given.hidden, given.inner)),
      memory_(allocator, layer_.bytes(), site.stream),
      escapes_(given.experts * format::kExpertMatrices) {
  layer_.memory = memory_.data<char>();
  site.packer.zero(layer_.memory, layer_.bytes());  // which is how zeros are packed
  const auto matrix_at = [&](const void* first, std::int64_t index) {
    return static_cast<const std::uint16_t*>(first) + index * given.hidden * given.inner;
  };
  for (std::int64_t expert = 0; expert < given.experts; ++expert) {
    if (given.gate_up != nullptr) {
      update(expert, ExpertMatrix::kGate, matrix_at(given.gate_up, 2 * expert), given.hidden, site);
      update(expert, ExpertMatrix::kUp, matrix_at(given.gate_up, 2 * expert + 1), given.hidden, site);
    }
    if (given.down != nullptr) update(expert, ExpertMatrix::kDown, matrix_at(given.down, expert), given.inner, site);
  }
  site.packer.finish();
}

format::Packed ExpertWeights::packed(std::uint32_t expert, ExpertMatrix matrix) const {
  format::Packed view = layer_.view(expert, matrix);
  view.spill = escapes_[index_of(expert, matrix)].spill.data<format::Records>();
  return view;
}

void ExpertWeights::update(std::uint32_t expert, ExpertMatrix matrix, const void* data, std::int64_t ld, Site site) {
  const format::Matrix source{data, layer_.rows(matrix), layer_.columns(matrix), ld};
  const Survey found(source, allocator_, site);
  const auto groups = static_cast<std::int64_t>(found.census.spill_groups);
  if (groups > format::kMaxSpillGroups) unsupported("The matrix has ", found.census.escapes, " escapes: too many.");
  Escapes& escapes = escapes_[index_of(expert, matrix)];
  // A list that is long enough stays, so that an engine which manages memory by address keeps it.
  if (const std::size_t bytes = groups * sizeof(format::Records); bytes > escapes.spill.bytes()) {
    escapes.spill = Buffer(allocator_, bytes, site.stream);
  }
  escapes.census = found.census;
  const format::Packed into = packed(expert, matrix);
  site.packer.upload(static_cast<void*>(layer_.spill_pointer(expert, matrix)), static_cast<const void*>(&into.spill),
                     sizeof(void*));
  found.pack(source, into, groups, site.packer);
}

void ExpertWeights::unpack(std::uint32_t expert, ExpertMatrix matrix, void* out, std::int64_t ld,
                           format::Packer& packer) const {
  packer.unpack(packed(expert, matrix), layer_.rows(matrix), layer_.columns(matrix), static_cast<std::uint16_t*>(out),
                ld);
}

thinmm_plan_facts ExpertWeights::facts() const {
  thinmm_plan_facts facts{.struct_size = sizeof(thinmm_plan_facts),
                          .format = THINMM_FORMAT_PACKED,
                          .original_bytes = escapes_.size() * layer_.hidden * layer_.inner * sizeof(std::uint16_t),
                          .packed_bytes = memory_.bytes(),
                          .reason = "The experts are packed into 12 bits a weight, without loss."};
  for (const auto& [census, spill] : escapes_) {
    facts.packed_bytes += spill.bytes();
    facts.escapes += census.escapes;
    facts.spilled += census.spilled;
  }
  facts.owned_bytes = facts.packed_bytes;
  return facts;
}

}  // namespace thinmm
