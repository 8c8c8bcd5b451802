#include "backend/cpu/cpu.hpp"

#include <dnnl_debug.h>
#include <fmt/format.h>
#include <dnnl.hpp>

#include <map>
#include <optional>
#include <utility>

#include "backend/cpu/batch_norm.hpp"
#include "backend/cpu/head.hpp"
#include "backend/cpu/layout.hpp"
#include "backend/cpu/max_pool.hpp"
#include "backend/cpu/optimizer.hpp"
#include "model/resample.hpp"
#include "support/clock.hpp"
#include "support/error.hpp"

namespace trainer::cpu {
namespace {

/// The network, planned for one mode and batch size.
struct Program {
  long batch = 0;
  Layout layout;
  std::map<int, const Convolution*> convolutions;  // by layer
  std::map<int, BatchNorm> norms;                  // by layer
  std::optional<Head> head;
};

class CpuBackend final : public Backend {
 public:
  /// Only plans; allocate() makes it usable.
  CpuBackend(const Plan& plan, int threads, ConvAlgorithm algorithm)
      : network_(plan.network), workers_(threads), optimizer_(workers_, network_) {
    if (plan.precision != Precision::fp32) {
      throw InputError(fmt::format("CPUs train in fp32 only, not {}; drop --precision and --mixed-precision",
                                   name_of(plan.precision)));
    }
    compile(Mode::training, plan.training_batch, algorithm);
    compile(Mode::evaluation, plan.evaluation_batch, algorithm);
  }

  std::size_t bytes() const {
    return buffers_.size() * flat_bytes() + arena_bytes() + workers_.reserved_bytes();
  }

  void allocate() {
    const auto resident = [&](std::size_t bytes) {
      Pages pages(bytes);
      pages.touch(workers_.threads());
      return pages;
    };
    for (Pages& buffer : buffers_) buffer = resident(flat_bytes());
    arena_ = resident(arena_bytes());
    workers_.allocate();
    resamplers_.assign(workers_.threads(), Resampler(network_.image().height));
    labels_.reserve(std::max(program(Mode::training).batch, program(Mode::evaluation).batch));
  }

  void forward(const InputLayer& layer, const Batch& batch, Pass pass) override {
    const Shape& shape = layer.output.shape;
    const long planned = program(pass.mode).batch;
    const Split bands =
        Split::even(shape.height, ceil_div(shape.height, ceil_div(workers_.wanted_pieces(), planned)));
    workers_.run(planned * bands.count(), [&](long piece, int thread) {
      const long index = piece / bands.count();
      const Span rows = bands[piece % bands.count()];
      float* const image = output(layer.output, pass.mode) + index * shape.size();
      if (index < batch.size) {
        resamplers_[thread].normalize(batch.samples[index], batch.pixels, rows.begin, rows.end(), image);
      } else {
        const long row_floats = shape.width * shape.channels;
        std::fill_n(image + rows.begin * row_floats, rows.size * row_floats, 0.0F);
      }
    });
    labels_.clear();
    for (int i = 0; i < batch.size; ++i) labels_.push_back(batch.samples[i].label);
  }

  void forward(const ConvLayer& layer, Pass pass) override {
    program(pass.mode).norms.at(layer.output.index).forward(tensors_of(layer, pass.mode), flat(), pass);
  }

  void forward(const MaxPoolLayer& layer, Pass pass) override {
    max_pool_forward(workers_, layer, program(pass.mode).batch, output(layer.input, pass.mode),
                     output(layer.output, pass.mode), saved<std::uint8_t>(layer.output, pass.mode));
  }

  void forward(const HeadLayer& layer, Pass pass) override {
    score_ += program(pass.mode).head.value().forward(output(layer.input, pass.mode), labels_, flat(),
                                                      saved(layer.output, pass.mode),
                                                      output(layer.output, pass.mode));
  }

  void backward(const HeadLayer& layer, Pass pass) override {
    program(pass.mode).head.value().backward(saved(layer.output, pass.mode), flat(), pass.accumulate,
                                             gradient(layer.input));
  }

  void backward(const MaxPoolLayer& layer, Pass pass) override {
    max_pool_backward(workers_, layer, program(pass.mode).batch, gradient(layer.output),
                      saved<std::uint8_t>(layer.output, pass.mode), gradient(layer.input));
  }

  void backward(const ConvLayer& layer, Pass pass) override {
    Program& training = program(pass.mode);
    const ConvTensors tensors = tensors_of(layer, pass.mode);
    training.norms.at(layer.output.index).backward(tensors, gradient(layer.output), flat(), pass);
    const Convolution& convolution = *training.convolutions.at(layer.output.index);
    convolution.backward_filter(tensors.input, tensors.raw, gradients() + layer.filter.offset,
                                pass.accumulate);
    if (layer.needs_input_gradient()) {
      convolution.backward_input(tensors.raw, flat().weights + layer.filter.offset, gradient(layer.input));
    }
  }

  void update(Range range, const Sgd& sgd) override {
    optimizer_.update(range, sgd, flat(), buffer(Buffer::momentum));
  }

  Score take_score() override { return std::exchange(score_, {}); }

