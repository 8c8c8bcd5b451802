// The suite must pass a back end that is right, and name the operation of one that is slightly wrong.
#include <cmath>
#include <limits>
#include <utility>

#include "backend/conformance/reference.hpp"
#include "conformance/expect.hpp"

namespace trainer::conformance {
namespace {

using reference::Values;

enum class Fault {
  none,
  ignores_flip,
  biased_variance,
  careless_variance,
  stale_weights,
  overwrites_shared_gradient,
  ignores_accumulation,
  forgets_decay,
  keeps_score,
};

/// The reference as a back end, with one fault.
class FaultyBackend final : public Backend {
 public:
  FaultyBackend(const Plan& plan, Fault fault) : plan_(plan), fault_(fault) {
    for (Values* buffer : {&weights_, &gradients_, &momentum_}) buffer->resize(plan.network.flat_size());
  }

  void forward(const InputLayer& layer, const Batch& batch, Pass /*pass*/) override {
    samples_.assign(batch.samples, batch.samples + batch.size);
    for (Sample& sample : samples_) sample.flip = sample.flip && fault_ != Fault::ignores_flip;
    x_[0] = reference::input({batch.pixels, samples_.data(), batch.size}, layer.output.shape.width);
  }

  void forward(const ConvLayer& layer, Pass pass) override {
    const Values residual = layer.residual ? x_[layer.residual->index] : Values{};
    const Values& weights = fault_ == Fault::stale_weights ? written_weights_ : weights_;
    auto& saved = saved_[layer.output.index];
    saved = reference::forward(layer, weights, x_[layer.input.index], residual, pass.mode);
    x_[layer.output.index] = saved.output;
    if (pass.mode == Mode::evaluation) return;

    const double count = samples_.size() * layer.output.shape.pixels();
    for (std::size_t c = 0; c < saved.mean.size(); ++c) {
      double& variance = saved.unbiased_variance[c];
      const double square = saved.mean[c] * saved.mean[c];
      if (fault_ == Fault::biased_variance) variance *= (count - 1) / count;
      if (fault_ == Fault::careless_variance) {
        variance = static_cast<float>(variance + square) - static_cast<float>(square);
      }
    }
    store(layer.mean, saved.mean, pass);
    store(layer.variance, saved.unbiased_variance, pass);
  }

  void forward(const MaxPoolLayer& layer, Pass /*pass*/) override {
    x_[layer.output.index] = reference::forward(layer, x_[layer.input.index]);
  }

  void forward(const HeadLayer& layer, Pass /*pass*/) override {
    x_[layer.output.index] = reference::forward(layer, weights_, x_[layer.input.index]);
    reference::add_to_score(x_[layer.output.index], labels(), score_);
  }

  void backward(const HeadLayer& layer, Pass pass) override {
    const auto result =
        reference::backward(layer, weights_, x_[layer.input.index], x_[layer.output.index], labels(), 1);
    dx_[layer.input.index] = result.input;
    store(layer.weight, result.weight, pass);
    store(layer.bias, result.bias, pass);
  }

  void backward(const MaxPoolLayer& layer, Pass /*pass*/) override {
    dx_[layer.input.index] = reference::backward(layer, x_[layer.input.index], dx_[layer.output.index]);
  }

  void backward(const ConvLayer& layer, Pass pass) override {
    const int index = layer.output.index;
    auto result = reference::backward(layer, weights_, x_[layer.input.index], saved_[index], dx_[index]);
    if (layer.shares_input && fault_ != Fault::overwrites_shared_gradient) {
      for (std::size_t i = 0; i < result.input.size(); ++i) result.input[i] += dx_[layer.input.index][i];
    }
    dx_[layer.input.index] = result.input;
    if (layer.residual) dx_[layer.residual->index] = result.residual;
    store(layer.filter, result.filter, pass);
    store(layer.scale, result.scale, pass);
    store(layer.shift, result.shift, pass);
  }

  void update(Range /*range*/, const Sgd& /*sgd*/) override {}
  void finish_update(const Sgd& given) override {
    Sgd sgd = given;
    if (fault_ == Fault::forgets_decay) sgd.weight_decay = 0;
    reference::update(plan_.network, sgd, 1, gradients_, weights_, momentum_);
    for (double& weight : weights_) weight = static_cast<float>(weight);
  }

