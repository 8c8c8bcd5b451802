#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "backend/compute.hpp"
#include "backend/cpu/layers/network_executor.hpp"
#include "model/resample.hpp"

namespace trainer::cpu {

/// Loads each batch, and hands each layer to the NetworkExecutor of the pass's Mode.
class CpuCompute final : public Compute {
 public:
  /// Only plans the operations. `team` and `plan` must outlive this object.
  CpuCompute(ThreadTeam& team, const Plan& plan, ConvAlgorithm algorithm);

  /// Training and evaluation take turns, so they share one arena of this size.
  std::size_t bytes() const;
  /// Call this once, after ThreadTeam::allocate() and before any other operation.
  void allocate(FlatBuffers buffers);

  void forward(const InputLayer& layer, const Batch& batch, Pass pass) override;
  void forward(const ConvLayer& layer, Pass pass) override;
  void forward(const MaxPoolLayer& layer, Pass pass) override;
  void forward(const AveragePoolLayer& layer, Pass pass) override;
  void forward(const HeadLayer& layer, Pass pass) override;
  void forward(const HeadLayer& layer, const Batch& batch, Pass pass) override;

  void backward(const HeadLayer& layer, Pass pass) override;
  void backward(const MaxPoolLayer& layer, Pass pass) override;
  void backward(const AveragePoolLayer& layer, Pass pass) override;
  void backward(const ConvLayer& layer, Pass pass) override;

  Score take_score() override;

  std::vector<float> read_activation(const Activation& activation, Mode mode) override;
  std::vector<float> read_features(const HeadLayer& layer, Mode mode) override;
  std::vector<float> read_activation_gradient(const Activation& activation) override;

 private:
  NetworkExecutor& executor(Mode mode) { return (mode == Mode::training ? training_ : evaluation_).value(); }
  void keep_targets(const Batch& batch);

  const ThreadTeam& team_;
  const Plan& plan_;
  std::optional<NetworkExecutor> training_;
  std::optional<NetworkExecutor> evaluation_;

  MappedMemory arena_;
  std::map<Mode, std::vector<Resampler>> resamplers_;  // There is one for each thread.
  std::vector<Target> targets_;
  Score score_;
};

}  // namespace trainer::cpu
