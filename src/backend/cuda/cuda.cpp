// The back end's operations, each a few launches on the device's stream. The host waits in a step only for an
// upload slot, which it last used two batches ago, and for the score when it is asked for.
#include "backend/cuda/cuda.hpp"

#include <algorithm>
#include <utility>

#include "backend/cuda/convolutions.hpp"
#include "backend/cuda/layout.hpp"
#include "backend/cuda/optimizer.hpp"
#include "backend/cuda/profile.hpp"
#include "backend/cuda/uploader.hpp"
#include "support/error.hpp"
#include "support/search.hpp"

namespace trainer::cuda {
namespace {

using kernels::Extent;
using kernels::GradientSink;

constexpr Mode training = Mode::training;

Extent filter_extent(const ConvLayer& layer) {
  return {layer.output.shape.channels * layer.kernel * layer.kernel, layer.input.shape.channels};
}

Extent filter_extent(const HeadLayer& layer) { return {layer.classes(), layer.input.shape.channels}; }

std::size_t planned_bytes(const Plan& plan, const Layout& layout) {
  return layout.bytes() + Optimizer::device_bytes(plan) + upload_bytes(plan);
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const Device& device, const Plan& plan, const BackendOptions& options)
      : device_(device),
        queue_(device.queue()),
        label_smoothing_(plan.label_smoothing),
        norm_group_(plan.norm_group),
        layout_(plan, queue_),
        convolutions_(device, layout_.convolutions(), options),
        optimizer_(device, plan),
        uploader_(device, plan),
        timer_(device.stream()),
        timeline_(device.stream()),
        kernel_timer_(device.stream(), options.on_kernel_timed),
        memory_bytes_(planned_bytes(plan, layout_) + convolutions_.workspace_bytes()) {
    layout_.allocate(options.isolate_tensors);
  }

  void forward(const InputLayer& layer, const Batch& batch, Pass pass) override {
    const NvtxRange range("input");
    const Phase phase = timer_.phase();
    timer_.enter(Phase::data_wait);
    kernel_timer_.begin("wait for the upload");
    uploader_.upload(batch);
    timer_.enter(phase);
    kernel_timer_.begin("resize and normalise");
    uploader_.transform(layout_.tensor(pass.mode, layer.output, Use::output));
    images_ = batch.size;
  }

  void forward(const ConvLayer& layer, Pass pass) override {
    const NvtxRange range(layer.name.c_str());
    convolve(layer, layer.filter, pass.mode);
    const kernels::BatchNorm norm = batch_norm(layer, pass.mode);
    kernel_timer_.begin("batch norm: statistics");
    if (pass.mode == training) {
      kernels::use_batch_statistics(queue_, norm, sink(layer.mean, pass), sink(layer.variance, pass));
    } else {
      kernels::use_running_statistics(queue_, norm, weights(layer.mean), weights(layer.variance));
    }
    kernel_timer_.begin("batch norm: apply");
    kernels::normalize(queue_, norm, layer.residual ? output(*layer.residual, pass.mode).data : nullptr,
                       output(layer.output, pass.mode).data);
  }

  void backward(const ConvLayer& layer, Pass pass) override {
    const NvtxRange range(layer.name.c_str());
    kernel_timer_.begin("batch norm: backward");
    kernels::normalize_backward(queue_, batch_norm(layer, training), gradient(layer.output).data,
                                layer.residual ? gradient(*layer.residual).data : nullptr,
                                sink(layer.scale, pass), sink(layer.shift, pass));
    convolve_backward(layer, layer.filter, pass);
  }

  void forward(const MaxPoolLayer& layer, Pass pass) override {
    const NvtxRange range("maxpool");
    kernel_timer_.begin("max pool");
    kernels::max_pool(queue_, output(layer.input, pass.mode), output(layer.output, pass.mode),
                      layout_.address<std::uint8_t>(pass.mode, layer.output, Use::choices));
  }

  void backward(const MaxPoolLayer& layer, Pass /*pass*/) override {
    const NvtxRange range("maxpool");
    kernel_timer_.begin("max pool: backward");
    kernels::max_pool_backward(queue_, gradient(layer.output),
                               layout_.address<std::uint8_t>(training, layer.output, Use::choices),
                               gradient(layer.input));
  }

