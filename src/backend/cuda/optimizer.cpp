#include "backend/cuda/optimizer.hpp"

#include <algorithm>
#include <stdexcept>

namespace trainer::cuda {
namespace {

using kernels::Piece;

/// PyTorch's.
constexpr float first_loss_scale = 65536;

Piece::Kind kind_of(Role role) {
  if (is_statistic(role)) return Piece::Kind::statistic;
  return is_matrix(role) ? Piece::Kind::matrix : Piece::Kind::vector;
}

/// In order, and with nothing between them.
std::vector<Piece> cut_into_pieces(const Network& network) {
  const auto narrow = [](std::size_t value) { return static_cast<unsigned>(value); };
  std::vector<Piece> pieces;
  for (std::size_t i = 0; i < network.parameters.size(); ++i) {
    const Parameter& parameter = network.parameters[i];
    const bool is_last = i + 1 == network.parameters.size();
    const std::size_t end = is_last ? network.flat_size() : network.parameters[i + 1].range.offset;
    const std::size_t count =
        (end - parameter.range.offset + Piece::most_elements - 1) / Piece::most_elements;
    const kernels::PieceRange all{narrow(pieces.size()), narrow(pieces.size() + count)};
    for (std::size_t first = parameter.range.offset; first < end; first += Piece::most_elements) {
      pieces.push_back(
          {narrow(first), narrow(std::min(first + Piece::most_elements, end)), kind_of(parameter.role), all});
    }
  }
  return pieces;
}

/// How many pieces come before `offset`.
unsigned pieces_before(const std::vector<Piece>& pieces, std::size_t offset) {
  const auto next = std::partition_point(pieces.begin(), pieces.end(),
                                         [=](const Piece& piece) { return piece.end <= offset; });
  if (next != pieces.end() && pieces[next->parameter.first].first != offset) {
    throw std::logic_error("an update's range splits a parameter");
  }
  return static_cast<unsigned>(next - pieces.begin());
}

}  // namespace

Optimizer::Optimizer(const Device& device, const Plan& plan)
    : device_(device),
      size_(plan.network.flat_size()),
      scales_loss_(plan.precision == Precision::fp16),
      pieces_(cut_into_pieces(plan.network)),
      device_pieces_(pieces_.size()),
      lars_(pieces_.size()) {
  for (DeviceArray<float>& buffer : buffers_) {
    buffer = DeviceArray<float>(size_);
    device.stream().zero(buffer.data(), size_ * sizeof(float));
  }
  device.stream().copy(device_pieces_.data(), pieces_.data(), pieces_.size());
  write_state({{scales_loss_ ? first_loss_scale : 1, 0, 0}});
}

std::size_t Optimizer::device_bytes(const Plan& plan) {
  return plan.network.flat_size() * 3 * sizeof(float) +
         cut_into_pieces(plan.network).size() * (sizeof(Piece) + sizeof(kernels::LarsSums));
}

void Optimizer::write(Buffer buffer, const float* values) {
  device_.stream().copy(data(buffer), values, size_);
  device_.stream().synchronize();
}

void Optimizer::read(Buffer buffer, float* values) const {
  device_.stream().copy(values, data(buffer), size_);
  device_.stream().synchronize();
}

void Optimizer::rescale(Buffer buffer, float factor) {
  if (factor != 1) kernels::multiply(device_.queue(), data(buffer), size_, factor);
}

LossScale Optimizer::loss_scale() const {
  if (!scales_loss_) return {};
  kernels::ScaleState state;
  device_.stream().copy(&state, state_.data(), 1);
  device_.stream().synchronize();
  return state.loss;
}

void Optimizer::set_loss_scale(const LossScale& loss) {
  // A checkpoint from another precision has no scale to give.
  if (scales_loss_ && loss.scale > 0) write_state({loss});
}

void Optimizer::update(Range range, const Sgd& sgd) {
  if (range.size == 0) return;
  if (scales_loss_) {
    kernels::detect_overflow(device_.queue(), flat(), range);
  } else {
    step(range, sgd);
  }
}

void Optimizer::finish_update(const Sgd& sgd) {
  if (!scales_loss_) return;
  step({0, size_}, sgd);
  kernels::adjust_loss_scale(device_.queue(), state_.data());
}

kernels::FlatBuffers Optimizer::flat() const {
  return {data(Buffer::weights),  data(Buffer::gradients),
          data(Buffer::momentum), device_pieces_.data(),
          lars_.data(),           state_.data()};
}

void Optimizer::step(Range range, const Sgd& sgd) {
  kernels::sgd_step(device_.queue(), flat(),
                    {pieces_before(pieces_, range.offset), pieces_before(pieces_, range.end())}, sgd);
}

void Optimizer::write_state(const kernels::ScaleState& state) {
  device_.stream().copy(state_.data(), &state, 1);
  device_.stream().synchronize();
}

}  // namespace trainer::cuda
