#include "backend/conformance/checker.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include "backend/walker.hpp"

namespace trainer::conformance {
namespace {

using reference::Values;

constexpr double fp32_roundoff = 0x1p-24;
/// This bounds the error of fp32 sums in any order, including the transforms of a fast convolution.
constexpr double summation_error = 1e-4;
/// This bounds the error of a few fp32 operations on each element.
constexpr double elementwise_error = 2e-6;

double roundoff(Precision precision) {
  // Tensor cores may cut TF32's operands short instead of rounding them.
  constexpr std::array<double, 4> by_precision{2 * fp32_roundoff, 0x1p-10, 0x1p-8, 0x1p-11};
  return by_precision.at(static_cast<std::size_t>(precision));
}

double max_magnitude(const Values& values) {
  double result = 0;
  for (const double value : values) result = std::max(result, std::abs(value));
  return result;
}

double largest_difference(Values x, const Values& y) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] -= y[i];
  return max_magnitude(x);
}

/// Bounds the error of Muon's step, relative to that step. Its transform is rounded at 41 times the size that
/// it has along the momentum's largest singular vectors.
double muon_error(Precision precision) { return summation_error + 41 * roundoff(precision); }

Values slice(const Values& values, Range range) {
  return {values.begin() + range.offset, values.begin() + range.end()};
}

/// Batch norm magnifies errors in the convolution by the ratio of its size to its deviation.
double conditioning(const reference::ConvForward& saved) {
  double worst = 1;
  for (std::size_t c = 0; c < saved.mean.size(); ++c) {
    worst = std::max(worst, std::hypot(1, saved.mean[c] * saved.inverse_deviation[c]));
  }
  return worst;
}

/// Returns the size that a channel's sum would have if its terms had random signs.
double random_sign_sum(const Values& values, int channels) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  return std::sqrt(squares / channels);
}

}  // namespace

void Checker::check_write(Buffer buffer, const std::vector<float>& values) {
  parameters_.write(buffer, values.data());
  compare("buffer as written", read(buffer), {values.begin(), values.end()}, {});
}

void Checker::check_rescale(Buffer buffer, const std::vector<float>& values) {
  std::vector<float> sums = values;
  for (float& sum : sums) sum *= 3;
  compute_.copy(parameters_.data(buffer), sums.data(), sums.size() * sizeof(float));
  parameters_.rescale(buffer, 1.0F / 3);
  compare("buffer as rescaled", read(buffer), {values.begin(), values.end()}, {elementwise_error});
}

void Checker::prepare_peer(const Batch& own, const Batch& other) {
  const Values gradients = read(Buffer::gradients);
  saved_score_ += compute_.take_score();
  other_ = peer_.record_sums(plan_.network, own, other);
  compute_.take_score();
  parameters_.write(Buffer::gradients, std::vector<float>(gradients.begin(), gradients.end()).data());
}

void Checker::check_walk(const Batch& batch, Pass pass, const std::optional<UpdateRule>& early_update) {
  batch_ = batch;
  pass_ = pass;
  weights_ = read(Buffer::weights);
  earlier_gradients_ = read(Buffer::gradients);
  const reference::State state = early_update ? read_state() : reference::State{};
  const LossScale loss = parameters_.loss_scale();

  const Network& network = plan_.network_in(pass.mode);
  for (const Layer& layer : network.layers) std::visit([&](const auto& any) { forward(any); }, layer);
  for (int i = network.head().output.index; pass.mode == Mode::training && i >= network.first_trained_layer;
       --i) {
    std::visit([&](const auto& any) { backward(any); }, network.layers[i]);
    const Range range{network.boundaries[i], network.boundaries[i + 1] - network.boundaries[i]};
    if (early_update && range.size > 0) parameters_.update(range, *early_update);
  }
  compare_sum_lengths();
  if (early_update) {
    parameters_.finish_update(*early_update);
    compare_update(*early_update, state, loss);
  } else {
    compare("weights after a walk", read(Buffer::weights), weights_, {});
  }
}

void Checker::compare_sum_lengths() {
  Values lengths;
  for (const Layer& layer : plan_.network.layers) {
    if (in_group() && std::holds_alternative<ConvLayer>(layer)) {
      // Backward mirrors forward.
      lengths.insert(lengths.begin() + lengths.size() / 2, 2, 2.0 * output_of(layer).shape.channels);
    }
  }
  compare("lengths of the group's sums", peer_.take_sum_lengths(), lengths, {});
}

void Checker::forward(const InputLayer& layer) {
  compute_.forward(layer, batch_, pass_);
  compare_output("input", layer.output, reference::input(batch_, layer.output.shape.width),
                 {relative_tolerance(0), 1});
}

