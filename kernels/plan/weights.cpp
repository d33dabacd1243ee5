#include "plan/weights.hpp"

#include "format/records.hpp"

namespace thinmm {
namespace {

// Beyond this, reading the spill list takes longer than reading the bytes that packing saves.
constexpr std::uint64_t kMaxEscapesPerTile = 2;

// Plain hi and lo terms are faster from 17 tokens. A compact plan affords them for a matrix of a router's size.
constexpr std::size_t kMaxCompactTermBytes = 16 << 20;

// Rows of our own copies start on 16-byte boundaries, as the bulk copy engine needs.
std::int64_t aligned_pitch(std::int64_t k) { return round_up<std::int64_t>(k, 8); }

// Spare spill groups, a third of a percent of the matrix, so that weights of the same kind fit at an update.
std::int64_t spare_groups(const format::Layout& layout) { return layout.tiles() / 3 + 11; }

format::RowCopy rows_of(const format::Matrix& from, void* to, std::int64_t to_ld) {
  const auto bytes = [&](std::int64_t elements) { return static_cast<std::size_t>(elements * from.element_bytes()); };
  return {to, bytes(to_ld), from.data, bytes(from.ld), bytes(from.k), static_cast<std::size_t>(from.n)};
}

}  // namespace

Weights::Weights(const format::Matrix& source, const Options& options, const thinmm_allocator& allocator, Site site)
    : allocator_(allocator),
      compact_(options.compact),
      whole_(source),
      plain_{nullptr, source.term_rows(), source.k, aligned_pitch(source.k)},
      layout_(format::Layout::of(source.term_rows(), source.k)) {
  const Survey found(source, allocator_, site);
  census_ = found.census;
  layout_.spill_groups = static_cast<std::int64_t>(census_.spill_groups) + spare_groups(layout_);
  allocate(decide_to_pack(options.never_pack_because), site.stream);
  fill(source, found, site.packer);
}

bool Weights::decide_to_pack(const char* never_because) {
  const auto tiles = static_cast<std::uint64_t>(layout_.tiles());
  if (never_because != nullptr) {
    reason_ = join("The weights stay plain: ", never_because, ".");
  } else if (census_.escapes > kMaxEscapesPerTile * tiles || layout_.spill_groups > format::kMaxSpillGroups) {
    reason_ = join("The weights stay plain: ", census_.escapes, " escapes in ", tiles, " tiles are more than ",
                   kMaxEscapesPerTile, " a tile.");
  } else if (layout_.bytes() >= plain_bytes()) {
    reason_ = "The weights stay plain: padded to whole tiles of 8 by 128, a packed copy would be no smaller.";
  } else {
    reason_ = is_f32() ? "The hi and lo terms are packed into 12 bits each, without loss."
                       : "The weights are packed into 12 bits each, without loss.";
    return true;
  }
  return false;
}

void Weights::allocate(bool pack, void* stream) {
  if (pack) {
    packed_copy_ = Buffer(allocator_, layout_.bytes(), stream);
    packed_ = layout_.view(packed_copy_.data());
  }
  if (compact_) {
    whole_.ld = aligned_pitch(whole_.k);
    if (is_f32() || !pack) whole_copy_ = Buffer(allocator_, whole_.n * whole_.ld * whole_.element_bytes(), stream);
    whole_.data = whole_copy_.data();
  }
  if (!is_f32()) {
    plain_ = whole_;
  } else if (!pack || !compact_ || plain_bytes() <= kMaxCompactTermBytes) {
    plain_copy_ = Buffer(allocator_, plain_bytes(), stream);
    plain_.data = plain_copy_.data();
  }
}

std::size_t Weights::plain_bytes() const { return plain_.n * plain_.ld * sizeof(std::uint16_t); }

void Weights::fill(const format::Matrix& source, const Survey& survey, format::Packer& packer) {
  if (packed_copy_) survey.pack(source, packed_, layout_.spill_groups, packer);
  if (plain_copy_) packer.split(source, plain_copy_.data<std::uint16_t>(), plain_.ld);
  if (whole_copy_) packer.copy(rows_of(source, whole_copy_.data(), whole_.ld));
  packer.finish();
}

void Weights::update(const void* data, std::int64_t ld, Site site) {
  if (!compact_ && (data != whole_.data || ld != whole_.ld)) {
    refuse("A plan without THINMM_COMPACT reads the caller's matrix, so data and ld must be those given at prepare.");
  }
  const format::Matrix source{data, whole_.n, whole_.k, ld, whole_.type};
  const Survey found(source, allocator_, site);
  if (packed_copy_ && found.census.spill_groups > static_cast<std::uint64_t>(layout_.spill_groups)) {
    unsupported("The new weights do not fit: their ", found.census.escapes, " escapes need ", found.census.spill_groups,
                " spill groups and the plan has ", layout_.spill_groups, ". Prepare a new plan.");
  }
  fill(source, found, site.packer);
  census_ = found.census;
}

void Weights::unpack(void* out, std::int64_t ld, format::Packer& packer) const {
  if (packed_copy_ && !is_f32()) {
    packer.unpack(packed_, whole_.n, whole_.k, static_cast<std::uint16_t*>(out), ld);
  } else {
    packer.copy(rows_of(whole_, out, ld));
  }
}

thinmm_plan_facts Weights::facts() const {
  const thinmm_format bf16_format = packed_copy_ ? THINMM_FORMAT_PACKED : THINMM_FORMAT_PLAIN;
  const Buffer& unpacked = plain_copy_ ? plain_copy_ : whole_copy_;
  return {.struct_size = sizeof(thinmm_plan_facts),
          .format = is_f32() ? THINMM_FORMAT_HI_LO : bf16_format,
          .original_bytes = static_cast<std::uint64_t>(whole_.n * whole_.k * whole_.element_bytes()),
          .packed_bytes = (packed_copy_ ? packed_copy_ : unpacked).bytes(),
          .owned_bytes = packed_copy_.bytes() + plain_copy_.bytes() + whole_copy_.bytes(),
          .escapes = census_.escapes,
          .spilled = census_.spilled,
          .reason = reason_.c_str()};
}

}  // namespace thinmm
