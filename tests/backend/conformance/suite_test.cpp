// The suite must pass a back end that is right, and name the operation of one that is slightly wrong.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <utility>

#include "backend/conformance/expect.hpp"
#include "backend/conformance/reference.hpp"
#include "support/random.hpp"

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
  ignores_nesterov,
  decays_vectors,
  lars_ignores_gradient_scale,
  ignores_smoothing,
  smooths_evaluation,
  local_statistics,
  local_backward,
  group_scale_gradient,
  sums_in_evaluation,
  updates_all_at_first,
  stale_after_rescale,
  keeps_marks,
  ignores_mix,
  ignores_erasing,
  ignores_other_label,
  ignores_clipping,
  uncorrected_adamw,
  adamw_for_muon,
  ignores_head_rate,
  stale_after_swap,
  frozen_batch_statistics,
};

/// Runs the reference as a back end, with one fault.
class FaultyBackend final : public Backend, Compute, Parameters, Profiler {
 public:
  FaultyBackend(const Plan& plan, Fault fault) : plan_(plan), fault_(fault) {
    for (std::vector<float>& buffer : buffers_) buffer.resize(plan.network.flat_size());
  }

  Compute& compute() override { return *this; }
  Parameters& parameters() override { return *this; }
  Profiler& profiler() override { return *this; }

  void forward(const InputLayer& layer, const Batch& batch, Pass /*pass*/) override {
    samples_.assign(batch.samples, batch.samples + batch.size);
    for (Sample& sample : samples_) {
      if (fault_ == Fault::ignores_flip) sample.flip = false;
      if (fault_ == Fault::ignores_erasing) sample.erased = {};
      if (fault_ == Fault::ignores_other_label) sample.target.other_share = 0;
    }
    const Mix mix = fault_ == Fault::ignores_mix ? Mix{} : batch.mix;
    activations_[0] = reference::input(
        {batch.pixels, samples_.data(), batch.size, PixelMemory::pageable, mix, batch.preprocessing},
        layer.output.shape.width);
  }

  void forward(const ConvLayer& layer, Pass pass) override {
    if (!layer.output.is_trained && fault_ != Fault::frozen_batch_statistics) pass.mode = Mode::evaluation;
    const Values residual = layer.residual ? activations_[layer.residual->index] : Values{};
    const Values& weights = fault_ == Fault::stale_weights ? written_weights_ : weights_;
    auto& saved = saved_[layer.output.index];
    saved = reference::forward(layer, weights, activations_[layer.input.index], residual, pass.mode);
    if (plan_.norm_group != nullptr && (pass.mode == Mode::training || fault_ == Fault::sums_in_evaluation)) {
      const reference::NormSums others = exchange(saved.own);
      if (fault_ != Fault::local_statistics) {
        saved =
            reference::forward(layer, weights, activations_[layer.input.index], residual, pass.mode, others);
      }
    }
    activations_[layer.output.index] = saved.output;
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
    activations_[layer.output.index] = reference::forward(layer, activations_[layer.input.index]);
  }

  void forward(const HeadLayer& layer, Pass pass) override {
    activations_[layer.output.index] = reference::forward(layer, weights_, activations_[layer.input.index]);
    reference::add_to_score(activations_[layer.output.index], targets(), smoothing(pass), score_);
  }

  void forward(const HeadLayer& layer, const Batch& /*batch*/, Pass pass) override { forward(layer, pass); }

  std::vector<float> read_features(const HeadLayer& layer, Mode /*mode*/) override {
    const Values features = reference::average_pool(layer.input.shape, activations_[layer.input.index]);
    return {features.begin(), features.end()};
  }

  void forward(const AveragePoolLayer& layer, Pass /*pass*/) override {
    activations_[layer.output.index] = reference::forward(layer, activations_[layer.input.index]);
  }

  void backward(const AveragePoolLayer& layer, Pass /*pass*/) override {
    Values gradient = reference::backward(layer, activation_gradients_[layer.output.index]);
    for (std::size_t i = 0; layer.shares_input && i < gradient.size(); ++i)
      gradient[i] += activation_gradients_[layer.input.index][i];
    activation_gradients_[layer.input.index] = gradient;
  }

