// Whole messages over a stream socket.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace thinmm::harness {

// Where a child process finds its end of the socket.
inline constexpr int kChildSocket = 3;

enum class Received : std::uint8_t { kMessage, kClosed, kTimeout };

// False if the other end is gone.
bool send_message(int socket, std::string_view message);

// A negative time waits for ever.
Received receive_message(int socket, std::string& message, double seconds);

// All that arrives until the other end closes.
Received receive_all(int socket, std::string& text, double seconds);

}  // namespace thinmm::harness
