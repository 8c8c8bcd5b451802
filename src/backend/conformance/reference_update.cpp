#include <algorithm>
#include <cmath>
#include <numeric>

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

/// Returns x y^T, given the length of their rows.
Values multiply_rows(const Values& x, const Values& y, std::size_t length) {
  const std::size_t columns = y.size() / length;
  Values result(x.size() / length * columns);
  for (std::size_t i = 0; i < result.size(); ++i) {
    const double* const row = &x[i / columns * length];
    result[i] = std::inner_product(row, row + length, &y[i % columns * length], 0.0);
  }
  return result;
}

Values transposed(const Values& x, std::size_t rows) {
  const std::size_t columns = x.size() / rows;
  Values result(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) result[i % columns * rows + i / columns] = x[i];
  return result;
}

/// This is the iteration as it was published, on the matrix itself.
Values newton_schulz(Values x, std::size_t rows) {
  const std::size_t columns = x.size() / rows;
  if (rows > columns) return transposed(newton_schulz(transposed(x, rows), columns), columns);
  const double size = std::max(norm(x, {0, x.size()}), 1e-7);
  for (double& value : x) value /= size;
  for (int step = 0; step < 3; ++step) {
    const Values gram = multiply_rows(x, x, columns);
    Values polynomial = multiply_rows(gram, gram, rows);
    for (std::size_t i = 0; i < gram.size(); ++i) polynomial[i] = 2.0315 * polynomial[i] - 4.775 * gram[i];
    const Values change = multiply_rows(polynomial, transposed(x, rows), rows);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = 3.4445 * x[i] + change[i];
  }
  return x;
}

void muon_step(const Parameter& parameter, const UpdateRule& rule, const Values& g, State& state) {
  Values &weights = state.at(Buffer::weights), &m = state.at(Buffer::momentum);
  const Range range = parameter.range;
  const double beta = rule.momentum;
  Values momentum;
  for (std::size_t i = range.offset; i < range.end(); ++i) {
    m[i] = beta * m[i] + (1 - beta) * g[i];
    momentum.push_back(rule.nesterov ? beta * m[i] + (1 - beta) * g[i] : m[i]);
  }
  const std::size_t rows = parameter.shape[0];
  const Values direction = newton_schulz(momentum, rows);
  const double scale = 0.2 * std::sqrt(std::max(rows, range.size / rows));
  for (std::size_t i = range.offset; i < range.end(); ++i)
    weights[i] -= rule.rate * (rule.weight_decay * weights[i] + scale * direction[i - range.offset]);
}

void move_towards(const Values& target, double share, Range range, Values& values) {
  for (std::size_t i = range.offset; i < range.end(); ++i) values[i] += share * (target[i] - values[i]);
}

}  // namespace

void update(const Plan& plan, const UpdateRule& rule, const LossScale& loss, const Values& gradients,
            State& state) {
  const Network& network = plan.network;
  std::vector<Parameter> trained;
  for (const Parameter& parameter : network.parameters) {
    if (parameter.range.offset >= network.trained().offset) trained.push_back(parameter);
  }
  const Values g = scaled_gradients(trained, rule, loss.scale == 0 ? 1 : loss.scale, gradients);
  for (const Parameter& parameter : trained) {
    UpdateRule own = rule;
    if (parameter.range.offset >= network.head().weight.offset) own.rate *= rule.head_rate_factor;
    if (is_statistic(parameter.role)) {
      move_towards(g, batch_norm_momentum, parameter.range, state.at(Buffer::weights));
    } else if (plan.uses_muon && parameter.shape.size() == 4) {
      muon_step(parameter, own, g, state);
    } else if (rule.adam_step > 0) {
      adamw(parameter, own, rule.adam_step - loss.skipped_steps, g, state);
    } else {
      sgd(parameter, own, g, state);
    }
    if (rule.average_share > 0)
      move_towards(state.at(Buffer::weights), rule.average_share, parameter.range,
                   state.at(Buffer::moving_average));
  }
}

}  // namespace trainer::conformance::reference
