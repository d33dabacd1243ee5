// The one file that is compiled anew for each cheat.
#include "perf/cheats/trick.hpp"

thinmm::perf::Trick thinmm::perf::chosen_trick() { return Trick::THINMM_TRICK; }