  Score take_score() override { return fault_ == Fault::keeps_score ? score_ : std::exchange(score_, {}); }

  void write(Buffer buffer, const float* values) override {
    std::copy_n(values, weights_.size(), select(buffer).begin());
    written_weights_ = weights_;
  }
  void read(Buffer buffer, float* values) override {
    std::copy_n(select(buffer).begin(), weights_.size(), values);
  }
  float* data(Buffer /*buffer*/) override { return nullptr; }

  std::vector<float> read_activation(const Activation& activation, Mode mode) override {
    std::vector<float> values = rounded(x_[activation.index]);
    const int images = mode == Mode::training ? plan_.training_batch : plan_.evaluation_batch;
    values.resize(images * activation.shape.size(), std::numeric_limits<float>::quiet_NaN());
    return values;
  }
  std::vector<float> read_activation_gradient(const Activation& activation) override {
    return rounded(dx_[activation.index]);
  }

  void enter(Phase /*phase*/) override {}
  PhaseSeconds take_phase_seconds() override { return {}; }
  DeviceInfo info() const override { return {}; }

 private:
  /// Later layers must start from what the suite was shown.
  static std::vector<float> rounded(Values& values) {
    std::vector<float> result(values.begin(), values.end());
    values.assign(result.begin(), result.end());
    return result;
  }

  Batch labels() const { return {nullptr, samples_.data(), static_cast<int>(samples_.size())}; }

  Values& select(Buffer buffer) {
    return buffer == Buffer::weights ? weights_ : buffer == Buffer::gradients ? gradients_ : momentum_;
  }

  void store(Range range, const Values& values, Pass pass) {
    const bool adds = pass.accumulate && fault_ != Fault::ignores_accumulation;
    for (std::size_t i = 0; i < range.size; ++i) {
      gradients_[range.offset + i] = values[i] + (adds ? gradients_[range.offset + i] : 0);
    }
  }

  Plan plan_;
  Fault fault_;
  Values weights_, written_weights_, gradients_, momentum_;
  std::vector<Sample> samples_;
  std::map<int, Values> x_, dx_;
  std::map<int, reference::ConvForward> saved_;
  Score score_;
};

BackendFactory with(Fault fault) {
  return [=](const Plan& plan) { return std::make_unique<FaultyBackend>(plan, fault); };
}

std::string first_failure(Fault fault, const std::string& case_name, Precision precision = Precision::fp32) {
  for (const Case& test_case : cases()) {
    if (test_case.name != case_name) continue;
    const Outcome outcome = check(test_case, precision, with(fault));
    return outcome.passed() ? "passed" : outcome.failures.front();
  }
  return "no such case";
}

TEST(Suite, PassesABackendThatIsRight) {
  EXPECT_TRUE(conforms(check_all(Precision::fp32, with(Fault::none))));
}

TEST(Suite, NamesWhatIsWrong) {
  using ::testing::IsSubstring;
  EXPECT_PRED_FORMAT2(IsSubstring, "batch variance", first_failure(Fault::biased_variance, "stem_even"));
  EXPECT_PRED_FORMAT2(IsSubstring, "batch variance", first_failure(Fault::careless_variance, "large_mean"));
  // These are too large to pass for the rounding of any precision.
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    const auto failure = [&](Fault fault) { return first_failure(fault, "residuals", precision); };
    EXPECT_PRED_FORMAT2(IsSubstring, ": input:", failure(Fault::ignores_flip));
    EXPECT_PRED_FORMAT2(IsSubstring, "second step", failure(Fault::stale_weights));
    EXPECT_PRED_FORMAT2(IsSubstring, "input gradient", failure(Fault::overwrites_shared_gradient));
    EXPECT_PRED_FORMAT2(IsSubstring, "bias gradient", failure(Fault::ignores_accumulation));
    EXPECT_PRED_FORMAT2(IsSubstring, "weight updated", failure(Fault::forgets_decay));
    EXPECT_PRED_FORMAT2(IsSubstring, "loss", failure(Fault::keeps_score));
  }
}

TEST(Suite, LeavesOutOnlyTheChannelCountsThatABackendRefuses) {
  EXPECT_EQ(cases(8).size() + 3, cases().size());
}

}  // namespace
}  // namespace trainer::conformance
