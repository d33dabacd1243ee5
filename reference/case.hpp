// The one value that runs through check, fuzz, shrink, replay and report. It fixes every bit of its data.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reference/tensor_source.hpp"
#include "reference/workload.hpp"

namespace thinmm::reference {

// In both families the first value is the simplest, the one to shrink towards.
enum class WeightFamily : std::uint8_t {
  kOnes,
  kIntegers,     // small: with integer x every order of summation gives the same bits
  kNormal,       // standard deviation 1 / sqrt(k), or the checkpoint's values if there is a source
  kHeavyTails,   // Student-t(5)
  kPruned,       // zeros of both signs, dead rows and columns
  kWideRange,    // exponents spread over 2^-24 to 2^8, and rows with one huge weight
  kTiny,         // about 2^-100 and below, for BF16 down to subnormals; meant for x scaled up
  kNonFinite,    // normal, with an Inf or a NaN in some rows
  kZeros,        // as a new LoRA adapter's are
  kBlockSparse,  // half of each row's blocks of 16 to 128 are dead
  kLast = kBlockSparse
};

enum class XFamily : std::uint8_t {
  kOnes,
  kMinusOnes,
  kIntegers,
  kIdentity,      // row r holds a single 1, in column (seed * kPoolRows + r) % k
  kCancellation,  // 256, 1, 0, ..., 0, -256 and its like
  kNormal,        // with a probe row in every eight
  kOutliers,      // likewise, and 1% of the columns times 30
  kHeavyTails,
  kWideRange,
  kNonFinite,    // rows 5 to 7 of every eight hold NaN or Inf
  kZeros,        // as in an engine's warm-up
  kPruned,       // like those weights, with dead halves of rows; rows 13 to 15 of every 16 are zero, like padding
  kTiny,         // about 2^-100, down to subnormals; it cannot be scaled down
  kActivations,  // rows as after SwiGLU or ReLU, with massive channels, of one sign, constant, small, repeated
  kSpecked,      // heavy tails, and a subnormal in each row of eight or more
  kLast = kSpecked
};

enum class Level : std::uint8_t { kChallenge, kStrict };

// A family and a seed define this many rows of x, whose products with W are computed once and serve every m.
// Further rows repeat them, scaled by 2, 4 or 8.
inline constexpr std::int64_t kPoolRows = 256;
// After this many they recur exactly, so a larger call needs Call::shuffle to show an index that wraps.
inline constexpr std::int64_t kDistinctRows = 4 * kPoolRows;
// The most tokens that engines put into one call, unless told otherwise.
inline constexpr std::int64_t kPrefillTokens = 8192;

inline constexpr int kMaxStreams = 4;
inline constexpr int kMaxGraphs = 8;
inline constexpr int kMaxPlans = 8;
inline constexpr int kMaxScale = 64;
// Experts square the scale of x, and their sums must stay within FP32's range.
inline constexpr int kLeastExpertScale = -24;
inline constexpr int kMaxExpertScale = 8;

// Where a matrix lies. Whatever is around and between its rows holds NaN, and must still do so afterwards.
struct Layout {
  std::int64_t pad = 0;      // pitch minus columns, in elements
  std::int64_t offset = 0;   // elements past a 256-byte boundary
  bool at_page_end = false;  // the last element touches an unmapped page; offset is then ignored

  bool operator==(const Layout&) const = default;
};

// A rectangle of raw bit patterns, planted in W and cut off at its edges.
struct Patch {
  std::int64_t row = 0;
  std::int64_t col = 0;
  std::int64_t rows = 1;
  std::int64_t cols = 1;
  std::uint32_t bits = 0;         // as FP32; BF16 takes the upper half
  std::uint32_t random_bits = 0;  // these are drawn anew for each element

  bool operator==(const Patch&) const = default;
};

// What thinmm_prepare or thinmm_experts_prepare is given.
struct Weights {
  std::int64_t n = 1;
  std::int64_t k = 1;
  Dtype dtype = Dtype::kBf16;
  WeightFamily family = WeightFamily::kNormal;
  std::uint64_t seed = 0;
  Layout layout;
  bool compact = false;          // the source is overwritten and freed after prepare
  bool batch_invariant = false;  // implies Case::same_bits for this plan
  bool y_f32 = false;
  // Forces a route of libthinmm: its name, or "#17" for the 17th that the plan lists, modulo their number.
  // Calls that the route declines are left out. Other candidates ignore it.
  std::string route;
  std::string layer;  // the workload's layer of this shape, if any
  std::optional<TensorSource> source;
  std::vector<Patch> patches;      // no bound holds for such weights, so they are only unpacked
  std::optional<Experts> experts;  // unset for a projection

