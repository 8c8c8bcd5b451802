#include "backend/conformance/conformance.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/conformance/checker.hpp"
#include "backend/conformance/random_batch.hpp"
#include "support/random.hpp"

namespace trainer::conformance {
namespace {

/// Unlike a network's initial weights, these have no ones or zeros that could hide a mistake.
std::vector<float> random_weights(const Network& network, std::uint64_t seed) {
  Random random{seed};
  std::vector<float> weights(network.flat_size());
  for (const Parameter& parameter : network.parameters) {
    const double fan_in = static_cast<double>(parameter.range.size) / parameter.shape[0];
    for (std::size_t i = parameter.range.offset; i < parameter.range.end(); ++i) {
      if (parameter.role == Role::filter || parameter.role == Role::classifier) {
        weights[i] = random.uniform(-2, 2) / std::sqrt(fan_in);
      } else if (parameter.role == Role::scale) {
        weights[i] = random.uniform(0.7, 1.4) * (i % 5 == 4 ? -1 : 1);
      } else {
        weights[i] = random.uniform(-0.4, 0.4) + (parameter.role == Role::running_variance ? 1 : 0);
      }
    }
  }
  return weights;
}

std::vector<float> weights_for(const Case& test_case, Precision precision, std::uint64_t seed) {
  const Network& network = test_case.plan.network;
  std::vector<float> weights = random_weights(network, seed);
  if (test_case.weights == WeightPattern::large_mean) {
    const Range shift = std::get<ConvLayer>(network.layers[1]).shift;
    std::fill_n(&weights[shift.offset], shift.size, precision == Precision::fp32 ? 300.0F : 3.0F);
  } else if (test_case.weights == WeightPattern::tied_logits) {
    const HeadLayer& head = network.head();
    std::fill_n(&weights[head.weight.offset], head.weight.size, 0.0F);
    for (std::size_t k = 0; k < head.bias.size; ++k) weights[head.bias.offset + k] = k % 3;
  } else if (test_case.weights == WeightPattern::zero_scales) {
    for (const Layer& layer : network.layers) {
      const auto* conv = std::get_if<ConvLayer>(&layer);
      if (conv != nullptr && conv->residual)
        std::fill_n(&weights[conv->scale.offset], conv->scale.size, 0.0F);
    }
  } else if (test_case.weights == WeightPattern::zero_classifier) {
    std::fill_n(&weights[network.head().weight.offset], network.head().weight.size, 0.0F);
  }
  return weights;
}

/// The momentum is so large that a copy of the weights which missed an update is wrong in any precision.
std::vector<float> random_momentum(const Network& network) {
  std::vector<float> momentum = random_weights(network, 99);
  for (const Parameter& parameter : network.parameters) {
    if (is_statistic(parameter.role)) std::fill_n(&momentum[parameter.range.offset], parameter.range.size, 0);
  }
  return momentum;
}

void write_random_state(const Plan& plan, Checker& checker) {
  for (const StateEntry& entry : plan.state) {
    if (entry.buffer == Buffer::weights) continue;
    std::vector<float> values =
        entry.has_statistics ? random_weights(plan.network, 98) : random_momentum(plan.network);
    if (entry.buffer == Buffer::second_moment) {
      for (float& value : values) value = value == 0 ? 0 : 0.1F + value * value;
    }
    checker.check_write(entry.buffer, values);
  }
}

}  // namespace

Outcome check(const Case& test_case, Precision precision, const BackendFactory& make_backend) {
  Plan plan = test_case.plan;
  plan.precision = precision;
  const Network& network = plan.network;
  SimulatedPeer peer;
  if (test_case.has_norm_group) plan.norm_group = &peer;
  const std::unique_ptr<Backend> backend = make_backend(plan);
  peer.attach(backend->compute());
  Checker checker(plan, *backend, peer);
  const UpdateRule& rule = test_case.rule;

  std::uint64_t batches = 0;
  const auto begin = [&](const char* stage) { checker.begin_stage(test_case.name + ", " + stage); };
  const auto walk = [&](int size, Pass pass, const std::optional<UpdateRule>& early_update = {}) {
    RandomBatch batch(plan.network_in(pass.mode), size, batches++);
    if (test_case.erases_and_mixes && pass.mode == Mode::training)
      batch.erase_and_mix(network.image().width, batches);
    if (test_case.has_norm_group && pass.mode == Mode::training) {
      checker.prepare_peer(batch.view(), RandomBatch(network, size, batches++).view());
    }
    checker.check_walk(batch.view(), pass, early_update);
  };
  const auto evaluate = [&](const char* stage, int size) {
    if (plan.evaluation_batch == 0) return;
    begin(stage);
    walk(size, {Mode::evaluation});
    checker.check_score();
  };

  begin("start");
  checker.check_write(Buffer::weights, weights_for(test_case, precision, 1));
  if (plan.training_batch > 0) write_random_state(plan, checker);
  const bool scales_loss = backend->parameters().loss_scale().scale != 0;
  if (scales_loss) backend->parameters().set_loss_scale({256, 0, 2});

  evaluate("evaluation", plan.evaluation_batch);
  if (plan.training_batch > 0) {
    begin("first step");
    walk(plan.training_batch, {});
    if (plan.accumulates) walk(plan.training_batch, {Mode::training, true});
    checker.check_update(rule);
    checker.check_score();
    if (scales_loss) {
      begin("overflowing step");
      checker.check_skipped_update(RandomBatch(network, plan.training_batch, batches++).view(), rule);
    }
    begin("second step");
    walk(plan.training_batch, {}, rule);
    checker.check_score();
  }
  evaluate("partial evaluation", (plan.evaluation_batch + 1) / 2);

  if (rule.average_share > 0) {
    begin("moving average");
    checker.check_swap();
    evaluate("evaluation of the moving average", plan.evaluation_batch);
    checker.check_swap();
    walk(plan.training_batch, {}, rule);
    checker.check_score();
  }

  std::vector<float> other = weights_for(test_case, precision, 2);
  if (test_case.weights == WeightPattern::tied_logits) {
    other[network.head().bias.offset + 2] = std::numeric_limits<float>::quiet_NaN();
  }
  begin("new weights");
  checker.check_write(Buffer::weights, other);
  evaluate("evaluation of new weights", std::max(1, plan.evaluation_batch - 1));

  if (test_case.averages_buffers) {
    begin("averaged weights");
    checker.check_rescale(Buffer::weights, weights_for(test_case, precision, 3));
    checker.check_rescale(Buffer::momentum, random_momentum(network));
    walk(plan.training_batch, {});
    checker.check_score();
    evaluate("evaluation of averaged weights", 1);
  }
  begin("timeline");
  checker.check_marks();
  return checker.outcome();
}

Outcome check_all(Precision precision, const BackendFactory& make_backend, int channel_multiple) {
  Outcome total;
  for (const Case& test_case : cases(channel_multiple)) {
    const Outcome outcome = check(test_case, precision, make_backend);
    total.comparisons += outcome.comparisons;
    total.worst = std::max(total.worst, outcome.worst);
    total.failures.insert(total.failures.end(), outcome.failures.begin(), outcome.failures.end());
  }
  return total;
}

}  // namespace trainer::conformance
