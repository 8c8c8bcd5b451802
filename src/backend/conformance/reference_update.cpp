#include <algorithm>
#include <cmath>

#include "backend/conformance/reference.hpp"

namespace trainer::conformance::reference {
namespace {

double norm(const Values& values, Range range) {
  double squares = 0;
  for (std::size_t i = range.offset; i < range.end(); ++i) squares += values[i] * values[i];
  return std::sqrt(squares);
}

/// This is the LARS paper's local rate, written out again so that trust_ratio() is checked too.
double local_rate(const UpdateRule& rule, double weight_norm, double gradient_norm) {
  const bool defined = weight_norm > 0 && gradient_norm > 0;
  return defined ? rule.lars_trust / (gradient_norm / weight_norm + rule.weight_decay) : 1;
}

/// Returns UpdateRule's g for the whole buffer.
Values scaled_gradients(const std::vector<Parameter>& trained, const UpdateRule& rule, double loss_scale,
                        Values gradients) {
  for (double& gradient : gradients) gradient *= rule.gradient_scale;
  double total = 0;
  for (const Parameter& parameter : trained) {
    if (!is_statistic(parameter.role))
      total = std::hypot(total, norm(gradients, parameter.range) / loss_scale);
  }
  const double clipping =
      rule.max_gradient_norm > 0 ? std::min(1.0, rule.max_gradient_norm / (total + 1e-6)) : 1;
  for (const Parameter& parameter : trained) {
    if (is_statistic(parameter.role)) continue;
    for (std::size_t i = parameter.range.offset; i < parameter.range.end(); ++i)
      gradients[i] *= clipping / loss_scale;
  }
  return gradients;
}

double decay_of(const Parameter& parameter, const UpdateRule& rule) {
  return parameter.shape.size() > 1 || rule.decays_vectors ? rule.weight_decay : 0;
}

void sgd(const Parameter& parameter, const UpdateRule& rule, const Values& g, State& state) {
  Values &weights = state.at(Buffer::weights), &momentum = state.at(Buffer::momentum);
  const Range range = parameter.range;
  const bool lars = rule.lars_trust > 0;
  double factor = lars ? rule.rate : 1;
  if (lars && parameter.shape.size() > 1) factor *= local_rate(rule, norm(weights, range), norm(g, range));
  for (std::size_t i = range.offset; i < range.end(); ++i) {
    const double direction = factor * (g[i] + decay_of(parameter, rule) * weights[i]);
    momentum[i] = rule.momentum * momentum[i] + direction;
    weights[i] -=
        (lars ? 1 : rule.rate) * (rule.nesterov ? direction + rule.momentum * momentum[i] : momentum[i]);
  }
}

void adamw(const Parameter& parameter, const UpdateRule& rule, double step, const Values& g, State& state) {
  Values &weights = state.at(Buffer::weights), &m = state.at(Buffer::momentum),
         &v = state.at(Buffer::second_moment);
  const double beta1 = rule.momentum, beta2 = 0.999;
  for (std::size_t i = parameter.range.offset; i < parameter.range.end(); ++i) {
    m[i] = beta1 * m[i] + (1 - beta1) * g[i];
    v[i] = beta2 * v[i] + (1 - beta2) * g[i] * g[i];
    weights[i] *= 1 - rule.rate * decay_of(parameter, rule);
    weights[i] -= rule.rate * m[i] / (1 - std::pow(beta1, step)) /
                  (std::sqrt(v[i] / (1 - std::pow(beta2, step))) + 1e-8);
  }
}

void move_towards(const Values& target, double share, Range range, Values& values) {
  for (std::size_t i = range.offset; i < range.end(); ++i) values[i] += share * (target[i] - values[i]);
}

}  // namespace

void update(const Network& network, const UpdateRule& rule, const LossScale& loss, const Values& gradients,
            State& state) {
  std::vector<Parameter> trained;
  for (const Parameter& parameter : network.parameters) {
    if (parameter.range.offset >= network.trained().offset) trained.push_back(parameter);
  }
  const Values g = scaled_gradients(trained, rule, loss.scale == 0 ? 1 : loss.scale, gradients);
  for (const Parameter& parameter : trained) {
    if (is_statistic(parameter.role)) {
      move_towards(g, batch_norm_momentum, parameter.range, state.at(Buffer::weights));
    } else if (rule.adam_step > 0) {
      adamw(parameter, rule, rule.adam_step - loss.skipped_steps, g, state);
    } else {
      sgd(parameter, rule, g, state);
    }
    if (rule.average_share > 0)
      move_towards(state.at(Buffer::weights), rule.average_share, parameter.range,
                   state.at(Buffer::moving_average));
  }
}

}  // namespace trainer::conformance::reference