  // Of all the weights, as one matrix with k columns.
  [[nodiscard]] std::int64_t stored_rows() const { return experts ? reference::stored_rows(*experts) : n; }
  [[nodiscard]] Dtype y_dtype() const { return y_f32 ? Dtype::kF32 : dtype; }
  bool operator==(const Weights&) const = default;
};

// What thinmm_project or thinmm_experts_run is given. With m == 0, x and y are null.
struct Call {
  std::int64_t m = 1;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;     // 0: from first_row to the end
  bool bias = false;         // placed like y, but for the pad
  bool full_bias = false;    // it has all the bits of y's type, not only those of BF16
  bool masked_bias = false;  // it holds infinities, NaN, zeros and large entries, as a mask of logits may
  XFamily family = XFamily::kNormal;
  std::uint64_t seed = 0;     // a new seed costs a new FP64 product: prefer another first_x
  std::int64_t first_x = 0;   // x is rows first_x to first_x + m - 1 of the pool,
  std::uint64_t shuffle = 0;  // permuted with this seed unless it is 0,
  int scale = 0;              // and, like the bias, multiplied by 2^scale
  Layout x;
  Layout y;
  std::optional<float> y_before;  // what y holds before the call; NaN if unset
  bool late_x = false;            // x, bias and routing are written 200 us after their producer lets dependents start
  bool early_consumer = false;    // the kernel that reads y may start early, and waits as a dependent must
  Routing routing = Routing::kUniform;  // for experts; like x it follows from the seed and first_x, and moves with x
  std::int64_t side_offset = 0;         // the bias or the routing lies this many elements past where y's layout puts it

  [[nodiscard]] std::int64_t rows_of(std::int64_t n) const { return rows == 0 ? n - first_row : rows; }
  [[nodiscard]] Layout side_layout() const { return {.offset = y.offset + side_offset, .at_page_end = y.at_page_end}; }
  bool operator==(const Call&) const = default;
};

// Every sequence is valid, so steps can be dropped freely: a plan that is not prepared is prepared on first use
// (or taken from the worker's cache), and replaying no graph or releasing no plan does nothing.
// A run of kCall and kReplay steps is enqueued without a sync, each stream by its own thread, the repeats of one
// stream's steps taking turns. Every call and replay is verified. Each stream has one workspace for all plans.
// The host has threads for streams, and a graph there repeats its call.
enum class Op : std::uint8_t {
  kCall,     // plan, stream, call, repeats
  kPrepare,  // plan, stream: a new plan, never a cached one; releases the old
  kCapture,  // plan, stream, graph, call: replaces that graph, runs nothing
  kReplay,   // graph, repeats: on the stream that captured it
  kRelease,  // plan: with its graphs
  kSync,
  kUnpack,  // plan, stream: thinmm_unpack gives W bit for bit; skipped unless the candidate is ours
  kLast = kUnpack
};

struct Step {
  Op op = Op::kCall;
  int plan = 0;  // index into Case::plans
  int stream = 0;
  int graph = 0;
  std::int64_t repeats = 1;  // each with fresh x at the same address
  Call call;

  [[nodiscard]] bool has_call() const { return op == Op::kCall || op == Op::kCapture; }
  bool operator==(const Step&) const = default;
};

struct Case {
  std::vector<Weights> plans;
  std::vector<Step> steps;
  Level level = Level::kStrict;
  // Wherever two calls on a plan multiply the same rows of x and W, the results must have the same bits but for
  // the scale. With Call::scale, shuffle and first_row this states the metamorphic properties. Correct kernels
  // owe it only on integer data, under THINMM_BATCH_INVARIANT, or where they promise a fixed order.
  bool same_bits = false;
  bool memory_traffic = false;  // another stream keeps the memory system busy
  bool junk_workspace = false;  // workspaces start out full of NaN, which only libthinmm must bear
  bool fresh_process = false;   // runs in a worker that has done nothing yet
  // W, and the x, y and bias of each kCall, start at the same addresses every time, but for their layouts. So each
  // step runs alone, and preparing a plan releases the others.
  bool same_addresses = false;

  bool operator==(const Case&) const = default;
};

// A workload's layer with the default data.
Weights weights_of(const Layer& layer, std::uint64_t seed);

// The workload's own call of m tokens.
Call call_of(const Layer& layer, std::int64_t m);

Case single_call(const Weights& weights, const Call& call, Level level = Level::kStrict);

// Throws InputError for a case outside the limits, or one whose rows or indices are out of range.
void validate(const Case& test);

// One line, with only what differs from the defaults.
std::string describe(const Case& test);
// "step 3 (call M=8)", counting from 1 in the text.
std::string describe(const Case& test, int step);

std::string_view name_of(WeightFamily family);
std::string_view name_of(XFamily family);
std::string_view name_of(Level level);
std::string_view name_of(Op op);

// The text of a versioned case file. The note, such as why the case was saved, is ignored on reading.
std::string format_case(const Case& test, std::string_view note = {});
// Validates too. Throws nothing but InputError, whose message starts with `file`.
Case parse_case(std::string_view text, std::string_view file = "case");

void to_json(nlohmann::json& json, const Weights& weights);
void from_json(const nlohmann::json& json, Weights& weights);
void to_json(nlohmann::json& json, const Case& test);
void from_json(const nlohmann::json& json, Case& test);

}  // namespace thinmm::reference
