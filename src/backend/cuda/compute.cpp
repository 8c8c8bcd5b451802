#include "backend/cuda/compute.hpp"

#include <utility>

namespace trainer::cuda {
namespace {

using kernels::GradientSink;
using kernels::UnpaddedSize;

constexpr Mode training = Mode::training;

UnpaddedSize unpadded_filter_size(const ConvLayer& layer) {
  return {layer.output.shape.channels * layer.kernel * layer.kernel, layer.input.shape.channels};
}

UnpaddedSize unpadded_filter_size(const HeadLayer& layer) {
  return {layer.classes(), layer.input.shape.channels};
}

}  // namespace

CudaCompute::CudaCompute(const Device& device, const Plan& plan, const TensorArena& arena,
                         const ConvRunner& conv_runner, CudaParameters& parameters, CudaProfiler& profiler)
    : device_(device),
      queue_(device.queue()),
      label_smoothing_(plan.label_smoothing),
      norm_group_(plan.norm_group),
      arena_(arena),
      conv_runner_(conv_runner),
      parameters_(parameters),
      profiler_(profiler),
      uploader_(device, plan) {}

void CudaCompute::forward(const InputLayer& layer, const Batch& batch, Pass pass) {
  const NvtxRange range("input");
  const Phase phase = profiler_.phase();
  profiler_.enter(Phase::data_wait);
  profiler_.begin_kernel("wait for the upload");
  uploader_.upload(batch);
  profiler_.enter(phase);
  profiler_.begin_kernel("resize and normalise");
  uploader_.transform(arena_.tensor(pass.mode, layer.output, TensorKind::output));
  images_ = batch.size;
}

void CudaCompute::forward(const ConvLayer& layer, Pass pass) {
  const NvtxRange range(layer.name.c_str());
  convolve(layer, layer.filter, pass.mode);
  const kernels::BatchNorm norm = batch_norm(layer, pass.mode);
  profiler_.begin_kernel("batch norm: statistics");
  if (pass.mode == training) {
    kernels::use_batch_statistics(queue_, norm, gradient_sink(layer.mean, pass),
                                  gradient_sink(layer.variance, pass));
  } else {
    kernels::use_running_statistics(queue_, norm, weights(layer.mean), weights(layer.variance));
  }
  profiler_.begin_kernel("batch norm: apply");
  kernels::normalize(queue_, norm, layer.residual ? output(*layer.residual, pass.mode).data : nullptr,
                     output(layer.output, pass.mode).data);
}

void CudaCompute::backward(const ConvLayer& layer, Pass pass) {
  const NvtxRange range(layer.name.c_str());
  profiler_.begin_kernel("batch norm: backward");
  kernels::normalize_backward(queue_, batch_norm(layer, training), gradient(layer.output).data,
                              layer.residual ? gradient(*layer.residual).data : nullptr,
                              gradient_sink(layer.scale, pass), gradient_sink(layer.shift, pass));
  convolve_backward(layer, layer.filter, pass);
}

void CudaCompute::forward(const MaxPoolLayer& layer, Pass pass) {
  const NvtxRange range("maxpool");
  profiler_.begin_kernel("max pool");
  kernels::max_pool(queue_, output(layer.input, pass.mode), output(layer.output, pass.mode),
                    arena_.address<std::uint8_t>(pass.mode, layer.output, TensorKind::mask));
}

void CudaCompute::backward(const MaxPoolLayer& layer, Pass /*pass*/) {
  const NvtxRange range("maxpool");
  profiler_.begin_kernel("max pool: backward");
  kernels::max_pool_backward(queue_, gradient(layer.output),
                             arena_.address<std::uint8_t>(training, layer.output, TensorKind::mask),
                             gradient(layer.input));
}

void CudaCompute::forward(const HeadLayer& layer, Pass pass) {
  const NvtxRange range("head");
  const Mode mode = pass.mode;
  profiler_.begin_kernel("average pool");
  kernels::average_pool(queue_, output(layer.input, mode),
                        arena_.address<void>(mode, layer.output, TensorKind::features));
  convolve(layer, layer.weight, mode);
  const kernels::CrossEntropy loss{
      arena_.tensor(mode, layer.output, TensorKind::conv_output),
      layer.classes(),
      images_,
      mode == training ? label_smoothing_ : 0,
      weights(layer.bias),
      uploader_.targets(),
      mode == training ? parameters_.device_loss_scale() : nullptr,
      arena_.address<float>(mode, layer.output, TensorKind::output),
      arena_.address<kernels::ImageScore>(mode, layer.output, TensorKind::scratch)};
  profiler_.begin_kernel("loss");
  kernels::cross_entropy(queue_, loss, score_.data(), std::exchange(has_score_, true));
  device_.stream().copy(host_score_.data(), score_.data(), 1);
  scored_.record(device_.stream());
}

void CudaCompute::backward(const HeadLayer& layer, Pass pass) {
  const NvtxRange range("head");
  profiler_.begin_kernel("bias gradient");
  kernels::bias_gradient(queue_, arena_.tensor(training, layer.output, TensorKind::conv_output),
                         layer.classes(), gradient_sink(layer.bias, pass));
  convolve_backward(layer, layer.weight, pass);
  profiler_.begin_kernel("average pool: backward");
  kernels::average_pool_backward(queue_, arena_.address<void>(training, layer.output, TensorKind::features),
                                 gradient(layer.input));
}

Score CudaCompute::take_score() {
  if (!std::exchange(has_score_, false)) return {};
  scored_.synchronize();
  return *host_score_.data();
}

std::vector<float> CudaCompute::read_activation(const Activation& activation, Mode mode) {
  return download(output(activation, mode), activation.shape.channels);
}

std::vector<float> CudaCompute::read_activation_gradient(const Activation& activation) {
  return download(gradient(activation), activation.shape.channels);
}

void CudaCompute::copy(void* to, const void* from, std::size_t bytes) {
  device_.stream().copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
  device_.stream().synchronize();
}

const Tensor& CudaCompute::output(const Activation& activation, Mode mode) const {
  return arena_.tensor(mode, activation, TensorKind::output);
}

const Tensor& CudaCompute::gradient(const Activation& activation) const {
  return arena_.tensor(training, activation, TensorKind::output_gradient);
}

const float* CudaCompute::weights(Range range) const {
  return parameters_.data(Buffer::weights) + range.offset;
}

GradientSink CudaCompute::gradient_sink(Range range, Pass pass) {
  return {parameters_.gradients() + range.offset, pass.accumulate};
}

kernels::BatchNorm CudaCompute::batch_norm(const ConvLayer& layer, Mode mode) const {
  return {arena_.tensor(mode, layer.output, TensorKind::conv_output),
          weights(layer.scale),
          weights(layer.shift),
          layer.relu,
          arena_.address<std::uint8_t>(mode, layer.output, TensorKind::mask),
          arena_.address<float>(mode, layer.output, TensorKind::coefficients),
          arena_.address<float>(mode, layer.output, TensorKind::scratch),
          mode == training ? norm_group_ : nullptr,
          arena_.address<double>(mode, layer.output, TensorKind::group_sums)};
}

template <typename LayerType>
void CudaCompute::convolve(const LayerType& layer, Range filter, Mode mode) {
  const Convolution convolution = arena_.convolution(mode, layer, Direction::forward);
  profiler_.begin_kernel("pack filter");
  kernels::pack_tensor(queue_, weights(filter), unpadded_filter_size(layer), convolution.filter);
  profiler_.begin_kernel("convolution: forward");
  conv_runner_.run(convolution);
}

/// The input's gradient comes last, because the head's overwrites its input, and because the next layer then
/// finds it in the cache.
template <typename LayerType>
void CudaCompute::convolve_backward(const LayerType& layer, Range filter, Pass pass) {
  const Convolution filter_gradient = arena_.convolution(training, layer, Direction::filter_gradient);
  profiler_.begin_kernel("convolution: filter gradient");
  conv_runner_.run(filter_gradient);
  profiler_.begin_kernel("unpack filter gradient");
  kernels::unpack_tensor(queue_, filter_gradient.filter, unpadded_filter_size(layer),
                         gradient_sink(filter, pass));
  if (layer.input.index == 0) return;
  profiler_.begin_kernel("convolution: input gradient");
  conv_runner_.run(arena_.convolution(training, layer, Direction::input_gradient));
}

std::vector<float> CudaCompute::download(const Tensor& tensor, int channels) const {
  std::vector<float> values(static_cast<std::size_t>(tensor.rows()) * channels);
  const DeviceArray<float> unpacked(values.size());
  kernels::unpack_tensor(queue_, tensor, {tensor.rows(), channels}, {unpacked.data()});
  device_.stream().copy(values.data(), unpacked.data(), values.size());
  device_.stream().synchronize();
  return values;
}

}  // namespace trainer::cuda
