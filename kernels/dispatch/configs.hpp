// The one list of compiled Hopper kernels. The instantiations, the dispatcher, the tuner and the tests all read it.
#pragma once

#include <array>
#include <cstdint>

namespace thinmm::dispatch {

enum class Kernel : std::uint8_t {
  kStream,   // mma.sync on packed weights, for few tokens
  kPacked,   // wgmma on packed weights
  kPlain,    // wgmma on plain weights
  kLibrary,  // cuBLASLt
  kGeneral,  // scalar code for any GPU and alignment
};

// What is fixed at compile time. Everything else about a route is a kernel argument.
struct Config {
  Kernel kernel = Kernel::kGeneral;
  int width = 0;  // tokens of a stage (stream) or of a wgmma (packed); rows of W in a wgmma (plain)
  int tiles = 1;  // stream: tiles of 8 rows that a warp owns
  int bulk = 0;   // stream: 1 feeds by bulk copies, 0 by cp.async

  bool operator==(const Config&) const = default;
};

constexpr std::array kConfigs = [] {
  using enum Kernel;
  return std::to_array<Config>({
      {kStream, 8, 1, 0},  {kStream, 8, 2, 0},  {kStream, 8, 3, 0},  {kStream, 8, 4, 0},  {kStream, 8, 1, 1},
      {kStream, 8, 2, 1},  {kStream, 8, 3, 1},  {kStream, 8, 4, 1},  {kStream, 16, 1, 0}, {kStream, 16, 2, 0},
      {kStream, 16, 3, 0}, {kStream, 16, 4, 0}, {kStream, 16, 1, 1}, {kStream, 16, 2, 1}, {kStream, 16, 3, 1},
      {kStream, 16, 4, 1}, {kStream, 32, 2, 0}, {kStream, 32, 3, 0}, {kStream, 32, 4, 0}, {kStream, 32, 1, 1},
      {kStream, 32, 2, 1}, {kStream, 32, 3, 1}, {kStream, 32, 4, 1}, {kPacked, 16},       {kPacked, 32},
      {kPacked, 48},       {kPacked, 64},       {kPacked, 96},       {kPacked, 128},      {kPacked, 144},
      {kPacked, 192},      {kPlain, 32},        {kPlain, 40},        {kPlain, 48},        {kPlain, 64},
      {kPlain, 72},        {kPlain, 80},        {kPlain, 96},        {kPlain, 128},       {kPlain, 144},
      {kPlain, 192},       {kPlain, 256},
  });
}();

constexpr int kWarp = 32;
constexpr int kWarpgroup = 128;
constexpr int kWgmmaRows = 64;       // of the A operand: rows of W (packed) or tokens (plain)
constexpr int kSwizzleColumns = 64;  // BF16 values in one 128-byte line of a swizzled operand
constexpr int kMaxSplit = 8;         // the largest portable cluster
constexpr int kProducerWarps = 2;
constexpr int kMaxTurns = 16;  // pairs of barriers in a wgmma kernel's ring
constexpr int kMaxAsyncDepth = 4;

// Of a stream kernel's stage. Bulk copies swizzle x; cp.async pads each token instead.
constexpr int stream_x_bytes(int tokens, bool bulk) { return tokens * (bulk ? 256 : 272); }

// The most threads whose registers fit one SM without spills.
constexpr int max_threads(const Config& config) {
  if (config.kernel == Kernel::kStream) {
    if (config.tiles == 1 && config.width <= 16) return 1024;
    return config.tiles * config.width < 128 ? 512 : 384;
  }
  const int registers = config.width / 2 + (config.kernel == Kernel::kPacked ? 64 : 32);
  const int groups = 2 + (registers <= 128 ? 1 : 0) + (registers <= 96 ? 1 : 0);
  return groups * kWarpgroup + kProducerWarps * kWarp;
}

// For __launch_bounds__, where nvcc 13.0 crashes on a braced argument.
template <Kernel kKernel, int kWidth, int kTiles = 1>
constexpr int kMaxThreads = max_threads({kKernel, kWidth, kTiles});

}  // namespace thinmm::dispatch