  void backward(const HeadLayer& layer, Pass pass) override {
    const auto result = reference::backward(layer, weights_, activations_[layer.input.index],
                                            activations_[layer.output.index], targets(), smoothing(pass), 1);
    activation_gradients_[layer.input.index] = result.input;
    store(layer.weight, result.weight, pass);
    store(layer.bias, result.bias, pass);
  }

  void backward(const MaxPoolLayer& layer, Pass /*pass*/) override {
    activation_gradients_[layer.input.index] = reference::backward(layer, activations_[layer.input.index],
                                                                   activation_gradients_[layer.output.index]);
  }

  void backward(const ConvLayer& layer, Pass pass) override {
    const int index = layer.output.index;
    auto result = reference::backward(layer, weights_, activations_[layer.input.index], saved_[index],
                                      activation_gradients_[index]);
    if (plan_.norm_group != nullptr) {
      const reference::NormSums others = exchange(result.own);
      if (fault_ != Fault::local_backward) {
        result = reference::backward(layer, weights_, activations_[layer.input.index], saved_[index],
                                     activation_gradients_[index], others);
      }
      for (std::size_t c = 0; fault_ == Fault::group_scale_gradient && c < layer.scale.size; ++c) {
        result.scale[c] += others.values[layer.scale.size + c];
      }
    }
    if (layer.shares_input && fault_ != Fault::overwrites_shared_gradient) {
      for (std::size_t i = 0; i < result.input.size(); ++i)
        result.input[i] += activation_gradients_[layer.input.index][i];
    }
    activation_gradients_[layer.input.index] = result.input;
    if (layer.residual) activation_gradients_[layer.residual->index] = result.residual;
    store(layer.filter, result.filter, pass);
    store(layer.scale, result.scale, pass);
    store(layer.shift, result.shift, pass);
  }

  void update(Range /*range*/, const UpdateRule& rule) override {
    if (fault_ == Fault::updates_all_at_first && !std::exchange(updated_, true)) apply(rule);
  }
  void finish_update(const UpdateRule& rule) override {
    if (!std::exchange(updated_, false)) apply(rule);
  }

  Score take_score() override { return fault_ == Fault::keeps_score ? score_ : std::exchange(score_, {}); }

  void write(Buffer buffer, const float* values) override {
    std::copy_n(values, plan_.network.flat_size(), data(buffer));
    written_weights_ = weights_ = widened(Buffer::weights);
  }
  void read(Buffer buffer, float* values) override {
    std::copy_n(data(buffer), plan_.network.flat_size(), values);
  }
  float* data(Buffer buffer) override { return values_of(buffer).data(); }
  void rescale(Buffer buffer, float factor) override {
    for (float& value : values_of(buffer)) value *= factor;
    if (fault_ != Fault::stale_after_rescale) weights_ = widened(Buffer::weights);
  }

  void swap_weights_and_average() override {
    values_of(Buffer::weights).swap(values_of(Buffer::moving_average));
    if (fault_ != Fault::stale_after_swap) weights_ = widened(Buffer::weights);
  }

  std::vector<float> read_activation(const Activation& activation, Mode mode) override {
    std::vector<float> values = rounded(activations_[activation.index]);
    const int images = mode == Mode::training ? plan_.training_batch : plan_.evaluation_batch;
    values.resize(images * activation.shape.size(), std::numeric_limits<float>::quiet_NaN());
    return values;
  }
  std::vector<float> read_activation_gradient(const Activation& activation) override {
    return rounded(activation_gradients_[activation.index]);
  }

  void enter(Phase /*phase*/) override {}
  PhaseSeconds take_phase_seconds() override { return {}; }
  void mark() override { marks_.push_back(std::chrono::steady_clock::now()); }
  std::vector<std::chrono::steady_clock::time_point> take_marks() override {
    return fault_ == Fault::keeps_marks ? marks_ : std::exchange(marks_, {});
  }
  DeviceInfo info() const override { return {}; }

 private:
  /// Rounds `values` in place too, since later layers must start from what the suite was shown.
  static std::vector<float> rounded(Values& values) {
    std::vector<float> result(values.begin(), values.end());
    values.assign(result.begin(), result.end());
    return result;
  }

