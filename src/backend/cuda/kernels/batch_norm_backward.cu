#include <stdexcept>

#include "backend/cuda/kernels/batch_norm.cuh"
#include "backend/cuda/kernels/channel_sums.cuh"

namespace trainer::cuda::kernels {
namespace {

/// One vector of a GradientTerm, on its way from memory.
template <typename T>
struct FetchedTerm {
  Words<T> values;
  unsigned bits;
};

__device__ unsigned fetch_mask(const std::uint8_t* relu_mask, MatrixShape matrix, int row) {
  return relu_mask != nullptr ? relu_mask[mask_index(matrix, row)] : ~0U;
}

__device__ ChannelVector apply_mask(ChannelVector values, unsigned bits) {
  for (int i = 0; i < vector_width; ++i) values[i] = (bits >> i & 1) != 0 ? values[i] : 0;
  return values;
}

/// A missing term reads as zeros.
template <typename T>
__device__ FetchedTerm<T> fetch_term(const GradientTerm& term, MatrixShape matrix, int row) {
  const int index = vector_index(matrix, term.pixels == 1 ? row : row / term.pixels);
  return {term.values != nullptr ? fetch(static_cast<const T*>(term.values), index) : Words<T>{},
          fetch_mask(term.relu_mask, matrix, row)};
}

template <typename T>
__device__ ChannelVector value_of(const GradientTerm& term, const FetchedTerm<T>& fetched) {
  ChannelVector values = widen(fetched.values);
  if (term.pixels != 1) {
    const float share = 1.0F / term.pixels;
    for (int i = 0; i < vector_width; ++i) values[i] = round_to<T>(share * values[i]);
  }
  return apply_mask(values, fetched.bits);
}

/// The result is rounded, so that batch norm's sums are those of the values that its second pass reads.
template <typename T>
__device__ ChannelVector add_terms(ChannelVector direct, const ChannelVector& skip) {
  for (int i = 0; i < vector_width; ++i) direct[i] = round_to<T>(direct[i] + skip[i]);
  return direct;
}

template <typename T>
__global__ void store_terms(ActivationGradient gradient, MatrixShape matrix, T* expanded) {
  if (own_vector() >= matrix.vectors) return;
  const StridedRange rows = own_rows(matrix);
  for (int row = rows.first; row < rows.end; row += rows.step) {
    const auto value = [&](const GradientTerm& term) {
      return value_of(term, fetch_term<T>(term, matrix, row));
    };
    store(expanded, vector_index(matrix, row), add_terms<T>(value(gradient.direct), value(gradient.skip)));
  }
}

struct NormOperands {
  void* conv_output;
  Coefficients coefficients;
  GradientSink scale, shift;
};

struct BackwardOperands {
  MatrixShape matrix;
  NormOperands norms[2];  ///< The layer's, and with Addend::shortcut its shortcut's
  bool relu;
  ActivationGradient gradient;
  const std::uint8_t* relu_mask;  ///< The layer's own mask; null if `gradient` has been through it
};

template <Addend Added>
constexpr int norm_count = Added == Addend::shortcut ? 2 : 1;

/// Reads what both passes need of a row: the convolutions' outputs, and the gradient behind the ReLU.
template <typename T, Addend Added, bool ReadsSkip>
class RowReader {
 public:
  static constexpr int in_flight = rows_in_flight<T, norm_count<Added> + (ReadsSkip ? 2 : 1)>;

  struct Row {
    Words<T> x[norm_count<Added>];
    FetchedTerm<T> direct, skip;
    unsigned bits;
  };

  __device__ explicit RowReader(const BackwardOperands& on)
      : on_(on),
        map_(Added == Addend::none ? load_forward_map(on.norms[0].coefficients, own_vector())
                                   : ForwardMap{}) {}

  __device__ Row fetch_row(int row) const {
    const int index = vector_index(on_.matrix, row);
    Row result{};
    for (int n = 0; n < norm_count<Added>; ++n) {
      result.x[n] = fetch(static_cast<const T*>(on_.norms[n].conv_output), index);
    }
    if constexpr (Added == Addend::none) {
      result.direct.values = fetch(static_cast<const T*>(on_.gradient.direct.values), index);
    } else {
      result.direct = fetch_term<T>(on_.gradient.direct, on_.matrix, row);
      if constexpr (ReadsSkip) result.skip = fetch_term<T>(on_.gradient.skip, on_.matrix, row);
      result.bits = fetch_mask(on_.relu_mask, on_.matrix, row);
    }
    return result;
  }

