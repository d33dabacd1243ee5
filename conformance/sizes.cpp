// Sizes beyond those of decoding: the tokens of a prefill, and the matrices of heads and MLPs.
#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "conformance/checks.hpp"
#include "harness/client/run_case.hpp"

namespace thinmm::conformance::checks {
namespace {

using reference::kPrefillTokens;

constexpr std::int64_t kDecodeTokens = 256;  // every-m has each count up to here

// Where a kernel may change its configuration: so many even steps from each power of two to the next.
Counts prefill_edges(std::int64_t steps, std::int64_t most = kPrefillTokens) {
  Counts edges;
  for (std::uint64_t m = kDecodeTokens; std::cmp_less_equal(m, most); m += std::bit_floor(m) / steps) {
    edges.push_back(static_cast<std::int64_t>(m));
  }
  return edges;
}

// A full last tile, and a last tile of one row. Neither ends on a probe row, whose zeros would hide a lost term.
void run_edge(CheckRun& run, const Subject& subject, std::int64_t edge) {
  for (const std::int64_t m : {edge, edge + 1}) {
    if (m <= kPrefillTokens) run.run(subject.calls({m}, {.first_x = 5}));
  }
}

// The cost model changes its route very often, and for one and the same reason. Such a change counts only if it
// brings a route that is not yet among `seen`.
std::map<std::string, std::set<std::int64_t>> ends_by_route(const std::vector<harness::RouteRange>& ranges,
                                                            std::set<std::string>& seen) {
  std::map<std::string, std::set<std::int64_t>> ends;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const auto& [least_m, most_m, route, reason] = ranges[i];
    if (seen.insert(route).second || i == 0 || ranges[i - 1].reason != reason) ends[route].insert(least_m);
    if (i + 1 < ranges.size() && ranges[i + 1].reason != reason) ends[route].insert(most_m);
  }
  return ends;
}

// Hundreds of entries give a few routes to long calls. One that is short of room or of tokens shows it at an extreme.
void keep_outer_prefills(std::set<std::int64_t>& counts) {
  const auto least = counts.upper_bound(kDecodeTokens);
  if (std::distance(least, counts.end()) > 2) counts.erase(std::next(least), std::prev(counts.end()));
}

// Real models' sizes, from an expert's rows to the largest vocabulary, with one between any two powers of two.
Counts wide_sizes(const CheckRun& run) {
  if (run.options().small) return {4096};
  return {320, 512, 768, 1024, 1536, 2048, 2880, 4096, 6144, 8192, 14336, 28672, 50257, 128256, 262144};
}

Counts long_sizes(const CheckRun& run) {
  if (run.options().small) return {4096};
  return {768, 1536, 2880, 3584, 7168, 11008, 14336, 18944, 28672, 53248};
}

// The reference costs most here, so it also serves a call with every option that the candidate's form has.
void run_with_and_without_options(CheckRun& run, Subject subject, const Counts& counts) {
  run.run(subject.calls(counts, {.family = kDense}));
  subject.weights.compact = subject.weights.batch_invariant = subject.weights.y_f32 = !run.traits().no_flags;
  run.run(subject.calls({8}, {.first_row = subject.weights.n / 2, .bias = !run.traits().no_bias, .family = kDense}));
}

}  // namespace

void prefill(CheckRun& run) {
  const std::optional<Subject> smallest = run.smallest_shape();
  if (run.options().small) return run_edge(run, smallest ? *smallest : run.layers().front(), reference::kDistinctRows);
  if (smallest) {
    // Engines capture graphs in steps of 8 or 16 tokens up to about here.
    std::set<std::int64_t> edges;
    for (const Counts& more : {prefill_edges(32, 512), prefill_edges(16, 2048), prefill_edges(8)}) {
      edges.insert(more.begin(), more.end());
    }
    for (const std::int64_t edge : edges) run_edge(run, *smallest, edge);
    // A grid has at most 65,535 blocks in y and z.
    for (const std::int64_t m : Counts{8193, 16385, reference::kMaxTokens}) run.run(smallest->calls({m}));
  }
  if (!run.all_counts({}).empty()) {
    run.note("not on the layers, for which M was chosen");
    return;
  }
  // The layers take turns, as a prefill on one costs as much as hundreds of other cases. libthinmm's own edges are
  // table-ranges'.
  const std::vector<Subject> layers = run.layers();
  const bool coarse = smallest && (run.reduced() || run.traits().ours);
  const Counts edges = prefill_edges(coarse ? 2 : 8);
  for (std::size_t turn = 0; turn < std::max(edges.size(), layers.size()); ++turn) {
    run_edge(run, layers[turn % layers.size()], edges[turn % edges.size()]);
  }
}

void table_ranges(CheckRun& run) {
  Counts all(static_cast<std::size_t>(run.reduced() ? 2 * reference::kDistinctRows : kPrefillTokens));
  std::iota(all.begin(), all.end(), 1);
  std::set<std::string> routes;
  for (Subject subject : run.layers()) {
    std::set<std::pair<std::int64_t, std::string>> done;
    for (const bool compact : {false, true}) {
      subject.weights.compact = compact;
      const auto ranges = route_ranges(run.worker(), subject.layer, subject.weights, run.all_counts(all));
      for (auto& [route, ends] : ends_by_route(ranges, routes)) {
        if (run.all_counts({}).empty()) keep_outer_prefills(ends);
        for (const std::int64_t m : ends) {
          if (!done.emplace(m, route).second) continue;
          run.run(subject.calls({m}));
          // A table's next entry serves the calls that cuBLASLt declines.
          if (route.starts_with("cublaslt")) run.run(subject.calls({m}, {.y = {.offset = 1}}));
        }
      }
    }
  }
}

void large_shapes(CheckRun& run) {
  const reference::Weights thin = run.smallest_shape().value_or(run.shape(128, 512)).weights;
  const Counts counts = run.reduced() ? Counts{1, 8} : Counts{1, 16, 33};
  for (const std::int64_t n : wide_sizes(run)) {
    run_with_and_without_options(run, run.shape(n, thin.k), counts);
    run.run(run.shape(n, thin.k / 4, Dtype::kF32).calls({8}, {.family = kDense}));
  }
  for (const std::int64_t k : long_sizes(run)) {
    // The bound on other data grows with K, until it hides a lost term.
    run.run(run.shape(thin.n, k).with(WeightFamily::kIntegers).calls(counts, {.family = XFamily::kIntegers}));
    // FP32 weights have no exact sums here, and only some rows of x have a term that stands out from that bound.
    const Subject f32 = run.shape(thin.n, k, Dtype::kF32);
    Case test = f32.calls(counts);
    for (const std::int64_t first : {1, 2, 5}) test.steps.push_back(f32.step(Op::kCall, 8, {.first_x = first}));
    run.run(test);
    run_with_and_without_options(run, run.shape(thin.n, k), counts);
  }
}

}  // namespace thinmm::conformance::checks
