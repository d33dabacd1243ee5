#include "harness/protocol/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "support/stopwatch.hpp"

namespace thinmm::harness {
namespace {

// A longer one is no message but the writing of a candidate gone astray.
constexpr std::uint32_t kMaxMessageBytes = 256U << 20U;

struct Deadline {
  double seconds = 0;
  support::Stopwatch watch;

  // As poll takes it.
  [[nodiscard]] int milliseconds_left() const {
    return seconds < 0 ? -1 : static_cast<int>(std::clamp((seconds - watch.seconds()) * 1000, 0.0, 2e9));
  }
};

// Appends until text has that size.
Received receive_up_to(int socket, std::string& text, std::size_t size, const Deadline& deadline) {
  constexpr std::size_t kChunk = 65536;
  while (text.size() < size) {
    pollfd readable{socket, POLLIN, 0};
    const int ready = poll(&readable, 1, deadline.milliseconds_left());
    if (ready == 0) return Received::kTimeout;
    if (ready < 0 && errno == EINTR) continue;
    const std::size_t have = text.size();
    text.resize(std::min(size, have + kChunk));
    const ssize_t count = recv(socket, &text[have], text.size() - have, 0);
    text.resize(have + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (count == 0 || (count < 0 && errno != EINTR)) return Received::kClosed;
  }
  return Received::kMessage;
}

}  // namespace

bool send_message(int socket, std::string_view message) {
  const auto size = static_cast<std::uint32_t>(message.size());
  std::string frame(sizeof size, '\0');
  std::memcpy(frame.data(), &size, sizeof size);
  frame += message;
  for (std::size_t sent = 0; sent < frame.size();) {
    const ssize_t count = send(socket, &frame[sent], frame.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    sent += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

Received receive_message(int socket, std::string& message, double seconds) {
  const Deadline deadline{seconds};
  std::uint32_t size = 0;
  message.clear();
  const Received header = receive_up_to(socket, message, sizeof size, deadline);
  if (header != Received::kMessage) return header;
  std::memcpy(&size, message.data(), sizeof size);
  message.clear();
  return size > kMaxMessageBytes ? Received::kClosed : receive_up_to(socket, message, size, deadline);
}

Received receive_all(int socket, std::string& text, double seconds) {
  return receive_up_to(socket, text, kMaxMessageBytes, Deadline{seconds});
}

}  // namespace thinmm::harness
