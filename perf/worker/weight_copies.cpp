#include "perf/worker/weight_copies.hpp"

#include <algorithm>
#include <utility>

#include "reference/case.hpp"

namespace thinmm::perf {

Original::Original(harness::Context& context, harness::Stream& stream, const reference::Layer& layer,
                   const Setup& setup)
    : layer_(layer), sign_seed_(support::hash(setup.seed, static_cast<std::uint64_t>(layer.n))) {
  reference::Weights recipe = reference::weights_of(layer, setup.seed);
  if (setup.heavy_tails) recipe.family = reference::WeightFamily::kHeavyTails;
  operation_ = operation_of(recipe);
  const std::shared_ptr<const reference::Matrix> values = context.data().weights(recipe);
  weights_ = context.device().allocate_copy(values->data(), values->bytes(), stream);
  sketches_.fill(sketches_of(*values, context.device(), stream));
  for (const Side side : {kCandidate, kBaseline}) {
    if (layer.experts || !context.candidate(side).traits().changes_weights) continue;
    const harness::KeptWeights kept = context.candidate(side).kept_weights(*values);
    sketches_.at(side) = sketches_of(kept.values, context.device(), stream);
    if (side == kCandidate) kept_bytes_ = kept.bytes;
  }
}

Original::Sketches Original::sketches_of(const reference::Matrix& values, harness::Device& device,
                                         harness::Stream& stream) const {
  Sketches sketches;
  for (const std::int64_t rows : {layer_.n, layer_.rows_at(1)}) {
    if (sketches.contains(rows)) continue;
    const auto [entries, gain] = operation_->sketch(values, {.rows = rows}, sign_seed_);
    sketches[rows] = {device.allocate_copy(entries.data(), std::span(entries).size_bytes(), stream), gain};
  }
  return sketches;
}

WatchedCall Original::watch(std::int64_t m, Side side) const {
  const DeviceSketch& sketch = sketches_.at(side).at(layer_.rows_at(m));
  return {.m = m,
          .k = layer_.k,
          .cols = layer_.rows_at(m),
          .dtype = layer_.dtype,
          .limits = operation_->limits(),
          .sketch = reinterpret_cast<const reference::SignedSums*>(sketch.entries.data()),
          .gain = sketch.gain,
          .sign_seed = sign_seed_,
          .experts = layer_.experts.value_or(reference::Experts{}),
          .routing = layer_.routing};
}

WeightCopies::WeightCopies(harness::Context& context, harness::Stream& stream, const std::vector<Original>& originals,
                           const Setup& setup, std::int64_t sets)
    : context_(&context),
      stream_(&stream),
      originals_(&originals),
      flags_{setup.candidate_flags, setup.baseline_flags} {
  for (std::int64_t i = 0; i < sets; ++i)
    sets_.push_back(setup.mode == Mode::kStep ? prepare_step() : prepare_every_layer());
  for (const Side side : {kCandidate, kBaseline}) {
    std::size_t bytes = 0;
    for (const std::vector<PreparedCopy>& set : sets_) {
      for (const PreparedCopy& copy : set) bytes = std::max(bytes, copy.plans.at(side)->workspace_bytes());
    }
    if (bytes > 0) workspaces_.at(side) = context.device().allocate_filled(bytes, 0, stream);
  }
}

// All at once, as a Python candidate requires.
std::vector<PreparedCopy> WeightCopies::prepare_every_layer() {
  harness::Device& device = context_->device();
  std::vector<PreparedCopy> copies;
  for (const Original& original : *originals_) {
    const harness::Memory& weights = original.weights();
    copies.push_back(
        {.layer = copies.size(), .weights = device.allocate_copy(weights.data(), weights.bytes(), *stream_)});
  }
  stream_->sync();
  for (const Side side : sides_in_turn(preparations_++)) {
    std::vector<harness::LayerWeights> matrices;
    for (const PreparedCopy& copy : copies) {
      const Original& original = (*originals_)[copy.layer];
      matrices.push_back({original.layer().name, original.operation().stage_plan(
                                                     {copy.weights.data()}, device.plan_flags() | flags_.at(side))});
    }
    auto plans = context_->candidate(side).prepare(matrices, stream_->handle());
    for (PreparedCopy& copy : copies) copy.plans.at(side) = std::move(plans.at(copy.layer));
  }
  harness::renew_deadline();
  return copies;
}

std::vector<PreparedCopy> WeightCopies::prepare_step() {
  const reference::Workload& workload = context_->options().workload;
  const std::int64_t most_repeats = std::ranges::max(workload.layers, {}, &reference::Layer::count).count;
  std::vector<PreparedCopy> step;
  for (std::int64_t pass = 0; pass < workload.depth * most_repeats; ++pass) {
    for (PreparedCopy& copy : prepare_every_layer()) {
      if (pass % most_repeats < workload.layers[copy.layer].count) step.push_back(std::move(copy));
    }
  }
  return step;
}

std::optional<std::size_t> WeightCopies::find_changed_layer() const {
  std::vector<const harness::Memory*> matrices;
  for (const Original& original : *originals_) matrices.push_back(&original.weights());
  std::vector<std::size_t> layers;
  for (const std::vector<PreparedCopy>& set : sets_) {
    for (const PreparedCopy& copy : set) {
      matrices.push_back(&copy.weights);
      layers.push_back(copy.layer);
    }
  }

  harness::Device& device = context_->device();
  std::vector<std::uint64_t> sums(matrices.size());
  const harness::Memory on_device = device.allocate_filled(sums.size() * sizeof(std::uint64_t), 0, *stream_);
  auto* sum = reinterpret_cast<std::uint64_t*>(on_device.data());
  for (const harness::Memory* matrix : matrices) device.checksum(matrix->data(), matrix->bytes(), sum++, *stream_);
  device.copy(sums.data(), on_device.data(), on_device.bytes(), *stream_);
  stream_->sync();
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (sums[originals_->size() + i] != sums[layers[i]]) return layers[i];
  }
  return std::nullopt;
}

}  // namespace thinmm::perf