void Checker::forward(const ConvLayer& layer) {
  compute_.forward(layer, pass_);
  const auto compute = [&](RecordedWalk& rank, const reference::NormSums& others) {
    const Values residual = layer.residual ? rank.activations[layer.residual->index] : Values{};
    return reference::forward(layer, weights_, rank.activations[layer.input.index], residual,
                              layer.output.is_trained ? pass_.mode : Mode::evaluation, others);
  };
  reference::ConvForward& saved = saved_[layer.output.index];
  saved = compute(own_, in_group() ? compute(other_, {}).own : reference::NormSums{});
  if (in_group()) {
    reference::ConvForward& other = other_saved_[layer.output.index] = compute(other_, saved.own);
    other.output = other_.activations[layer.output.index];
  }
  compare_output(layer.name + " output", layer.output, saved.output,
                 {relative_tolerance(conditioning(saved)), max_magnitude(saved.normalized)});
  saved.output = own_.activations[layer.output.index];
}

void Checker::forward(const MaxPoolLayer& layer) {
  compute_.forward(layer, pass_);
  compare_output("max pool output", layer.output,
                 reference::forward(layer, own_.activations[layer.input.index]), {});
}

void Checker::forward(const AveragePoolLayer& layer) {
  compute_.forward(layer, pass_);
  compare_output("average pool output", layer.output,
                 reference::forward(layer, own_.activations[layer.input.index]), {relative_tolerance(0)});
}

void Checker::forward(const HeadLayer& layer) {
  compute_.forward(layer, pass_);
  const Values& input = own_.activations[layer.input.index];
  compare_output("logits", layer.output, reference::forward(layer, weights_, input),
                 {relative_tolerance(), 1});
  reference::add_to_score(own_.activations[layer.output.index], batch_, label_smoothing(), expected_score_);

  const std::vector<float> features = compute_.read_features(layer, pass_.mode);
  const Values pooled = reference::average_pool(layer.input.shape, input);
  compare("features", {features.begin(), features.begin() + std::min(features.size(), pooled.size())}, pooled,
          {relative_tolerance(0)});
  if (!plan_.network.has_frozen_backbone()) return;
  Batch without_pixels{nullptr, batch_.samples, batch_.size};
  without_pixels.features = features.data();
  compute_.forward(layer, without_pixels, pass_);
  compare_output("logits from the features", layer.output, Values(own_.activations[layer.output.index]), {});
  reference::add_to_score(own_.activations[layer.output.index], batch_, label_smoothing(), expected_score_);
}

void Checker::backward(const ConvLayer& layer) {
  compute_.backward(layer, pass_);
  const reference::ConvForward& saved = saved_[layer.output.index];
  const auto compute = [&](RecordedWalk& rank, const reference::ConvForward& kept,
                           const reference::NormSums& others) {
    return reference::backward(layer, weights_, rank.activations[layer.input.index], kept,
                               rank.gradients[layer.output.index], others);
  };
  reference::ConvBackward expected =
      compute(own_, saved,
              in_group() ? compute(other_, other_saved_[layer.output.index], {}).own : reference::NormSums{});
  const double magnification = conditioning(saved);
  const double relative = relative_tolerance(magnification);
  const double sum = random_sign_sum(expected.residual, layer.output.shape.channels);
  const double deviation = std::sqrt(max_magnitude(saved.unbiased_variance));
  // The mean's rounding error is multiplied by the input's mean here, so it is magnified twice.
  const double mean_rounding = 4 * fp32_roundoff * magnification * magnification;

  compare_parameter_gradient(layer.name + " batch mean", layer.mean, saved.mean,
                             {relative_tolerance(), deviation});
  compare_parameter_gradient(layer.name + " batch variance", layer.variance, saved.unbiased_variance,
                             {relative});
  compare_parameter_gradient(layer.name + " shift gradient", layer.shift, expected.shift,
                             {relative_tolerance(), sum});
  compare_parameter_gradient(layer.name + " scale gradient", layer.scale, expected.scale, {relative, sum});
  compare_parameter_gradient(layer.name + " filter gradient", layer.filter, expected.filter,
                             {relative + mean_rounding});
  if (layer.residual && layer.residual->is_trained) {
    compare_gradient(layer.name + " residual gradient", *layer.residual, expected.residual,
                     {relative_tolerance(0)});
  }
  compare_input_gradient(layer.name, layer, expected.input, relative);
}

template <typename LayerType>
void Checker::compare_input_gradient(const std::string& name, const LayerType& layer, Values own,
                                     double relative) {
  if (!layer.input.is_trained) return;
  if (layer.shares_input) {
    const Values& earlier = own_.gradients[layer.input.index];
    for (std::size_t i = 0; i < earlier.size(); ++i) own[i] += earlier[i];
  }
  compare_gradient(name + " input gradient", layer.input, own, {relative});
}

