// How the library fails inside. The C interface turns an Error into a status and a sentence.
#pragma once

#include <thinmm/thinmm.h>

#include <sstream>
#include <stdexcept>
#include <string>

namespace thinmm {

class Error : public std::runtime_error {
 public:
  Error(thinmm_status status, const std::string& sentence) : std::runtime_error(sentence), status_(status) {}
  [[nodiscard]] thinmm_status status() const { return status_; }

 private:
  thinmm_status status_;
};

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(THINMM_INVALID_ARGUMENT, join(parts...));
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  throw Error(THINMM_UNSUPPORTED, join(parts...));
}

}  // namespace thinmm
