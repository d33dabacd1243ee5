// The first of packing's two passes over a matrix.
#pragma once

#include "format/packer.hpp"
#include "plan/buffer.hpp"

namespace thinmm {

// Where the copies are made.
struct Site {
  format::Packer& packer;
  void* stream;
};

struct Survey {
  Buffer scratch;  // the packer's tally, then the rows' scales
  format::Census census;

  Survey(const format::Matrix& source, const thinmm_allocator& allocator, Site site)
      : scratch(allocator, sizeof(format::Census) + format::Layout::of(source.term_rows(), source.k).scale_bytes(),
                site.stream),
        census(site.packer.survey(source, scales(), tally())) {}

  // The second pass.
  void pack(const format::Matrix& source, const format::Packed& into, std::int64_t spill_groups,
            format::Packer& packer) const {
    if (packer.pack(source, scales(), into, spill_groups, tally())) return;
    refuse("The weights changed while they were being packed. Wait for whatever writes them, and pass them again.");
  }

  [[nodiscard]] format::Census* tally() const { return scratch.data<format::Census>(); }
  [[nodiscard]] std::uint32_t* scales() const { return reinterpret_cast<std::uint32_t*>(tally() + 1); }
};

}  // namespace thinmm
