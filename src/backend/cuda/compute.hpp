#pragma once

#include <functional>
#include <vector>

#include "backend/compute.hpp"
#include "backend/cuda/conv/conv_runner.hpp"
#include "backend/cuda/norm_runner.hpp"
#include "backend/cuda/parameters.hpp"
#include "backend/cuda/profiler.hpp"
#include "backend/cuda/tensor_arena.hpp"
#include "backend/cuda/uploader.hpp"

namespace trainer::cuda {

/// Runs each layer as a few launches on the device's stream. During a step the host waits only for an upload
/// buffer, which it last used two batches ago, and for the score when that is asked for.
class CudaCompute final : public Compute {
 public:
  /// Every argument but `plan` must outlive this object.
  CudaCompute(const Device& device, const Plan& plan, const TensorArena& arena, const ConvRunner& conv_runner,
              CudaParameters& parameters, Launcher& launcher, CudaProfiler& profiler);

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
  void copy(void* to, const void* from, std::size_t bytes) override;

 private:
  /// These hand a layer's launches to the launcher, on its terms. The layer must last until the pass ends.
  void submit_forward(const Activation& layer, Pass pass, std::function<void()> launch);
  void submit_backward(const Activation& layer, Pass pass, std::function<void()> launch);

  void add_to_score(const HeadLayer& layer, Mode mode);
  template <typename LayerType>
  void convolve(const LayerType& layer, Mode mode);
  template <typename LayerType>
  void convolve_backward(const LayerType& layer, const Stream& filter_stream);

  template <typename Expand>
  std::vector<float> download_expanded(const Activation& activation, Mode mode, Expand expand) const;
  std::vector<float> download(const Tensor& tensor, int channels) const;

  const Device& device_;
  kernels::Queue queue_;
  float label_smoothing_;
  int first_trained_layer_;
  const TensorArena& arena_;
  const ConvRunner& conv_runner_;
  CudaParameters& parameters_;
  Launcher& launcher_;
  CudaProfiler& profiler_;
  NormRunner norm_runner_;
  Uploader uploader_;

  int images_ = 0;         ///< The size of the current batch
  int last_backward_ = 0;  ///< The index of the last layer that backward has passed
  bool has_score_ = false;
  DeviceArray<Score> score_{1};
  PinnedArray<Score> host_score_{1};
  Event scored_{Event::Purpose::host_wait};
};

}  // namespace trainer::cuda