void Checker::backward(const AveragePoolLayer& layer) {
  compute_.backward(layer, pass_);
  compare_input_gradient("average pool", layer,
                         reference::backward(layer, own_.gradients[layer.output.index]),
                         relative_tolerance(0));
}

void Checker::backward(const MaxPoolLayer& layer) {
  compute_.backward(layer, pass_);
  const Values expected =
      reference::backward(layer, own_.activations[layer.input.index], own_.gradients[layer.output.index]);
  compare_gradient("max pool input gradient", layer.input, expected, {relative_tolerance(0)});
}

void Checker::backward(const HeadLayer& layer) {
  compute_.backward(layer, pass_);
  const reference::HeadBackward expected =
      reference::backward(layer, weights_, own_.activations[layer.input.index],
                          own_.activations[layer.output.index], batch_, label_smoothing(), loss_scale());
  // The softmax's error is fp32's rounding of 1, however near it is to the target.
  const double unit = loss_scale() / batch_.size;
  const double slack = unit * 8 * fp32_roundoff / relative_tolerance();
  compare_parameter_gradient("bias gradient", layer.bias, expected.bias, {relative_tolerance(), unit});
  compare_parameter_gradient("classifier gradient", layer.weight, expected.weight,
                             {relative_tolerance(), unit});
  if (plan_.network.has_frozen_backbone()) return;
  compare_gradient("head input gradient", layer.input, expected.input, {relative_tolerance(), slack});
}

void Checker::check_score() {
  Score actual = std::exchange(saved_score_, {});
  actual += compute_.take_score();
  compare("loss", {actual.loss}, {expected_score_.loss}, {1e-5, expected_score_.images});
  compare("top-1, top-5 and images", {actual.top1, actual.top5, actual.images},
          {expected_score_.top1, expected_score_.top5, expected_score_.images}, {});
  expected_score_ = {};
}

void Checker::check_update(const UpdateRule& rule) {
  const Network& network = plan_.network;
  reference::State state = read_state();
  const LossScale loss = parameters_.loss_scale();

  const std::size_t first = network.trained().offset;
  const std::size_t middle =
      std::max(first, network.boundaries[std::max<std::size_t>(2, network.layers.size() / 2)]);
  parameters_.update({middle, network.flat_size() - middle}, rule);
  if (middle > first) parameters_.update({first, middle - first}, rule);
  parameters_.finish_update(rule);
  compare_update(rule, std::move(state), loss);
}

void Checker::compare_update(const UpdateRule& rule, reference::State state, const LossScale& loss) {
  const Network& network = plan_.network;
  const Values weights_before = state.at(Buffer::weights);
  reference::update(plan_, rule, loss, read(Buffer::gradients), state);
  for (const StateEntry& entry : plan_.state) {
    Values actual = read(entry.buffer);
    for (const Parameter& parameter : network.parameters) {
      const Values expected = slice(state.at(entry.buffer), parameter.range);
      Tolerance tolerance{elementwise_error, 1};
      if (plan_.uses_muon && parameter.role == Role::filter && entry.has_statistics) {
        const double step = largest_difference(slice(weights_before, parameter.range),
                                               slice(state.at(Buffer::weights), parameter.range));
        tolerance.relative += muon_error(plan_.precision) * step / std::max(max_magnitude(expected), 1.0);
      }
      compare(entry.prefix + parameter.name + " updated", slice(actual, parameter.range), expected,
              tolerance);
      std::fill_n(actual.begin() + parameter.range.offset, parameter.range.size, 0);
    }
    compare(entry.prefix + std::string("gaps between parameters"), actual, Values(actual.size()), {});
  }
}

void Checker::check_skipped_update(const Batch& batch, const UpdateRule& rule) {
  const reference::State state = read_state();
  const LossScale before = parameters_.loss_scale();
  constexpr float overflowing = 0x1p60F;
  parameters_.set_loss_scale({overflowing, 5, 2});
  walk_forward(plan_.network, compute_, batch, {});
  walk_backward(plan_.network, compute_, {});
  parameters_.update(plan_.network.trained(), rule);
  parameters_.finish_update(rule);
  compute_.take_score();
  peer_.take_sum_lengths();

  const LossScale after = parameters_.loss_scale();
  for (const StateEntry& entry : plan_.state)
    compare(entry.prefix + std::string("weights"), read(entry.buffer), state.at(entry.buffer), {});
  compare("loss scale, good steps and skipped steps",
          {after.scale / overflowing, 1.0 * after.good_steps, 1.0 * after.skipped_steps}, {0.5, 0, 3}, {});
  parameters_.set_loss_scale(before);
}

