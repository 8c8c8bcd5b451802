#include "backend/cpu/max_pool.hpp"

#include <array>

#include "backend/cpu/vectorize.hpp"

namespace trainer::cpu {
namespace {

constexpr long rows_in_piece = 8;

/// `row` counts the output's rows through the whole batch.
TRAINER_VECTORIZED void forward_row(const Shape& in, const Shape& out, long row, const float* input,
                                    float* output, std::uint8_t* winners) {
  const long channels = in.channels;
  const float* const image = input + row / out.height * in.size();
  for (long x = 0; x < out.width; ++x) {
    // Clamping to the image repeats an input, which cannot beat itself.
    std::array<const float*, 9> window{};
    std::array<int, 9> taps{};
    for (int tap = 0; tap < 9; ++tap) {
      const long top = 2 * (row % out.height) - 1, left = 2 * x - 1;
      const long iy = std::clamp(top + tap / 3, 0L, in.height - 1L);
      const long ix = std::clamp(left + tap % 3, 0L, in.width - 1L);
      window[tap] = image + (iy * in.width + ix) * channels;
      taps[tap] = static_cast<int>((iy - top) * 3 + ix - left);
    }
    const long at = (row * out.width + x) * channels;
#pragma omp simd
    for (long c = 0; c < channels; ++c) {
      float best = window[0][c];
      int winner = taps[0];
#pragma GCC unroll 8
      for (int tap = 1; tap < 9; ++tap) {
        const float value = window[tap][c];
        const int candidate = taps[tap];
        winner = value > best ? candidate : winner;
        best = value > best ? value : best;
      }
      output[at + c] = best;
      winners[at + c] = static_cast<std::uint8_t>(winner);
    }
  }
}

/// Each input collects from the up to four windows that hold it, so no two threads write the same place.
TRAINER_VECTORIZED void backward_row(const Shape& in, const Shape& out, long row,
                                     const float* output_gradient, const std::uint8_t* winners,
                                     float* input_gradient) {
  const long channels = in.channels, image = row / in.height, y = row % in.height;
  float* dx = input_gradient + row * in.width * channels;
  std::fill_n(dx, in.width * channels, 0.0F);
  for (long x = 0; x < in.width; ++x, dx += channels) {
    for (long oy = y / 2; oy <= std::min((y + 1) / 2, out.height - 1L); ++oy) {
      for (long ox = x / 2; ox <= std::min((x + 1) / 2, out.width - 1L); ++ox) {
        const int tap = static_cast<int>((y - 2 * oy + 1) * 3 + x - 2 * ox + 1);
        const long at = ((image * out.height + oy) * out.width + ox) * channels;
#pragma omp simd
        for (long c = 0; c < channels; ++c) {
          const float gradient = output_gradient[at + c];
          dx[c] += winners[at + c] == tap ? gradient : 0.0F;
        }
      }
    }
  }
}

}  // namespace

void max_pool_forward(const Workers& workers, const MaxPoolLayer& layer, long batch, const float* input,
                      float* output, std::uint8_t* winners) {
  workers.run_each(batch * layer.output.shape.height, rows_in_piece, [&](long row) {
    forward_row(layer.input.shape, layer.output.shape, row, input, output, winners);
  });
}

void max_pool_backward(const Workers& workers, const MaxPoolLayer& layer, long batch,
                       const float* output_gradient, const std::uint8_t* winners, float* input_gradient) {
  workers.run_each(batch * layer.input.shape.height, rows_in_piece, [&](long row) {
    backward_row(layer.input.shape, layer.output.shape, row, output_gradient, winners, input_gradient);
  });
}

}  // namespace trainer::cpu
