#include "backend/cpu/cpu_compute.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backend/cpu/runtime/instruction_set.hpp"
#include "support/error.hpp"

namespace trainer::cpu {

CpuCompute::CpuCompute(ThreadTeam& team, const Plan& plan, ConvAlgorithm algorithm)
    : team_(team), plan_(plan) {
  if (plan.precision != Precision::fp32 && plan.precision != Precision::bf16) {
    throw Error(fmt::format("internal error: the CPU back end has no {}", name_of(plan.precision)));
  }
  select_kernels();
  if (plan.training_batch > 0) training_.emplace(team, plan, Mode::training, algorithm);
  if (plan.evaluation_batch > 0) evaluation_.emplace(team, plan, Mode::evaluation, algorithm);
}

std::size_t CpuCompute::bytes() const {
  return std::max(training_ ? training_->arena_bytes() : 0, evaluation_ ? evaluation_->arena_bytes() : 0);
}

void CpuCompute::allocate(FlatBuffers buffers) {
  arena_ = team_.allocate_shared(bytes());
  if (training_) training_->bind(arena_.data(), buffers);
  if (evaluation_) evaluation_->bind(arena_.data(), buffers);
  for (const Mode mode : {Mode::training, Mode::evaluation}) {
    // A copy would lack the memory that a Resampler reserves.
    for (int thread = 0; thread < team_.threads(); ++thread)
      resamplers_[mode].emplace_back(plan_.network_in(mode).image().height);
  }
  targets_.reserve(std::max(plan_.training_batch, plan_.evaluation_batch));
}

void CpuCompute::forward(const InputLayer& layer, const Batch& batch, Pass pass) {
  const Shape& shape = layer.output.shape;
  const long planned_batch = executor(pass.mode).batch();
  // A small batch has too few images for the threads, so each image is divided into bands of rows.
  const Partition bands =
      Partition::by_count(shape.height, ceil_div(team_.target_task_count(), planned_batch));
  team_.parallel_for(planned_batch * bands.count(), [&](long task, int thread) {
    const long index = task / bands.count();
    const Interval rows = bands[task % bands.count()];
    float* const image = executor(pass.mode).images() + index * shape.size();
    if (index < batch.size) {
      resamplers_.at(pass.mode)[thread].normalize(batch, index, rows.begin, rows.end(), image);
    } else {
      const long row_floats = shape.width * shape.channels;
      std::fill_n(image + rows.begin * row_floats, rows.size * row_floats, 0.0F);
    }
  });
  keep_targets(batch);
}

void CpuCompute::keep_targets(const Batch& batch) {
  targets_.clear();
  for (int i = 0; i < batch.size; ++i) targets_.push_back(batch.samples[i].target);
}

void CpuCompute::forward(const ConvLayer& layer, Pass pass) {
  executor(pass.mode).forward(layer, pass.accumulate);
}

void CpuCompute::forward(const MaxPoolLayer& layer, Pass pass) { executor(pass.mode).forward(layer); }

void CpuCompute::forward(const AveragePoolLayer& layer, Pass pass) { executor(pass.mode).forward(layer); }

void CpuCompute::forward(const HeadLayer& layer, Pass pass) {
  score_ += executor(pass.mode).forward(layer, targets_);
}

void CpuCompute::forward(const HeadLayer& layer, const Batch& batch, Pass pass) {
  keep_targets(batch);
  score_ += executor(pass.mode).classify(layer, batch.features, targets_);
}

void CpuCompute::backward(const HeadLayer& layer, Pass pass) {
  executor(pass.mode).backward(layer, pass.accumulate);
}

void CpuCompute::backward(const MaxPoolLayer& layer, Pass pass) { executor(pass.mode).backward(layer); }

void CpuCompute::backward(const AveragePoolLayer& layer, Pass pass) { executor(pass.mode).backward(layer); }

void CpuCompute::backward(const ConvLayer& layer, Pass pass) {
  executor(pass.mode).backward(layer, pass.accumulate);
}

Score CpuCompute::take_score() { return std::exchange(score_, {}); }

std::vector<float> CpuCompute::read_activation(const Activation& activation, Mode mode) {
  return executor(mode).read_output(activation);
}

std::vector<float> CpuCompute::read_features(const HeadLayer& layer, Mode mode) {
  const std::span<const float> features = executor(mode).features(layer);
  return {features.begin(), features.end()};
}

std::vector<float> CpuCompute::read_activation_gradient(const Activation& activation) {
  return executor(Mode::training).read_gradient(activation);
}

}  // namespace trainer::cpu
