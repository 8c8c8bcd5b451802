#include "backend/cuda/emulator/convolve.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "backend/cuda/emulator/emulator.hpp"

namespace trainer::emulator {
namespace {

std::size_t span_bytes(const StridedTensor& tensor) {
  std::size_t last = 0;
  for (int i = 0; i < 4; ++i) last += (tensor.dimensions[i] - 1) * tensor.strides[i];
  return (last + 1) * (tensor.type == CUDNN_DATA_FLOAT ? 4 : 2);
}

/// A filter that is smaller than its stride skips pixels of the input, unless it has to zero their gradient.
std::size_t bytes_moved(const ConvolutionCall& conv) {
  const auto& in = conv.operands[input].dimensions;
  const auto& taps = conv.operands[filter].dimensions;
  const auto& out = conv.operands[output].dimensions;
  std::array<std::size_t, 3> bytes{};
  for (const Operand operand : {input, filter, output}) bytes[operand] = span_bytes(conv.operands[operand]);
  if (conv.result != input || conv.beta != 0) {
    const std::int64_t pixels = std::min(in[2], out[2] * taps[2]) * std::min(in[3], out[3] * taps[3]);
    bytes[input] = bytes[input] / (in[2] * in[3]) * pixels;
  }
  return bytes[input] + bytes[filter] + bytes[output] + (conv.beta != 0 ? bytes[conv.result] : 0);
}

/// Visits the elements in NHWC order.
template <typename Visit>
void for_each_element(const StridedTensor& tensor, Visit visit) {
  const auto walk = [&](auto* data) {
    const auto [images, channels, height, width] = tensor.dimensions;
    const auto& step = tensor.strides;
    for (std::int64_t pixel = 0; pixel < images * height * width; ++pixel) {
      auto* first = data + pixel / (height * width) * step[0] + pixel / width % height * step[2] +
                    pixel % width * step[3];
      for (std::int64_t c = 0; c < channels; ++c) visit(first[c * step[1]], pixel * channels + c);
    }
  };
  if (tensor.type == CUDNN_DATA_HALF) {
    walk(static_cast<__half*>(tensor.data));
  } else if (tensor.type == CUDNN_DATA_BFLOAT16) {
    walk(static_cast<__nv_bfloat16*>(tensor.data));
  } else {
    walk(static_cast<float*>(tensor.data));
  }
}

void multiply(const ConvolutionCall& conv, std::array<std::vector<float>, 3>& dense) {
  const auto [images, channels, height, width] = conv.operands[input].dimensions;
  const auto [filters, depth, rows, columns] = conv.operands[filter].dimensions;
  const std::int64_t out_height = conv.operands[output].dimensions[2];
  const std::int64_t out_width = conv.operands[output].dimensions[3];
  const std::int64_t group_filters = filters / (channels / depth);
  for (std::int64_t pixel = 0; pixel < images * out_height * out_width; ++pixel) {
    for (std::int64_t tap = 0; tap < rows * columns; ++tap) {
      const std::int64_t row =
          pixel / out_width % out_height * conv.stride[0] + tap / columns - conv.padding[0];
      const std::int64_t column = pixel % out_width * conv.stride[1] + tap % columns - conv.padding[1];
      if (row < 0 || row >= height || column < 0 || column >= width) continue;
      float* all_channels =
          &dense[input][((pixel / (out_height * out_width) * height + row) * width + column) * channels];
      for (std::int64_t k = 0; k < (conv.is_wrong ? filters / 2 : filters); ++k) {
        float* x = all_channels + k / group_filters * depth;
        float* w = &dense[filter][(k * rows * columns + tap) * depth];
        const float y = dense[output][pixel * filters + k];
        if (conv.result == output) {
          dense[output][pixel * filters + k] = std::transform_reduce(x, x + depth, w, y);
        } else {
          float* to = conv.result == input ? x : w;
          const float* from = conv.result == input ? w : x;
          for (std::int64_t c = 0; c < depth; ++c) to[c] += y * from[c];
        }
      }
    }
  }
}

}  // namespace

void convolve(const ConvolutionCall& conv) {
  for (const StridedTensor& tensor : conv.operands) check_range(tensor.data, span_bytes(tensor), "cuDNN");
  const StridedTensor& result = conv.operands[conv.result];
  for (const StridedTensor& tensor : conv.operands) {
    const auto* first = static_cast<const std::byte*>(tensor.data);
    const auto* written = static_cast<const std::byte*>(result.data);
    if (&tensor != &result && first < written + span_bytes(result) && written < first + span_bytes(tensor)) {
      fail("a convolution's result overlaps an operand");
    }
  }
  ++work_count().convolutions;
  work_count().convolution_bytes += bytes_moved(conv);
  if (settings().last_block_only != 0) return;

  std::array<std::vector<float>, 3> dense;
  for (const Operand operand : {input, filter, output}) {
    const StridedTensor& tensor = conv.operands[operand];
    const auto [images, channels, height, width] = tensor.dimensions;
    dense[operand].resize(images * channels * height * width);
    if (operand == conv.result) continue;
    const std::uint32_t kept = conv.tensor_cores ? 0xffffe000 : ~0U;
    for_each_element(tensor, [&](auto element, std::int64_t i) {
      dense[operand][i] =
          std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(element)) & kept);
    });
  }
  multiply(conv, dense);
  std::vector<float>& sums = dense[conv.result];
  StridedTensor addend = result;
  if (conv.addend != nullptr) addend.data = conv.addend;
  check_range(addend.data, span_bytes(addend), "cuBLASLt");
  for_each_element(addend, [&](const auto& element, std::int64_t i) {
    sums[i] = conv.alpha * sums[i] + (conv.beta == 0 ? 0 : conv.beta * static_cast<float>(element));
  });
  for_each_element(result, [&](auto& element, std::int64_t i) { element = sums[i]; });
}

}  // namespace trainer::emulator
