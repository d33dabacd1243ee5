// Why a request got no answer.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace thinmm::harness {

class WorkerFailure : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    kCrash,    // it died
    kHang,     // it missed its deadline
    kFault,    // a DeviceError: a CUDA fault, or no GPU
    kRefusal,  // a Refusal that the handler did not catch
    kError     // any other exception
  };

  WorkerFailure(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace thinmm::harness