void Checker::check_swap() {
  const reference::State before = read_state();
  parameters_.swap_weights_and_average();
  compare("swapped weights", read(Buffer::weights), before.at(Buffer::moving_average), {});
  compare("swapped average", read(Buffer::moving_average), before.at(Buffer::weights), {});
}

void Checker::check_marks() {
  using Clock = std::chrono::steady_clock;
  // A device's clock has its own resolution, and drifts from the host's.
  constexpr std::chrono::milliseconds slack{1};
  std::vector<Clock::time_point> times{Clock::now() - slack};
  profiler_.mark();
  parameters_.rescale(Buffer::weights, 1);
  profiler_.mark();
  profiler_.mark();
  for (const Clock::time_point time : profiler_.take_marks()) times.push_back(time);
  times.push_back(Clock::now() + slack);
  const bool in_order = std::is_sorted(times.begin(), times.end());
  compare("marks taken, whether in order on the host's clock, and marks left",
          {times.size() - 2.0, in_order ? 1.0 : 0.0, 1.0 * profiler_.take_marks().size()}, {3, 1, 0}, {});
}

Values Checker::read(Buffer buffer) {
  std::vector<float> values(plan_.network.flat_size());
  parameters_.read(buffer, values.data());
  return {values.begin(), values.end()};
}

reference::State Checker::read_state() {
  reference::State state;
  for (const StateEntry& entry : plan_.state) state[entry.buffer] = read(entry.buffer);
  return state;
}

double Checker::loss_scale() {
  const float scale = parameters_.loss_scale().scale;
  return scale == 0 ? 1 : scale;
}

double Checker::relative_tolerance(double conditioning) const {
  return summation_error + 3 * roundoff(plan_.precision) * (1 + conditioning);
}

void Checker::compare(const std::string& what, const Values& actual, const Values& expected,
                      Tolerance tolerance) {
  ++outcome_.comparisons;
  const double allowed = tolerance.relative * std::max(max_magnitude(expected), tolerance.magnitude);
  std::size_t wrong = 0;
  std::size_t first = 0;
  for (std::size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    const double share = std::abs(actual[i] - expected[i]) / allowed;
    outcome_.worst = std::max(outcome_.worst, std::isnan(share) ? HUGE_VAL : share);
    if (!(share <= 1) && wrong++ == 0) first = i;
  }
  if (wrong == 0 && actual.size() == expected.size()) return;

  std::ostringstream line;
  line << stage_ << ": " << what << ": ";
  if (actual.size() != expected.size()) {
    line << actual.size() << " elements instead of " << expected.size();
  } else {
    line << wrong << " of " << expected.size() << " wrong; element " << first << " is " << actual[first]
         << " instead of " << expected[first] << " +- " << allowed;
  }
  outcome_.failures.push_back(line.str());
}

void Checker::compare_output(const std::string& what, const Activation& output, const Values& expected,
                             Tolerance tolerance) {
  const std::vector<float> planned = compute_.read_activation(output, pass_.mode);
  Values& actual = own_.activations[output.index] = {planned.begin(), planned.end()};
  const int images = plan_.batch_in(pass_.mode);
  if (actual.size() == images * output.shape.size()) actual.resize(expected.size());
  compare(what, actual, expected, tolerance);
  actual.resize(expected.size());
}

void Checker::compare_gradient(const std::string& what, const Activation& activation, Values expected,
                               Tolerance tolerance) {
  const std::vector<float> values = compute_.read_activation_gradient(activation);
  Values& actual = own_.gradients[activation.index] = {values.begin(), values.end()};
  // Where a ReLU will stop the gradient, a back end may have stopped it already.
  const auto* writer = std::get_if<ConvLayer>(&plan_.network.layers[activation.index]);
  if (writer != nullptr && writer->relu && actual.size() == expected.size()) {
    tolerance.magnitude = std::max(tolerance.magnitude, max_magnitude(expected));
    const Values& output = own_.activations[activation.index];
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (output[i] == 0 && actual[i] == 0) expected[i] = 0;
    }
  }
  compare(what, actual, expected, tolerance);
  actual.resize(expected.size());
}

void Checker::compare_parameter_gradient(const std::string& what, Range range, Values expected,
                                         Tolerance tolerance) {
  tolerance.magnitude = std::max(tolerance.magnitude, max_magnitude(expected));
  for (std::size_t i = 0; pass_.accumulate && i < range.size; ++i) {
    expected[i] += earlier_gradients_[range.offset + i];
  }
  compare(what, slice(read(Buffer::gradients), range), expected, tolerance);
}

}  // namespace trainer::conformance