  void forward(const HeadLayer& layer, Pass pass) override {
    const NvtxRange range("head");
    const Mode mode = pass.mode;
    kernel_timer_.begin("average pool");
    kernels::average_pool(queue_, output(layer.input, mode),
                          layout_.address<void>(mode, layer.output, Use::features));
    convolve(layer, layer.weight, mode);
    const kernels::CrossEntropy loss{layout_.tensor(mode, layer.output, Use::sums),
                                     layer.classes(),
                                     images_,
                                     mode == training ? label_smoothing_ : 0,
                                     weights(layer.bias),
                                     uploader_.labels(),
                                     mode == training ? optimizer_.scale() : nullptr,
                                     layout_.address<float>(mode, layer.output, Use::output),
                                     layout_.address<kernels::ImageScore>(mode, layer.output, Use::scratch)};
    kernel_timer_.begin("loss");
    kernels::cross_entropy(queue_, loss, score_.data(), std::exchange(has_score_, true));
    device_.stream().copy(host_score_.data(), score_.data(), 1);
    scored_.record(device_.stream());
  }

  void backward(const HeadLayer& layer, Pass pass) override {
    const NvtxRange range("head");
    kernel_timer_.begin("bias gradient");
    kernels::bias_gradient(queue_, layout_.tensor(training, layer.output, Use::sums), layer.classes(),
                           sink(layer.bias, pass));
    convolve_backward(layer, layer.weight, pass);
    kernel_timer_.begin("average pool: backward");
    kernels::average_pool_backward(queue_, layout_.address<void>(training, layer.output, Use::features),
                                   gradient(layer.input));
  }

  void update(Range range, const Sgd& sgd) override {
    kernel_timer_.begin("update");
    optimizer_.update(range, sgd);
  }
  void finish_update(const Sgd& sgd) override { optimizer_.finish_update(sgd); }

  Score take_score() override {
    if (!std::exchange(has_score_, false)) return {};
    scored_.synchronize();
    return *host_score_.data();
  }

  void write(Buffer buffer, const float* values) override { optimizer_.write(buffer, values); }
  void read(Buffer buffer, float* values) override { optimizer_.read(buffer, values); }
  LossScale loss_scale() override { return optimizer_.loss_scale(); }
  void set_loss_scale(const LossScale& state) override { optimizer_.set_loss_scale(state); }
  float* data(Buffer buffer) override { return optimizer_.data(buffer); }
  /// The copies that cuDNN sees are made afresh on every walk.
  void rescale(Buffer buffer, float factor) override { optimizer_.rescale(buffer, factor); }

  std::vector<float> read_activation(const Activation& activation, Mode mode) override {
    return download(output(activation, mode), activation.shape.channels);
  }
  std::vector<float> read_activation_gradient(const Activation& activation) override {
    return download(gradient(activation), activation.shape.channels);
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    device_.stream().copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
    device_.stream().synchronize();
  }

  void enter(Phase phase) override { timer_.enter(phase); }
  PhaseSeconds take_phase_seconds() override {
    kernel_timer_.report();
    return timer_.take_seconds();
  }
  void mark() override { timeline_.mark(); }
  std::vector<std::chrono::steady_clock::time_point> take_marks() override { return timeline_.take_marks(); }

  DeviceInfo info() const override {
    DeviceInfo info = device_.info();
    info.memory_bytes = memory_bytes_;
    return info;
  }

 private:
  const Tensor& output(const Activation& activation, Mode mode) const {
    return layout_.tensor(mode, activation, Use::output);
  }
  const Tensor& gradient(const Activation& activation) const {
    return layout_.tensor(training, activation, Use::output_gradient);
  }
  const float* weights(Range range) const { return optimizer_.data(Buffer::weights) + range.offset; }
  GradientSink sink(Range range, Pass pass) { return {gradients() + range.offset, pass.accumulate}; }

  kernels::BatchNorm batch_norm(const ConvLayer& layer, Mode mode) const {
    return {layout_.tensor(mode, layer.output, Use::sums),
            weights(layer.scale),
            weights(layer.shift),
            layer.relu,
            layout_.address<std::uint8_t>(mode, layer.output, Use::choices),
            layout_.address<float>(mode, layer.output, Use::coefficients),
            layout_.address<float>(mode, layer.output, Use::scratch),
            mode == training ? norm_group_ : nullptr,
            layout_.address<double>(mode, layer.output, Use::group_sums)};
  }

