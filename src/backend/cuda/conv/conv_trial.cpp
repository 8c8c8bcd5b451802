#include "backend/cuda/conv/conv_trial.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "support/random.hpp"

namespace trainer::cuda {
namespace {

/// These are the periods of the input, the filter and the output. As distinct primes they line up neither
/// with a stride nor with each other.
constexpr std::array<std::size_t, 3> periods{8191, 8179, 8171};

/// Returns multiples of 1/64 between -1 and 1, which every precision holds exactly.
std::vector<float> random_period(std::size_t size, std::uint64_t seed) {
  Random random{seed};
  std::vector<float> values(size);
  for (float& value : values) value = (static_cast<float>(random.below(127)) - 63) / 64;
  return values;
}

/// Each element of a filter's gradient sums over the whole batch, so the host computes fewer of those.
std::size_t sample_size(const Convolution& convolution) {
  if (convolution.direction != Direction::filter_gradient) return 64;
  return std::clamp<std::size_t>((1 << 25) / convolution.output.rows(), 16, 64);
}

struct Position {
  int image, row, column, channel;
};

Position position_in(const Tensor& tensor, std::size_t index) {
  const Shape& shape = tensor.shape;
  const int pixel = static_cast<int>(index / shape.channels);
  return {pixel / shape.width / shape.height, pixel / shape.width % shape.height, pixel % shape.width,
          static_cast<int>(index % shape.channels)};
}

std::size_t index_in(const Tensor& tensor, Position at) {
  const Shape& shape = tensor.shape;
  return ((static_cast<std::size_t>(at.image) * shape.height + at.row) * shape.width + at.column) *
             shape.channels +
         at.channel;
}

bool has_pixel(const Tensor& tensor, int row, int column) {
  return row >= 0 && row < tensor.shape.height && column >= 0 && column < tensor.shape.width;
}

Tensor row_of(void* data, Precision precision, std::size_t size) {
  return {data, precision, 1, {1, 1, static_cast<int>(size)}};
}

}  // namespace

ConvTrial::ConvTrial(const Device& device, const Convolution& convolution)
    : device_(device), convolution_(convolution) {
  const std::array operands{&input_, &filter_, &output_};
  const std::array tensors{&convolution_.input, &convolution_.filter, &convolution_.output};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Operand& operand = *operands[i];
    operand.memory = DeviceArray<std::byte>(tensors[i]->bytes());
    tensors[i]->data = operand.memory.data();
    operand.tensor = *tensors[i];
    operand.period = random_period(std::min(periods[i], operand.tensor.size()), i);
    if (&operand != &result()) fill(operand);
  }

  // A partial tile goes wrong at the first or the last element, so the sample always has both.
  const std::size_t size = result().tensor.size();
  sample_ = {compute_on_host(0), compute_on_host(size - 1)};
  for (Random random{size}; sample_.size() < sample_size(convolution);) {
    sample_.push_back(compute_on_host(random.below(size)));
  }
}

void ConvTrial::reset_result() { fill(result()); }

double ConvTrial::measure_error() const {
  const Tensor& tensor = result().tensor;
  const std::size_t width = element_bytes(tensor.precision);
  const std::size_t count = sample_.size();
  const DeviceArray<std::byte> gathered(count * width);
  for (std::size_t i = 0; i < count; ++i) {
    device_.stream().copy(gathered.data() + i * width, result().memory.data() + sample_[i].index * width,
                          width);
  }
  const DeviceArray<float> widened(count);
  kernels::unpack_tensor(device_.queue(), row_of(gathered.data(), tensor.precision, count),
                         {1, static_cast<int>(count)}, widened.data());
  std::vector<float> values(count);
  device_.stream().copy(values.data(), widened.data(), count);
  device_.stream().synchronize();

  double largest = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Expected& expected = sample_[i];
    // The floor is for sums with no terms, which a strided convolution's input gradient has.
    const double size = std::abs(expected.value) + std::sqrt(expected.sum_of_squares) + 1.0 / 64;
    const double error = std::abs(values[i] - expected.value) / size;
    largest = std::max(largest, std::isnan(error) ? std::numeric_limits<double>::infinity() : error);
  }
  return largest;
}

const ConvTrial::Operand& ConvTrial::result() const {
  if (convolution_.direction == Direction::forward) return output_;
  return convolution_.direction == Direction::input_gradient ? input_ : filter_;
}

void ConvTrial::fill(const Operand& operand) const {
  const Tensor& tensor = operand.tensor;
  const std::size_t count = operand.period.size();
  const DeviceArray<float> period(count);
  device_.stream().copy(period.data(), operand.period.data(), count);
  kernels::pack_tensor(device_.queue(), period.data(), {1, static_cast<int>(count)},
                       row_of(tensor.data, tensor.precision, count));
  std::byte* const bytes = operand.memory.data();
  for (std::size_t filled = count * element_bytes(tensor.precision); filled < tensor.bytes(); filled *= 2) {
    device_.stream().copy(bytes + filled, bytes, std::min(filled, tensor.bytes() - filled));
  }
  device_.stream().synchronize();
}

ConvTrial::Expected ConvTrial::compute_on_host(std::size_t index) const {
  const Tensor &input = convolution_.input, &filter = convolution_.filter, &output = convolution_.output;
  const int stride = convolution_.stride, side = filter.shape.width, padding = side / 2;
  const Position at = position_in(result().tensor, index);
  const int group_inputs = filter.shape.channels, group_outputs = filter.images / convolution_.groups();
  const auto first_input_of = [&](int output_channel) {
    return output_channel / group_outputs * group_inputs;
  };
  Expected sum{index};
  if (convolution_.adds) sum.add(result()[index]);

  if (convolution_.direction == Direction::filter_gradient) {
    for (int line = 0; line < output.images * output.shape.height; ++line) {
      const int image = line / output.shape.height, row = line % output.shape.height;
      for (int column = 0; column < output.shape.width; ++column) {
        const Position x{image, row * stride + at.row - padding, column * stride + at.column - padding,
                         first_input_of(at.image) + at.channel};
        if (!has_pixel(input, x.row, x.column)) continue;
        sum.add(input_[index_in(input, x)] * output_[index_in(output, {image, row, column, at.image})]);
      }
    }
    return sum;
  }
  for (int tap = 0; tap < side * side; ++tap) {
    const int down = tap / side - padding, right = tap % side - padding;
    if (convolution_.direction == Direction::forward) {
      const int row = at.row * stride + down, column = at.column * stride + right;
      for (int c = 0; has_pixel(input, row, column) && c < group_inputs; ++c) {
        sum.add(input_[index_in(input, {at.image, row, column, first_input_of(at.channel) + c})] *
                filter_[index_in(filter, {at.channel, tap / side, tap % side, c})]);
      }
    } else if ((at.row - down) % stride == 0 && (at.column - right) % stride == 0) {
      const int row = (at.row - down) / stride, column = (at.column - right) / stride;
      const int first = at.channel / group_inputs * group_outputs;
      for (int k = first; has_pixel(output, row, column) && k < first + group_outputs; ++k) {
        sum.add(output_[index_in(output, {at.image, row, column, k})] *
                filter_[index_in(filter, {k, tap / side, tap % side, at.channel % group_inputs})]);
      }
    }
  }
  return sum;
}

}  // namespace trainer::cuda
