#include "cublaslt/search.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace thinmm::cublaslt {
namespace {

constexpr int kSuggestions = 16;
constexpr std::size_t kMaxRoutes = 400;
constexpr double kLeastFill = 0.7;  // of the card's tensor cores with useful work
constexpr std::array kSplits{1, 2, 3, 4};
constexpr std::array kClusters{CUBLASLT_CLUSTER_SHAPE_AUTO,  CUBLASLT_CLUSTER_SHAPE_1x1x1, CUBLASLT_CLUSTER_SHAPE_2x1x1,
                               CUBLASLT_CLUSTER_SHAPE_1x2x1, CUBLASLT_CLUSTER_SHAPE_2x2x1, CUBLASLT_CLUSTER_SHAPE_4x1x1,
                               CUBLASLT_CLUSTER_SHAPE_1x4x1};

struct Extent {
  std::int64_t left;
  std::int64_t right;
};

// cuBLASLt gives a tile's size only in its enumerator's name, so the build reads them from its header.
const std::map<int, Extent>& tile_extents() {
  static const std::map<int, Extent> extents{
#include "cublaslt_tiles.inc"
  };
  return extents;
}

std::vector<int> capability(const cublasLtMatmulAlgo_t& algo, cublasLtMatmulAlgoCapAttributes_t attribute) {
  std::vector<int> values(CUBLASLT_MATMUL_TILE_END);
  std::size_t bytes = 0;
  const bool known =
      cublasLtMatmulAlgoCapGetAttribute(&algo, attribute, nullptr, 0, &bytes) == CUBLAS_STATUS_SUCCESS && bytes != 0 &&
      bytes <= values.size() * sizeof(int) &&
      cublasLtMatmulAlgoCapGetAttribute(&algo, attribute, values.data(), bytes, &bytes) == CUBLAS_STATUS_SUCCESS;
  values.resize(known ? bytes / sizeof(int) : 0);
  return values.empty() ? std::vector{0} : values;
}

std::vector<int> algorithm_ids(const Terms& terms) {
  const cudaDataType_t y = terms.f32_output ? CUDA_R_32F : CUDA_R_16BF;
  std::vector<int> ids(128);
  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetIds(terms.handle, CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_16BF, CUDA_R_16BF, y, y,
                               static_cast<int>(ids.size()), ids.data(), &found);
  ids.resize(status == CUBLAS_STATUS_SUCCESS ? found : 0);
  return ids;
}

// The operand rows that an SM loads for each column of K; empty if the tiles leave too much of the card idle.
std::optional<double> traffic(Extent y, int tile, int split, int sms) {
  const auto extent = tile_extents().find(tile);
  if (extent == tile_extents().end()) return std::nullopt;
  const auto [left, right] = extent->second;
  const std::int64_t waves = ceil_div<std::int64_t>(ceil_div(y.left, left) * ceil_div(y.right, right) * split, sms);
  const auto useful = static_cast<double>(y.left * y.right * split);
  if (useful < kLeastFill * static_cast<double>(waves * sms * left * right) || (split > 1 && waves > 1))
    return std::nullopt;
  // A split pays for a second kernel, which is worth about as much as 64 more rows.
  return static_cast<double>(waves * (left + right)) / split + (split > 1 ? 64 : 0);
}

class Search {
 public:
  Search(const Terms& terms, const thinmm_call& call, int sms) : terms_(terms), call_(call), sms_(sms) {}

  void add_orientation(bool swap) {
    const Matmul matmul(terms_, call_, swap);
    for (const cublasLtMatmulAlgo_t& algo : matmul.suggestions(kSuggestions)) add(matmul, attributes_of(algo, swap), 0);
    for (const int id : algorithm_ids(terms_)) add_algorithm(matmul, {.id = id, .swap = swap ? 1 : 0});
  }

  [[nodiscard]] std::vector<Route> routes() const {
    std::vector<Route> best;
    for (const auto& [rank, attributes] : found_) {
      if (best.size() < kMaxRoutes) best.push_back({.config = {Kernel::kCublasLt}, .algorithm = attributes});
    }
    return best;
  }

 private:
  void add(const Matmul& matmul, const CublasLtAlgorithm& attributes, double rank) {
    const auto algo = make_algo(terms_, attributes);
    if (algo && matmul.accepts(*algo) && seen_.insert(attributes).second) found_.emplace(rank, attributes);
  }

  void add_algorithm(const Matmul& matmul, CublasLtAlgorithm attributes) {
    const auto algo = make_algo(terms_, attributes);
    if (!algo) return;
    const Extent y = attributes.swap != 0 ? Extent{call_.m, call_.rows} : Extent{call_.rows, call_.m};
    const std::vector<int> stages = capability(*algo, CUBLASLT_ALGO_CAP_STAGES_IDS);
    const int last_option = std::min(capability(*algo, CUBLASLT_ALGO_CAP_CUSTOM_OPTION_MAX).front(), 15);
    for (const int tile : capability(*algo, CUBLASLT_ALGO_CAP_TILE_IDS)) {
      for (const int split : kSplits) {
        attributes.tile = tile;
        attributes.splitk = split;
        if (const auto rank = traffic(y, tile, split, sms_))
          add_variants(matmul, attributes, stages, last_option, *rank);
      }
    }
  }

  void add_variants(const Matmul& matmul, CublasLtAlgorithm attributes, const std::vector<int>& stages, int last_option,
                    double rank) {
    for (const int stage : stages) {
      for (const int cluster : kClusters) {
        attributes.stages = stage;
        attributes.cluster = cluster;
        for (attributes.option = 0; attributes.option <= last_option; ++attributes.option)
          add(matmul, attributes, rank);
      }
    }
  }

  const Terms& terms_;
  thinmm_call call_;
  int sms_;
  std::set<CublasLtAlgorithm> seen_;
  std::multimap<double, CublasLtAlgorithm> found_;
};

}  // namespace

std::vector<Route> search(const Terms& terms, std::int64_t m, std::int64_t rows, int sms) {
  Search found(terms, {.m = m, .ldx = round_up<std::int64_t>(terms.matrix.k, 8), .ldy = rows, .rows = rows}, sms);
  found.add_orientation(false);
  found.add_orientation(true);
  return found.routes();
}

}  // namespace thinmm::cublaslt