  __device__ ChannelVector gradient(const Row& row) const {
    if constexpr (Added == Addend::none) {
      const ChannelVector x = widen(row.x[0]);
      ChannelVector dy = widen(row.direct.values);
      for (int i = 0; i < vector_width; ++i) dy[i] = !on_.relu || passes_relu<T>(map_(i, x[i])) ? dy[i] : 0;
      return dy;
    } else {
      ChannelVector dy = value_of(on_.gradient.direct, row.direct);
      if constexpr (ReadsSkip) dy = add_terms<T>(dy, value_of(on_.gradient.skip, row.skip));
      return apply_mask(dy, row.bits);
    }
  }

 private:
  const BackwardOperands& on_;
  ForwardMap map_;
};

__device__ void set_backward_coefficients(Coefficients coefficients, int channel, double2 sums, double rows) {
  const double inverse_deviation = coefficients.inverse_deviation[channel];
  const double share = -coefficients.gain[channel] / rows;
  const auto slope = static_cast<float>(share * sums.y * inverse_deviation * inverse_deviation);
  coefficients.slope[channel] = slope;
  coefficients.intercept[channel] = share * sums.x - static_cast<double>(slope) * coefficients.mean[channel];
}

/// The operands that only the first pass has.
struct SumOperands {
  SumScratch scratch;
  int batch_rows;           ///< The rows that the statistics cover, which the matrix may be a selection of
  void* residual_gradient;  ///< If this is set, it gets the gradient behind the ReLU.
  double* group_sums;       ///< If this is set, the coefficients are left to finish_group_gradients().
};

template <typename T, Addend Added>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    sum_gradients(BackwardOperands on, SumOperands extra) {
  using Reader = RowReader<T, Added, Added == Addend::tensor>;
  constexpr int norms = norm_count<Added>;
  const MatrixShape matrix = on.matrix;
  // The first sum is the gradient's, and each other is that of its products with one norm's centred input.
  ChannelVector sums[1 + norms]{};
  if (own_vector() < matrix.vectors) {
    const Reader reader(on);
    ChannelVector means[norms];
    for (int n = 0; n < norms; ++n) means[n] = load(on.norms[n].coefficients.mean, own_vector());
    const int last = matrix.rows - 1;
    fetch_ahead<Reader::in_flight>(
        own_rows(matrix), [&](int row) { return reader.fetch_row(last - row); },
        [&](int row, const typename Reader::Row& fetched) {
          const ChannelVector dy = reader.gradient(fetched);
          if (Added == Addend::tensor && extra.residual_gradient != nullptr) {
            store(static_cast<T*>(extra.residual_gradient), vector_index(matrix, last - row), dy);
          }
          for (int i = 0; i < vector_width; ++i) sums[0][i] += dy[i];
          for (int n = 0; n < norms; ++n) {
            const ChannelVector x = widen(fetched.x[n]);
            for (int i = 0; i < vector_width; ++i) sums[1 + n][i] += dy[i] * (x[i] - means[n][i]);
          }
        });
  }
  sum_by_channel(sums, matrix, extra.scratch, [&](int channel, const double* totals) {
#pragma unroll
    for (int n = 0; n < norms; ++n) {
      const NormOperands& norm = on.norms[n];
      const double2 pair{totals[0], totals[1 + n]};
      write_gradient(norm.scale, channel, pair.y * norm.coefficients.inverse_deviation[channel]);
      write_gradient(norm.shift, channel, pair.x);
      if (extra.group_sums == nullptr) {
        set_backward_coefficients(norm.coefficients, channel, pair, extra.batch_rows);
      } else {
        store_sums(extra.group_sums, channel, pair);
      }
    }
  });
}

__global__ void finish_group_gradients(const double* group_sums, int channels, double rows,
                                       Coefficients coefficients) {
  const int channel = thread_number();
  if (channel < channels)
    set_backward_coefficients(coefficients, channel, load_sums(group_sums, channel), rows);
}

template <typename T, Addend Added>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    apply_backward(BackwardOperands on) {
  using Reader = RowReader<T, Added, false>;
  constexpr int norms = norm_count<Added>;
  if (own_vector() >= on.matrix.vectors) return;
  const Reader reader(on);
  BackwardMap maps[norms];
  for (int n = 0; n < norms; ++n) maps[n] = load_backward_map(on.norms[n].coefficients, own_vector());
  fetch_ahead<Reader::in_flight>(
      own_rows(on.matrix), [&](int row) { return reader.fetch_row(row); },
      [&](int row, const typename Reader::Row& fetched) {
        const ChannelVector dy = reader.gradient(fetched);
        for (int n = 0; n < norms; ++n) {
          store(static_cast<T*>(on.norms[n].conv_output), vector_index(on.matrix, row),
                maps[n](widen(fetched.x[n]), dy));
        }
      });
}

NormOperands norm_operands(const BatchNorm& norm) {
  return {norm.conv_output.data, coefficients_of(norm), norm.scale_gradient, norm.shift_gradient};
}

BackwardOperands backward_operands(const BatchNorm& norm, const ActivationGradient& gradient) {
  return {matrix_shape(norm.conv_output), {norm_operands(norm), {}}, norm.relu, gradient, norm.relu_mask};
}

template <Addend Added>
void launch_sums(Queue queue, const BatchNorm& norm, const BackwardOperands& operands,
                 void* residual_gradient = nullptr) {
  const SumOperands extra{norm.scratch, norm.conv_output.rows(), residual_gradient, norm.group_sums};
  with_element_type(norm.conv_output.precision, [&](auto element) {
    launch(queue, row_grid(queue, operands.matrix), sum_gradients<decltype(element), Added>, operands, extra);
  });
  if (norm.group == nullptr) return;
  const int channels = operands.matrix.channels();
  const double rows = sum_over_group(norm);
  launch(queue, thread_each(channels), finish_group_gradients, norm.group_sums, channels, rows,
         coefficients_of(norm));
}

template <Addend Added>
void launch_apply(Queue queue, const BatchNorm& norm, const BackwardOperands& operands) {
  with_element_type(norm.conv_output.precision, [&](auto element) {
    launch(queue, row_grid(queue, operands.matrix), apply_backward<decltype(element), Added>, operands);
  });
}

}  // namespace

void expand_gradient(Queue queue, const ActivationGradient& gradient, const Tensor& expanded) {
  const MatrixShape matrix = matrix_shape(expanded);
  with_element_type(expanded.precision, [&](auto element) {
    launch(queue, row_grid(queue, matrix), store_terms<decltype(element)>, gradient, matrix, expanded.data);
  });
}

void set_gradient_sums(Queue queue, const BatchNorm& norm, const Tensor& conv_outputs, const void* gradient) {
  BackwardOperands operands = backward_operands(norm, {{gradient}, {}});
  operands.matrix = matrix_shape(conv_outputs);
  operands.norms[0].conv_output = conv_outputs.data;
  launch_sums<Addend::none>(queue, norm, operands);
}

void normalize_backward(Queue queue, const BatchNorm& norm, const void* output_gradient) {
  set_gradient_sums(queue, norm, norm.conv_output, output_gradient);
  launch_apply<Addend::none>(queue, norm, backward_operands(norm, {{output_gradient}, {}}));
}

void normalize_residual_backward(Queue queue, const BatchNorm& norm, const ActivationGradient& gradient,
                                 void* residual_gradient) {
  if (gradient.skip.values != nullptr && residual_gradient == nullptr) {
    throw std::logic_error("a gradient of two terms has nowhere to be stored");
  }
  BackwardOperands operands = backward_operands(norm, gradient);
  launch_sums<Addend::tensor>(queue, norm, operands, residual_gradient);
  if (residual_gradient != nullptr) {
    // The residual's gradient is the one that the second pass needs, already added up and masked.
    operands.gradient = {{residual_gradient}, {}};
    operands.relu_mask = nullptr;
  }
  launch_apply<Addend::tensor>(queue, norm, operands);
}

void normalize_projection_backward(Queue queue, const BatchNorm& norm, const BatchNorm& shortcut,
                                   GradientTerm gradient) {
  BackwardOperands operands = backward_operands(norm, {gradient, {}});
  operands.norms[1] = norm_operands(shortcut);
  launch_sums<Addend::shortcut>(queue, norm, operands);
  launch_apply<Addend::shortcut>(queue, norm, operands);
}

}  // namespace trainer::cuda::kernels
