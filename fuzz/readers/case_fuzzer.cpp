// Any bytes give an InputError, or a case that can be described and that survives being saved.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "reference/case.hpp"
#include "support/input_error.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace reference = thinmm::reference;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  reference::Case test;
  try {
    test = reference::parse_case(bytes);
  } catch (const thinmm::support::InputError&) {
    return 0;
  }
  if (reference::describe(test).empty() || reference::parse_case(reference::format_case(test)) != test) std::abort();
  return 0;
}