  void write(Buffer which, const float* values) override {
    workers_.sum(values, 1, network_.flat_size(), buffer(which), false);
  }
  void read(Buffer which, float* values) override {
    workers_.sum(buffer(which), 1, network_.flat_size(), values, false);
  }
  float* data(Buffer which) override { return buffer(which); }
  void rescale(Buffer which, float factor) override {
    const Split split = Split::even(network_.flat_size(), 1 << 16, line_floats);
    workers_.run(split.count(), [&](long piece, int) {
      for (float& value : std::span(buffer(which) + split[piece].begin, split[piece].size)) value *= factor;
    });
  }

  std::vector<float> read_activation(const Activation& activation, Mode mode) override {
    const float* const first = output(activation, mode);
    return {first, first + program(mode).batch * activation.shape.size()};
  }
  std::vector<float> read_activation_gradient(const Activation& activation) override {
    const float* const first = gradient(activation);
    return {first, first + program(Mode::training).batch * activation.shape.size()};
  }

  void enter(Phase phase) override {
    phase_seconds_[static_cast<int>(std::exchange(phase_, phase))] += in_phase_.lap();
  }
  PhaseSeconds take_phase_seconds() override {
    enter(phase_);
    return std::exchange(phase_seconds_, {});
  }
  void mark() override { marks_.push_back(std::chrono::steady_clock::now()); }
  std::vector<std::chrono::steady_clock::time_point> take_marks() override {
    return std::exchange(marks_, {});
  }

  DeviceInfo info() const override {
    const dnnl_version_t& version = *dnnl::version();
    const std::string isa = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
    return {.backend = "cpu",
            .instruction_set = isa.substr(isa.starts_with("cpu_isa_") ? 8 : 0),
            .libraries = {{"onednn", fmt::format("{}.{}.{}", version.major, version.minor, version.patch)}},
            .memory_bytes = bytes()};
  }

 private:
  void compile(Mode mode, long batch, ConvAlgorithm algorithm) {
    if (batch == 0) return;
    Program& target = program(mode);
    target.batch = batch;
    target.layout = plan_layout(network_, batch, mode);
    target.head.emplace(workers_, network_.head(), batch, mode);
    for (const Layer& layer : network_.layers) {
      const auto* const conv = std::get_if<ConvLayer>(&layer);
      if (conv == nullptr) continue;
      const ConvShape shape = ConvShape::of(*conv, batch, mode);
      std::unique_ptr<Convolution>& convolution = convolutions_[shape];
      if (!convolution) convolution = make_convolution(workers_, shape, algorithm);
      target.convolutions[conv->output.index] = convolution.get();
      target.norms.try_emplace(conv->output.index, workers_, *conv, *convolution);
    }
  }

  Program& program(Mode mode) { return programs_[static_cast<int>(mode)]; }
  std::size_t flat_bytes() const { return network_.flat_size() * sizeof(float); }
  /// Training and evaluation take turns, so they share the arena.
  std::size_t arena_bytes() const { return std::max(programs_[0].layout.bytes, programs_[1].layout.bytes); }

  float* buffer(Buffer which) const { return buffers_[static_cast<int>(which)].floats(); }
  Flat flat() const { return {buffer(Buffer::weights), buffer(Buffer::gradients)}; }

  const Layout::Places& places(const Activation& x, Mode mode) {
    return program(mode).layout.layers[x.index];
  }
  template <typename Element = float>
  Element* at(std::size_t offset) const {
    return reinterpret_cast<Element*>(arena_.data() + offset);
  }
  float* output(const Activation& x, Mode mode) { return at(places(x, mode).output); }
  float* gradient(const Activation& x) { return at(places(x, Mode::training).gradient); }
  template <typename Element = float>
  Element* saved(const Activation& x, Mode mode) {
    return at<Element>(places(x, mode).saved);
  }
  ConvTensors tensors_of(const ConvLayer& layer, Mode mode) {
    return {output(layer.input, mode), layer.residual ? output(*layer.residual, mode) : nullptr,
            saved(layer.output, mode), output(layer.output, mode)};
  }

  Network network_;
  Workers workers_;
  Optimizer optimizer_;
  std::map<ConvShape, std::unique_ptr<Convolution>> convolutions_;
  std::array<Program, 2> programs_;  // by Mode

  std::array<Pages, 3> buffers_;  // by Buffer
  Pages arena_;
  std::vector<Resampler> resamplers_;  // by thread
  std::vector<int> labels_;
  Score score_;

  Phase phase_ = Phase::other;
  Stopwatch in_phase_;
  PhaseSeconds phase_seconds_{};
  std::vector<std::chrono::steady_clock::time_point> marks_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Plan& plan, int threads, ConvAlgorithm algorithm) {
  auto backend = std::make_unique<CpuBackend>(plan, threads, algorithm);
  backend->allocate();
  return backend;
}

std::size_t memory_needed(const Plan& plan, int threads, ConvAlgorithm algorithm) {
  // A search for the batch that fits would otherwise keep the kernels of every plan, some 40 MB each.
  const int capacity = dnnl::get_primitive_cache_capacity();
  dnnl::set_primitive_cache_capacity(0);
  dnnl::set_primitive_cache_capacity(capacity);
  return CpuBackend(plan, threads, algorithm).bytes();
}

}  // namespace trainer::cpu