  Batch targets() const { return {nullptr, samples_.data(), static_cast<int>(samples_.size())}; }

  double smoothing(Pass pass) const {
    const bool applies = pass.mode == Mode::training || fault_ == Fault::smooths_evaluation;
    return applies && fault_ != Fault::ignores_smoothing ? plan_.label_smoothing : 0;
  }

  /// Returns the sums of the rest of the group.
  reference::NormSums exchange(const reference::NormSums& own) const {
    reference::NormSums others{own.values, own.count * (plan_.norm_group->size() - 1)};
    plan_.norm_group->sum(others.values.data(), others.values.size());
    for (std::size_t i = 0; i < own.values.size(); ++i) others.values[i] -= own.values[i];
    return others;
  }

  void apply(UpdateRule rule) {
    if (fault_ == Fault::forgets_decay) rule.weight_decay = 0;
    if (fault_ == Fault::ignores_nesterov) rule.nesterov = false;
    if (fault_ == Fault::decays_vectors) rule.decays_vectors = true;
    if (fault_ == Fault::lars_ignores_gradient_scale) rule.lars_trust *= rule.gradient_scale;
    if (fault_ == Fault::ignores_clipping) rule.max_gradient_norm = 0;
    if (fault_ == Fault::uncorrected_adamw) rule.adam_step = 1'000'000;
    if (fault_ == Fault::ignores_head_rate) rule.head_rate_factor = 1;
    Plan plan = plan_;
    if (fault_ == Fault::adamw_for_muon) plan.uses_muon = false;
    reference::State state{{Buffer::weights, weights_}};
    for (const StateEntry& entry : plan_.state) state.emplace(entry.buffer, widened(entry.buffer));
    reference::update(plan, rule, {}, widened(Buffer::gradients), state);
    for (auto& [buffer, values] : state) values_of(buffer) = rounded(values);
    weights_ = state.at(Buffer::weights);
  }

  std::vector<float>& values_of(Buffer buffer) { return buffers_.at(static_cast<std::size_t>(buffer)); }
  Values widened(Buffer buffer) { return {values_of(buffer).begin(), values_of(buffer).end()}; }

  void store(Range range, const Values& values, Pass pass) {
    const bool adds = pass.accumulate && fault_ != Fault::ignores_accumulation;
    float* sums = gradients() + range.offset;
    for (std::size_t i = 0; i < range.size; ++i) sums[i] = values[i] + (adds ? sums[i] : 0);
  }

  Plan plan_;
  Fault fault_;
  std::array<std::vector<float>, buffer_count> buffers_;
  Values weights_, written_weights_;  ///< Copies of the weights, which a fault may leave stale
  bool updated_ = false;
  std::vector<std::chrono::steady_clock::time_point> marks_;
  std::vector<Sample> samples_;
  std::map<int, Values> activations_, activation_gradients_;
  std::map<int, reference::ConvForward> saved_;
  Score score_;
};

BackendFactory backend_with(Fault fault) {
  return [=](const Plan& plan) { return std::make_unique<FaultyBackend>(plan, fault); };
}

std::string first_failure(Fault fault, const std::string& case_name, Precision precision = Precision::fp32) {
  for (const Case& test_case : cases()) {
    if (test_case.name != case_name) continue;
    const Outcome outcome = check(test_case, precision, backend_with(fault));
    return outcome.passed() ? "passed" : outcome.failures.front();
  }
  return "no such case";
}

TEST(Suite, PassesABackendThatIsRight) {
  EXPECT_TRUE(conforms(check_all(Precision::fp32, backend_with(Fault::none))));
}

