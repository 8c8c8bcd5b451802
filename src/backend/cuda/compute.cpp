#include "backend/cuda/compute.hpp"

#include <utility>

namespace trainer::cuda {
namespace {

constexpr Mode training = Mode::training;

}  // namespace

CudaCompute::CudaCompute(const Device& device, const Plan& plan, const TensorArena& arena,
                         const ConvRunner& conv_runner, CudaParameters& parameters, Launcher& launcher,
                         CudaProfiler& profiler)
    : device_(device),
      queue_(device.queue()),
      label_smoothing_(plan.label_smoothing),
      first_trained_layer_(plan.network.first_trained_layer),
      arena_(arena),
      conv_runner_(conv_runner),
      parameters_(parameters),
      launcher_(launcher),
      profiler_(profiler),
      norm_runner_(device, plan, arena, parameters, profiler),
      uploader_(device, plan) {}

void CudaCompute::forward(const InputLayer& layer, const Batch& batch, Pass pass) {
  const NvtxRange range("input");
  const Phase phase = profiler_.phase();
  profiler_.enter(batch.memory == PixelMemory::device ? phase : Phase::data_wait);
  profiler_.begin_kernel("wait for the upload");
  uploader_.upload(batch, layer.output.shape.width);
  profiler_.enter(phase);
  profiler_.begin_kernel("resize and normalise");
  uploader_.transform(arena_.tensor(pass.mode, layer.output, TensorKind::output));
  images_ = batch.size;
}

void CudaCompute::forward(const ConvLayer& layer, Pass pass) {
  submit_forward(layer.output, pass, [this, &layer, pass] {
    const NvtxRange range(layer.name.c_str());
    convolve(layer, pass.mode);
    norm_runner_.forward(layer, pass);
  });
}

void CudaCompute::backward(const ConvLayer& layer, Pass pass) {
  submit_backward(layer.output, pass, [this, &layer, pass] {
    const NvtxRange range(layer.name.c_str());
    norm_runner_.backward(layer, pass);
    convolve_backward(layer, launcher_.fork());
  });
  parameters_.add_packed_gradient(layer.filter);
}

void CudaCompute::forward(const MaxPoolLayer& layer, Pass pass) {
  submit_forward(layer.output, pass, [this, &layer, pass] {
    const NvtxRange range("maxpool");
    norm_runner_.forward(layer, pass.mode);
  });
}

void CudaCompute::backward(const MaxPoolLayer& layer, Pass pass) {
  submit_backward(layer.output, pass, [this, &layer] {
    const NvtxRange range("maxpool");
    norm_runner_.backward(layer);
    // The arena keeps a filter gradient's operands for one more layer only.
    launcher_.join();
  });
}

void CudaCompute::forward(const AveragePoolLayer& layer, Pass pass) {
  submit_forward(layer.output, pass, [this, &layer, pass] {
    profiler_.begin_kernel("shortcut's pool");
    kernels::average_windows(queue_, arena_.tensor(pass.mode, layer.input, TensorKind::output),
                             arena_.tensor(pass.mode, layer.output, TensorKind::output));
  });
}

void CudaCompute::backward(const AveragePoolLayer& layer, Pass pass) {
  submit_backward(layer.output, pass, [this, &layer] {
    profiler_.begin_kernel("shortcut's pool: backward");
    kernels::average_windows_backward(
        queue_, arena_.tensor(training, layer.output, TensorKind::output_gradient),
        arena_.tensor(training, layer.input, TensorKind::output_gradient), layer.shares_input);
    launcher_.join();
  });
}

void CudaCompute::forward(const HeadLayer& layer, Pass pass) {
  const NvtxRange range("head");
  const Mode mode = pass.mode;
  submit_forward(layer.output, pass, [this, &layer, mode] {
    norm_runner_.forward(layer, mode);
    convolve(layer, mode);
  });
  launcher_.flush();
  add_to_score(layer, mode);
}

void CudaCompute::forward(const HeadLayer& layer, const Batch& batch, Pass pass) {
  launcher_.flush();
  uploader_.upload_features(batch, arena_.tensor(pass.mode, layer.output, TensorKind::features));
  images_ = batch.size;
  convolve(layer, pass.mode);
  add_to_score(layer, pass.mode);
}

void CudaCompute::add_to_score(const HeadLayer& layer, Mode mode) {
  const kernels::CrossEntropy loss{
      arena_.tensor(mode, layer.output, TensorKind::conv_output),
      layer.classes(),
      images_,
      mode == training ? label_smoothing_ : 0,
      parameters_.weights(layer.bias),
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
  parameters_.begin_backward(pass.accumulate);
  submit_backward(layer.output, pass, [this, &layer, pass] {
    const NvtxRange range("head");
    profiler_.begin_kernel("bias gradient");
    kernels::bias_gradient(queue_, arena_.tensor(training, layer.output, TensorKind::conv_output),
                           layer.classes(), parameters_.gradient_sink(layer.bias, pass.accumulate));
    // The input's gradient overwrites the features, so the filter's cannot run beside it.
    convolve_backward(layer, device_.stream());
    if (layer.input.is_trained) norm_runner_.backward(layer);
  });
  parameters_.add_packed_gradient(layer.weight);
}

Score CudaCompute::take_score() {
  if (!std::exchange(has_score_, false)) return {};
  scored_.synchronize();
  return *host_score_.data();
}

std::vector<float> CudaCompute::read_activation(const Activation& activation, Mode mode) {
  launcher_.flush();
  if (!arena_.fusion().is_folded(activation)) {
    return download(arena_.tensor(mode, activation, TensorKind::output), activation.shape.channels);
  }
  return download_expanded(activation, mode, [&](const Tensor& expanded) {
    norm_runner_.expand_output(activation, mode, expanded);
  });
}

std::vector<float> CudaCompute::read_features(const HeadLayer& layer, Mode mode) {
  return download(arena_.tensor(mode, layer.output, TensorKind::features), layer.input.shape.channels);
}

std::vector<float> CudaCompute::read_activation_gradient(const Activation& activation) {
  launcher_.flush();
  return download_expanded(activation, training, [&](const Tensor& expanded) {
    norm_runner_.expand_gradient(activation, last_backward_, expanded);
  });
}

void CudaCompute::copy(void* to, const void* from, std::size_t bytes) {
  launcher_.flush();
  device_.stream().copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
  device_.stream().synchronize();
}

void CudaCompute::submit_forward(const Activation& layer, Pass pass, std::function<void()> launch) {
  if (pass.mode != training) return launch();
  launcher_.submit(2 * layer.index + (pass.accumulate ? 1 : 0), std::move(launch));
}

void CudaCompute::submit_backward(const Activation& layer, Pass pass, std::function<void()> launch) {
  last_backward_ = layer.index;
  launcher_.submit(-2 * layer.index - (pass.accumulate ? 1 : 0), std::move(launch));
  if (layer.index == first_trained_layer_) launcher_.flush();
}

template <typename LayerType>
void CudaCompute::convolve(const LayerType& layer, Mode mode) {
  profiler_.begin_kernel("convolution: forward");
  conv_runner_.run(arena_.convolution(mode, layer, Direction::forward), device_.stream());
}

/// The input's gradient comes last, so that the next layer finds it in the cache.
template <typename LayerType>
void CudaCompute::convolve_backward(const LayerType& layer, const Stream& filter_stream) {
  profiler_.begin_kernel("convolution: filter gradient");
  conv_runner_.run(arena_.convolution(training, layer, Direction::filter_gradient), filter_stream);
  if (!layer.input.is_trained) return;
  profiler_.begin_kernel("convolution: input gradient");
  conv_runner_.run(arena_.convolution(training, layer, Direction::input_gradient), device_.stream());
}

template <typename Expand>
std::vector<float> CudaCompute::download_expanded(const Activation& activation, Mode mode,
                                                  Expand expand) const {
  // Every activation has the images and the precision of the network's input.
  Tensor expanded = arena_.tensor(mode, Activation{}, TensorKind::output);
  expanded.shape = activation.shape;
  const DeviceArray<std::byte> memory(expanded.bytes());
  expanded.data = memory.data();
  expand(expanded);
  return download(expanded, activation.shape.channels);
}

std::vector<float> CudaCompute::download(const Tensor& tensor, int channels) const {
  std::vector<float> values(static_cast<std::size_t>(tensor.rows()) * channels);
  const DeviceArray<float> unpacked(values.size());
  kernels::unpack_tensor(queue_, tensor, {tensor.rows(), channels}, unpacked.data());
  device_.stream().copy(values.data(), unpacked.data(), values.size());
  device_.stream().synchronize();
  return values;
}

}  // namespace trainer::cuda