  template <typename Kind>
  void convolve(const Kind& layer, Range filter, Mode mode) {
    const Convolution convolution = layout_.convolution(mode, layer, Direction::forward);
    kernel_timer_.begin("pack filter");
    kernels::pack(queue_, weights(filter), filter_extent(layer), convolution.filter);
    kernel_timer_.begin("convolution: forward");
    convolutions_.run(convolution);
  }

  /// The input's gradient comes last: the head's overwrites its input, and the next layer finds it in the
  /// cache.
  template <typename Kind>
  void convolve_backward(const Kind& layer, Range filter, Pass pass) {
    const Convolution to_filter = layout_.convolution(training, layer, Direction::filter_gradient);
    kernel_timer_.begin("convolution: filter gradient");
    convolutions_.run(to_filter);
    kernel_timer_.begin("unpack filter gradient");
    kernels::unpack(queue_, to_filter.filter, filter_extent(layer), sink(filter, pass));
    if (layer.input.index == 0) return;
    kernel_timer_.begin("convolution: input gradient");
    convolutions_.run(layout_.convolution(training, layer, Direction::input_gradient));
  }

  std::vector<float> download(const Tensor& tensor, int channels) const {
    std::vector<float> values(static_cast<std::size_t>(tensor.rows()) * channels);
    const DeviceArray<float> unpacked(values.size());
    kernels::unpack(queue_, tensor, {tensor.rows(), channels}, {unpacked.data()});
    device_.stream().copy(values.data(), unpacked.data(), values.size());
    device_.stream().synchronize();
    return values;
  }

  const Device& device_;
  kernels::Queue queue_;
  float label_smoothing_;
  NormGroup* norm_group_;
  Layout layout_;
  Convolutions convolutions_;
  Optimizer optimizer_;
  Uploader uploader_;
  PhaseTimer timer_;
  Timeline timeline_;
  KernelTimer kernel_timer_;
  std::size_t memory_bytes_;

  int images_ = 0;  ///< In the current batch
  bool has_score_ = false;
  DeviceArray<Score> score_{1};
  PinnedArray<Score> host_score_{1};
  Event scored_{Event::Purpose::host_wait};
};

std::string gigabytes(std::size_t bytes) {
  const std::size_t tenths = (bytes * 10 + (1U << 29)) >> 30;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " GiB";
}

void check_memory(const Device& device, Plan plan, std::size_t reserved_bytes) {
  const auto total_bytes = [&] { return bytes_needed(device, plan) + reserved_bytes; };
  const std::size_t needed = total_bytes();
  const std::size_t free = device.free_bytes();
  if (needed <= free) return;

  const int evaluation_batch = std::exchange(plan.evaluation_batch, 0);
  const bool training_fits = plan.training_batch == 0 || total_bytes() <= free;
  if (training_fits) plan.evaluation_batch = evaluation_batch;
  int& batch = training_fits ? plan.evaluation_batch : plan.training_batch;
  const std::string flag = training_fits ? "--val-batch-size " : "--batch-size ";
  const std::string cause = flag + std::to_string(batch) + " needs " + gigabytes(needed) + ", but the " +
                            device.identity().model + " has " + gigabytes(free) + " free; ";
  batch = largest_that_fits(batch, [&](int candidate) {
    batch = candidate;
    return total_bytes() <= free;
  });
  if (batch == 0) {
    throw InputError(cause +
                     "no batch fits, so see with nvidia-smi whether another program is using the GPU");
  }
  throw InputError(cause + "the largest that fits is " + flag + std::to_string(batch) +
                   (training_fits ? "" : ". Raise --batches-per-allreduce to keep the step's size"));
}

}  // namespace

std::size_t bytes_needed(const Device& device, const Plan& plan) {
  constexpr std::size_t kernels = std::size_t{256} << 20;
  const Layout layout(plan, device.queue());
  std::size_t workspace = 0;
  for (const Convolution& conv : layout.convolutions())
    workspace = std::max(workspace, conv.workspace_limit());
  return planned_bytes(plan, layout) + workspace + kernels;
}

std::unique_ptr<Backend> make_backend(const Device& device, const Plan& plan, const BackendOptions& options) {
  device.identity().require(plan.precision);
  check_memory(device, plan, options.reserved_bytes);
  return std::make_unique<CudaBackend>(device, plan, options);
}

}  // namespace trainer::cuda