TEST(Suite, NoticesAMissingPartOfARecipe) {
  using ::testing::IsSubstring;
  EXPECT_PRED_FORMAT2(IsSubstring, ": input:", first_failure(Fault::ignores_mix, "mixing"));
  EXPECT_PRED_FORMAT2(IsSubstring, ": input:", first_failure(Fault::ignores_erasing, "mixing"));
  EXPECT_PRED_FORMAT2(IsSubstring, "bias gradient", first_failure(Fault::ignores_other_label, "mixing"));
  EXPECT_PRED_FORMAT2(IsSubstring, "updated", first_failure(Fault::ignores_clipping, "clipping"));
  EXPECT_PRED_FORMAT2(IsSubstring, "updated", first_failure(Fault::uncorrected_adamw, "adamw"));
  EXPECT_PRED_FORMAT2(IsSubstring, "updated", first_failure(Fault::adamw_for_muon, "muon", Precision::bf16));
  EXPECT_PRED_FORMAT2(IsSubstring, "updated",
                      first_failure(Fault::ignores_nesterov, "muon_with_every_option"));
  EXPECT_PRED_FORMAT2(IsSubstring, "fc.weight updated", first_failure(Fault::ignores_head_rate, "head_rate"));
  EXPECT_PRED_FORMAT2(IsSubstring, "of the moving average",
                      first_failure(Fault::stale_after_swap, "moving_average"));
  EXPECT_PRED_FORMAT2(IsSubstring, "first step", first_failure(Fault::frozen_batch_statistics, "frozen"));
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

TEST(Suite, NamesAnOptionThatIsWrong) {
  struct Finding {
    Fault fault;
    const char* case_name;
    const char* words;
  };
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    for (const auto& [fault, case_name, words] : std::initializer_list<Finding>{
             {Fault::ignores_nesterov, "nesterov", "weight updated"},
             {Fault::ignores_nesterov, "every_sgd_option", "weight updated"},
             {Fault::decays_vectors, "no_vector_decay", "norm.weight updated"},
             {Fault::lars_ignores_gradient_scale, "lars", "weight updated"},
             {Fault::ignores_smoothing, "label_smoothing", "gradient"},
             {Fault::smooths_evaluation, "label_smoothing", "evaluation: loss"},
             {Fault::local_statistics, "group", "output"},
             {Fault::local_backward, "group", "filter gradient"},
             {Fault::group_scale_gradient, "group", "scale gradient"},
             {Fault::sums_in_evaluation, "group", "evaluation: lengths"},
             {Fault::updates_all_at_first, "residuals", "second step"},
             {Fault::stale_after_rescale, "residuals", "averaged weights"},
             {Fault::keeps_marks, "nesterov", "marks"},
         }) {
      EXPECT_PRED_FORMAT2(::testing::IsSubstring, words, first_failure(fault, case_name, precision));
    }
  }
}

TEST(Reference, TwoRanksInAGroupAreOneWithBothBatches) {
  NetworkBuilder builder(2);
  const Network network = builder.head("fc", builder.conv("conv", "norm", builder.input(), {4, 3}), 2);
  const auto& layer = std::get<ConvLayer>(network.layers[1]);
  Random random{1};
  const auto draw = [&](std::size_t count) {
    Values values(count);
    for (double& value : values) value = random.normal();
    return values;
  };
  const auto joined = [](Values first, const Values& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  };
  const Values weights = draw(network.flat_size());
  const std::array x{draw(layer.input.shape.size()), draw(layer.input.shape.size())};
  const std::array dy{draw(layer.output.shape.size()), draw(layer.output.shape.size())};
  const auto forward = [&](const Values& input, const reference::NormSums& others = {}) {
    return reference::forward(layer, weights, input, {}, Mode::training, others);
  };
  const std::array saved{forward(x[0], forward(x[1]).own), forward(x[1], forward(x[0]).own)};
  const auto backward = [&](int rank, const reference::NormSums& others = {}) {
    return reference::backward(layer, weights, x[rank], saved[rank], dy[rank], others);
  };
  const reference::ConvForward whole = forward(joined(x[0], x[1]));

  const auto near = [](const Values& values) {
    return ::testing::Pointwise(::testing::DoubleNear(1e-12), values);
  };
  EXPECT_THAT(joined(saved[0].output, saved[1].output), near(whole.output));
  EXPECT_THAT(saved[0].unbiased_variance, near(whole.unbiased_variance));
  EXPECT_THAT(
      joined(backward(0, backward(1).own).input, backward(1, backward(0).own).input),
      near(reference::backward(layer, weights, joined(x[0], x[1]), whole, joined(dy[0], dy[1])).input));
}

TEST(Suite, LeavesOutOnlyTheChannelCountsThatABackendRefuses) {
  EXPECT_EQ(cases(8).size() + 3, cases().size());
}

}  // namespace
}  // namespace trainer::conformance
