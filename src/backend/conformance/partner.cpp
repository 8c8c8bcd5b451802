#include "backend/conformance/partner.hpp"

#include <algorithm>
#include <utility>

#include "backend/walker.hpp"

namespace trainer::conformance {
namespace {

using reference::Values;

bool is_conv(const Layer& layer) { return std::holds_alternative<ConvLayer>(layer); }

Values widened(const std::vector<float>& values) { return {values.begin(), values.end()}; }

}  // namespace

void Partner::sum(double* values, std::size_t count) {
  Values sums(count);
  backend_->copy(sums.data(), values, count * sizeof(double));
  const std::size_t turn = offered_.size();
  offered_.push_back(sums);
  if (turn >= answers_.size() || answers_[turn].size() != count) return;
  for (std::size_t i = 0; i < count; ++i) sums[i] += answers_[turn][i];
  backend_->copy(values, sums.data(), count * sizeof(double));
}

Trace Partner::rehearse(const Network& network, const Batch& own, const Batch& other) {
  Trace trace;
  // Each convolution has two sums, and each round settles two.
  for (auto rounds = std::count_if(network.layers.begin(), network.layers.end(), is_conv); rounds-- > 0;) {
    walk(network, own, nullptr);
    walk(network, other, rounds == 0 ? &trace : nullptr);
  }
  return trace;
}

Values Partner::take_lengths() {
  Values lengths;
  for (const Values& sums : std::exchange(offered_, {})) lengths.push_back(sums.size());
  return lengths;
}

void Partner::walk(const Network& network, const Batch& batch, Trace* trace) {
  const auto keep_output = [&](int layer) {
    if (trace == nullptr) return;
    trace->activations[layer] =
        widened(backend_->read_activation(output_of(network.layers[layer]), Mode::training));
  };
  const auto keep_next_gradient = [&](int layer) {
    const Layer& next = network.layers[layer - 1];
    if (trace == nullptr || !is_conv(next)) return;
    trace->gradients[layer - 1] = widened(backend_->read_activation_gradient(output_of(next)));
  };
  walk_forward(network, *backend_, batch, {}, keep_output);
  walk_backward(network, *backend_, {}, keep_next_gradient);
  answers_ = std::exchange(offered_, {});
}

}  // namespace trainer::conformance
