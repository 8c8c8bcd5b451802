#include "backend/cpu/cpu.hpp"

#include <fmt/format.h>
#include <hwy/highway.h>
#include <dnnl.hpp>

#include <optional>
#include <utility>

#include "backend/cpu/instruction_set.hpp"
#include "backend/cpu/optimizer.hpp"
#include "backend/cpu/program.hpp"
#include "model/resample.hpp"
#include "support/clock.hpp"
#include "support/error.hpp"

namespace trainer::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  /// Only plans; allocate() makes it usable.
  CpuBackend(const Plan& plan, int threads, ConvAlgorithm algorithm)
      : plan_(plan), workers_(threads), optimizer_(workers_, plan.network) {
    if (plan.precision != Precision::fp32 && plan.precision != Precision::bf16) {
      throw Error(fmt::format("internal error: the CPU back end has no {}", name_of(plan.precision)));
    }
    limit_kernels();
    if (plan.training_batch > 0) training_.emplace(workers_, plan_, Mode::training, algorithm);
    if (plan.evaluation_batch > 0) evaluation_.emplace(workers_, plan_, Mode::evaluation, algorithm);
  }

  std::size_t bytes() const {
    return buffers_.size() * flat_bytes() + arena_bytes() + workers_.reserved_bytes();
  }

  void allocate() {
    workers_.allocate();
    for (Pages& buffer : buffers_) buffer = workers_.allocate_shared(flat_bytes());
    arena_ = workers_.allocate_shared(arena_bytes());
    if (training_) training_->bind(arena_.data(), flat());
    if (evaluation_) evaluation_->bind(arena_.data(), flat());
    resamplers_.assign(workers_.threads(), Resampler(plan_.network.image().height));
    labels_.reserve(std::max(plan_.training_batch, plan_.evaluation_batch));
  }

  void forward(const InputLayer& layer, const Batch& batch, Pass pass) override {
    const Shape& shape = layer.output.shape;
    const long planned = program(pass.mode).batch();
    const Split bands =
        Split::even(shape.height, ceil_div(shape.height, ceil_div(workers_.wanted_pieces(), planned)));
    workers_.run(planned * bands.count(), [&](long piece, int thread) {
      const long index = piece / bands.count();
      const Span rows = bands[piece % bands.count()];
      float* const image = program(pass.mode).images() + index * shape.size();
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
    program(pass.mode).forward(layer, pass.accumulate);
  }
  void forward(const MaxPoolLayer& layer, Pass pass) override { program(pass.mode).forward(layer); }
  void forward(const HeadLayer& layer, Pass pass) override {
    score_ += program(pass.mode).forward(layer, labels_);
  }

  void backward(const HeadLayer& layer, Pass pass) override {
    program(pass.mode).backward(layer, pass.accumulate);
  }
  void backward(const MaxPoolLayer& layer, Pass pass) override { program(pass.mode).backward(layer); }
  void backward(const ConvLayer& layer, Pass pass) override {
    program(pass.mode).backward(layer, pass.accumulate);
  }

  void update(Range range, const Sgd& sgd) override { optimizer_.update(range, sgd, flat()); }

  Score take_score() override { return std::exchange(score_, {}); }

  void write(Buffer which, const float* values) override {
    workers_.sum(values, 1, plan_.network.flat_size(), buffer(which), false);
  }
  void read(Buffer which, float* values) override {
    workers_.sum(buffer(which), 1, plan_.network.flat_size(), values, false);
  }
  float* data(Buffer which) override { return buffer(which); }
  void rescale(Buffer which, float factor) override {
    const Split split = Split::even(plan_.network.flat_size(), 1 << 16, line_floats);
    workers_.run(split.count(), [&](long piece, int) {
      for (float& value : std::span(buffer(which) + split[piece].begin, split[piece].size)) value *= factor;
    });
  }

  std::vector<float> read_activation(const Activation& activation, Mode mode) override {
    return program(mode).read_output(activation);
  }
  std::vector<float> read_activation_gradient(const Activation& activation) override {
    return program(Mode::training).read_gradient(activation);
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
    DeviceInfo info = describe();
    info.memory_bytes = bytes();
    return info;
  }

 private:
  Program& program(Mode mode) { return (mode == Mode::training ? training_ : evaluation_).value(); }
  std::size_t flat_bytes() const { return plan_.network.flat_size() * sizeof(float); }
  /// Training and evaluation take turns, so they share the arena.
  std::size_t arena_bytes() const {
    return std::max(training_ ? training_->arena_bytes() : 0, evaluation_ ? evaluation_->arena_bytes() : 0);
  }

  float* buffer(Buffer which) const { return buffers_[static_cast<int>(which)].floats(); }
  Flat flat() const { return {buffer(Buffer::weights), buffer(Buffer::gradients), buffer(Buffer::momentum)}; }

  Plan plan_;
  Workers workers_;
  Optimizer optimizer_;
  std::optional<Program> training_;
  std::optional<Program> evaluation_;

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

bool is_built() { return true; }

DeviceInfo describe() {
  const dnnl_version_t& version = *dnnl::version();
  return {.backend = "cpu",
          .instruction_set = instruction_set(),
          .libraries = {{"onednn", fmt::format("{}.{}.{}", version.major, version.minor, version.patch)},
                        {"highway", fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH)}}};
}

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
