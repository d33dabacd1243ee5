// Each Hopper kernel's folder defines two things: how its routes are laid out and ranked, and how it is launched.
#pragma once

namespace thinmm::sm90 {

class HopperKind;
const HopperKind& stream_kind();
const HopperKind& packed_kind();
const HopperKind& plain_kind();
const HopperKind& wide_kind();

struct Binary;
Binary stream_binary();
Binary packed_binary();
Binary plain_binary();
Binary wide_binary();

}  // namespace thinmm::sm90
