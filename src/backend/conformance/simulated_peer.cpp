#include "backend/conformance/simulated_peer.hpp"

#include <algorithm>
#include <utility>

#include "backend/walker.hpp"

namespace trainer::conformance {
namespace {

using reference::Values;

bool is_conv(const Layer& layer) { return std::holds_alternative<ConvLayer>(layer); }

Values widened(const std::vector<float>& values) { return {values.begin(), values.end()}; }

}  // namespace

void SimulatedPeer::sum(double* values, std::size_t count) {
  Values sums(count);
  compute_->copy(sums.data(), values, count * sizeof(double));
  const std::size_t sum_index = own_sums_.size();
  own_sums_.push_back(sums);
  if (sum_index >= peer_sums_.size() || peer_sums_[sum_index].size() != count) return;
  for (std::size_t i = 0; i < count; ++i) sums[i] += peer_sums_[sum_index][i];
  compute_->copy(values, sums.data(), count * sizeof(double));
}

RecordedWalk SimulatedPeer::record_sums(const Network& network, const Batch& own, const Batch& other) {
  RecordedWalk recorded;
  // Each convolution has two sums, and each round makes two more sums right.
  for (auto rounds = std::count_if(network.layers.begin(), network.layers.end(), is_conv); rounds-- > 0;) {
    walk(network, own, nullptr);
    walk(network, other, rounds == 0 ? &recorded : nullptr);
  }
  return recorded;
}

Values SimulatedPeer::take_sum_lengths() {
  Values lengths;
  for (const Values& sums : std::exchange(own_sums_, {})) lengths.push_back(sums.size());
  return lengths;
}

void SimulatedPeer::walk(const Network& network, const Batch& batch, RecordedWalk* recorded) {
  const auto keep_output = [&](int layer) {
    if (recorded == nullptr) return;
    recorded->activations[layer] =
        widened(compute_->read_activation(output_of(network.layers[layer]), Mode::training));
  };
  const auto keep_next_gradient = [&](int layer) {
    const Layer& next = network.layers[layer - 1];
    if (recorded == nullptr || !is_conv(next)) return;
    recorded->gradients[layer - 1] = widened(compute_->read_activation_gradient(output_of(next)));
  };
  walk_forward(network, *compute_, batch, {}, keep_output);
  walk_backward(network, *compute_, {}, keep_next_gradient);
  peer_sums_ = std::exchange(own_sums_, {});
}

}  // namespace trainer::conformance
