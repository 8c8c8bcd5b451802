#include <cmath>

#include "backend/cuda/kernels/batch_norm.cuh"
#include "backend/cuda/kernels/channel_sums.cuh"

namespace trainer::cuda::kernels {
namespace {

__device__ void set_forward_coefficients(Coefficients coefficients, int channel, double mean, double variance,
                                         float scale, float shift) {
  const float inverse_deviation = 1 / sqrtf(static_cast<float>(variance + batch_norm_epsilon));
  const float gain = scale * inverse_deviation;
  coefficients.mean[channel] = static_cast<float>(mean);
  coefficients.inverse_deviation[channel] = inverse_deviation;
  coefficients.gain[channel] = gain;
  coefficients.offset[channel] = static_cast<float>(shift - gain * mean);
}

/// The operands of the step that turns a batch's moments into coefficients and statistics.
struct MomentOperands {
  const float *scale, *shift;
  Coefficients coefficients;
  GradientSink mean, variance;
};

/// `sums` holds the sum of the distances from `center`, and the sum of their squares.
__device__ void apply_moments(const MomentOperands& operands, int channel, double2 sums, double center,
                              double rows) {
  const double distance = sums.x / rows;
  const double mean = center + distance;
  double variance = sums.y / rows - distance * distance;
  if (variance < 0) variance = 0;
  set_forward_coefficients(operands.coefficients, channel, mean, variance, operands.scale[channel],
                           operands.shift[channel]);
  write_gradient(operands.mean, channel, mean);
  write_gradient(operands.variance, channel, rows > 1 ? variance * rows / (rows - 1) : variance);
}

/// Sums are taken about one of the rows, the pivot, so that a large mean does not cancel the variance away.
/// If `group_sums` is set, this leaves the rest to finish_group_moments().
template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    sum_moments(const T* conv_output, int pivot, MatrixShape matrix, SumScratch scratch,
                MomentOperands operands, double* group_sums) {
  ChannelVector sums[2]{};
  if (own_vector() < matrix.vectors) {
    const ChannelVector center = load(conv_output, vector_index(matrix, pivot));
    fetch_ahead<rows_in_flight<T, 1>>(
        own_rows(matrix),
        [&](int row) { return fetch(conv_output, vector_index(matrix, matrix.rows - 1 - row)); },
        [&](int /*row*/, const Words<T>& fetched) {
          const ChannelVector x = widen(fetched);
          for (int i = 0; i < vector_width; ++i) {
            const float distance = x[i] - center[i];
            sums[0][i] += distance;
            sums[1][i] += distance * distance;
          }
        });
  }
  sum_by_channel(sums, matrix, scratch, [&](int channel, const double (&totals)[2]) {
    const double center = widen(conv_output[pivot * matrix.channels() + channel]);
    if (group_sums == nullptr) {
      apply_moments(operands, channel, {totals[0], totals[1]}, center, matrix.rows);
    } else {
      // Each rank has its own pivot, so the group's sums are taken about zero. Doubles have enough digits.
      const double centers = center * matrix.rows;
      store_sums(group_sums, channel, {totals[0] + centers, totals[1] + center * (2 * totals[0] + centers)});
    }
  });
}

__global__ void finish_group_moments(const double* group_sums, int channels, double rows,
                                     MomentOperands operands) {
  const int channel = thread_number();
  if (channel < channels) apply_moments(operands, channel, load_sums(group_sums, channel), 0, rows);
}

__global__ void fold_statistics(int channels, const float* mean, const float* variance, const float* scale,
                                const float* shift, Coefficients coefficients) {
  const int c = thread_number();
  if (c < channels) set_forward_coefficients(coefficients, c, mean[c], variance[c], scale[c], shift[c]);
}

struct ForwardOperands {
  MatrixShape matrix;
  const void *conv_output, *residual;
  Coefficients coefficients, shortcut_coefficients;
  bool relu;
  std::uint8_t* relu_mask;
  void* output;
  /// If this is not 0, a thread takes the rows of one image, which has this many, and writes their average.
  int averaged_pixels;
};

/// A value that is never stored is still rounded, so that fusing changes no bit of an output.
template <typename T, Addend Added>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    apply_forward(ForwardOperands on) {
  struct Row {
    Words<T> x, residual;
  };
  const MatrixShape matrix = on.matrix;
  const int pixels = on.averaged_pixels;
  const StridedRange rows =
      pixels == 0 ? own_rows(matrix) : StridedRange{first_row() * pixels, (first_row() + 1) * pixels, 1};
  if (own_vector() >= matrix.vectors || rows.first >= matrix.rows) return;
  const ForwardMap map = load_forward_map(on.coefficients, own_vector());
  const ForwardMap shortcut_map =
      Added == Addend::shortcut ? load_forward_map(on.shortcut_coefficients, own_vector()) : ForwardMap{};
  T* const output = static_cast<T*>(on.output);

  const auto fetch_row = [&](int row) {
    const int index = vector_index(matrix, row);
    return Row{fetch(static_cast<const T*>(on.conv_output), index),
               Added == Addend::none ? Words<T>{} : fetch(static_cast<const T*>(on.residual), index)};
  };
  ChannelVector sum{};
  fetch_ahead<rows_in_flight<T, Added == Addend::none ? 1 : 2>>(rows, fetch_row, [&](int row, const Row& in) {
    ChannelVector y = widen(in.x);
    const ChannelVector residual = widen(in.residual);
    unsigned bits = 0;
    for (int i = 0; i < vector_width; ++i) {
      y[i] = map(i, y[i]);
      if constexpr (Added == Addend::tensor) y[i] += residual[i];
      if constexpr (Added == Addend::shortcut) y[i] += round_to<T>(shortcut_map(i, residual[i]));
      if (passes_relu<T>(y[i])) bits |= 1U << i;
      y[i] = activate(y[i], on.relu);
    }
    if (Added != Addend::none && on.relu_mask != nullptr) on.relu_mask[mask_index(matrix, row)] = bits;
    if (pixels == 0) {
      store(output, vector_index(matrix, row), y);
    } else {
      for (int i = 0; i < vector_width; ++i) sum[i] += round_to<T>(y[i]);
    }
  });
  if (pixels == 0) return;
  const float share = 1.0F / pixels;
  for (int i = 0; i < vector_width; ++i) sum[i] *= share;
  store(output, vector_index(matrix, first_row()), sum);
}

void launch_forward(Queue queue, Grid grid, const BatchNorm& norm, Residual residual, void* output,
                    int averaged_pixels) {
  const MatrixShape matrix = matrix_shape(norm.conv_output);
  const bool has_shortcut = residual.coefficients != nullptr;
  const ForwardOperands operands{
      matrix,
      norm.conv_output.data,
      residual.values,
      coefficients_of(norm),
      has_shortcut ? coefficients_at(residual.coefficients, matrix.channels()) : Coefficients{},
      norm.relu,
      norm.relu_mask,
      output,
      averaged_pixels};
  with_element_type(norm.conv_output.precision, [&](auto element) {
    using T = decltype(element);
    if (residual.values == nullptr) {
      launch(queue, grid, apply_forward<T, Addend::none>, operands);
    } else if (has_shortcut) {
      launch(queue, grid, apply_forward<T, Addend::shortcut>, operands);
    } else {
      launch(queue, grid, apply_forward<T, Addend::tensor>, operands);
    }
  });
}

}  // namespace

std::size_t partial_sum_count(Queue queue, const Tensor& conv_output, int norms) {
  const Grid grid = row_grid(queue, matrix_shape(conv_output));
  return std::size_t{grid.blocks.x} * grid.blocks.y * grid.threads.x * vector_width * (1 + norms);
}

std::size_t arrival_count(int channels) { return vector_grid({1, channels / vector_width}).blocks.x; }

std::size_t relu_mask_bytes(const Tensor& output) {
  const Grid grid = vector_grid(matrix_shape(output));
  return std::size_t{grid.blocks.x} * grid.threads.x * output.rows();
}

void use_batch_statistics(Queue queue, const BatchNorm& norm, GradientSink mean, GradientSink variance) {
  const MatrixShape matrix = matrix_shape(norm.conv_output);
  const Shape& shape = norm.conv_output.shape;
  const MomentOperands operands{norm.scale, norm.shift, coefficients_of(norm), mean, variance};
  // The pivot is the middle pixel of the first image, since padding makes a corner untypical.
  const int pivot = shape.height / 2 * shape.width + shape.width / 2;
  with_element_type(norm.conv_output.precision, [&](auto element) {
    launch(queue, row_grid(queue, matrix), sum_moments<decltype(element)>, norm.conv_output.data, pivot,
           matrix, norm.scratch, operands, norm.group_sums);
  });
  if (norm.group == nullptr) return;
  const double rows = sum_over_group(norm);
  launch(queue, thread_each(shape.channels), finish_group_moments, norm.group_sums, shape.channels, rows,
         operands);
}

void use_running_statistics(Queue queue, const BatchNorm& norm, const float* mean, const float* variance) {
  const int channels = norm.conv_output.shape.channels;
  launch(queue, thread_each(channels), fold_statistics, channels, mean, variance, norm.scale, norm.shift,
         coefficients_of(norm));
}

void normalize(Queue queue, const BatchNorm& norm, Residual residual, void* output) {
  launch_forward(queue, row_grid(queue, matrix_shape(norm.conv_output)), norm, residual, output, 0);
}

void normalize_and_average(Queue queue, const BatchNorm& norm, Residual residual, void* features) {
  const Tensor& input = norm.conv_output;
  launch_forward(queue, vector_grid({input.images, matrix_shape(input).vectors}), norm, residual, features,
                 static_cast<int>(input.shape.pixels()));
}

}  // namespace trainer::cuda::kernels
