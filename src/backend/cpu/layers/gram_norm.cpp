#include "backend/cpu/layers/gram_norm.hpp"

#include <array>
#include <utility>

#include "backend/cpu/gemm/gemm.hpp"
#include "backend/cpu/stream/shifted.hpp"

namespace trainer::cpu {
namespace {

// Less work than this is done sooner than another thread can be woken for it.
constexpr long min_task_multiplications = 1 << 20;
constexpr long min_task_elements = 1 << 16;

double dot(const float* a, const float* b, long count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (long i = 0; i < count; ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

Partition divide_rows(long rows, long min_rows, const ThreadTeam& team) {
  return Partition::by_size(rows, std::max(min_rows, ceil_div(rows, team.threads())));
}

ConvShape correction_shape(ConvShape shape) {
  shape.outputs = shape.inputs;
  shape.trains = shape.needs_input_gradient = false;
  return shape;
}

}  // namespace

bool GramNorm::suits(const ConvShape& shape) {
  // With fewer pixels, the products of the filter with itself would no longer be negligible.
  constexpr long min_pixels_per_input = 64;
  return shape.kernel == 1 && shape.stride == 1 && shape.needs_input_gradient &&
         shape.outputs >= 4 * shape.inputs && shape.inputs == padded(shape.inputs) &&
         shape.input_pixels() >= min_pixels_per_input * shape.inputs;
}

long GramNorm::floats(const FilterShape& filter) {
  return filter.inputs + 2 * GramPass::floats(filter.inputs) + 3 * filter.size();
}

GramNorm::GramNorm(ThreadTeam& team, const ConvShape& shape)
    : team_(team),
      inputs_(shape.inputs),
      outputs_(shape.outputs),
      pixels_(shape.input_pixels()),
      gram_pass_(team, shape),
      correction_(make_convolution(team, correction_shape(shape), ConvAlgorithm::fused)),
      gemm_rows_(divide_rows(outputs_, min_task_multiplications / (inputs_ * inputs_), team)),
      elementwise_rows_(divide_rows(outputs_, min_task_elements / inputs_, team)),
      centers_(outputs_),
      deviation_sums_(outputs_) {
  team.reserve(Scratch::per_thread, outputs_ * cache_line_floats);
}

void GramNorm::bind(float* memory, const float* weights) {
  const auto take = [&](long rows) {
    return Matrix{std::exchange(memory, memory + rows * inputs_), inputs_};
  };
  saved_ = {take(1).data,   take(inputs_ + 1), take(outputs_),
            take(outputs_), take(outputs_),    take(inputs_ + 1)};
  weights_ = weights;
}

void GramNorm::add_result_sums(const Source& input, BatchNorm& norm, const Tasks& alongside) {
  gram_pass_.run(input, saved_.negated_origin, saved_.moments.data);
  const auto add_sums = [&](long task, int) {
    const Interval rows = gemm_rows_[task];
    PrefetchQueue nothing;
    gemm({.size = {rows.size, inputs_},
          .depth = inputs_,
          .a = LeftOperand::rows_of({filter_row(rows.begin), inputs_}),
          .b = saved_.moments,
          .c = saved_.filter_moments.from(rows.begin, 0)},
         nothing);
    for (long c = rows.begin; c < rows.end(); ++c) {
      const double center = centers_[c] = -dot(filter_row(c), saved_.negated_origin, inputs_);
      const double sum = deviation_sums_[c] = dot(filter_row(c), saved_.moments[inputs_], inputs_);
      const double squares = dot(filter_row(c), saved_.filter_moments[c], inputs_);
      norm.add_result_sums(c, sum + pixels_ * center, squares + center * (2 * sum + pixels_ * center));
    }
  };
  team_.run({{gemm_rows_.count(), add_sums}, alongside});
}

Tasks GramNorm::scale_filter(const BatchNorm& norm) const {
  return {elementwise_rows_.count(), [this, &norm](long task, int) {
            for (long c = elementwise_rows_[task].begin; c < elementwise_rows_[task].end(); ++c) {
              const float a = norm.folded_scale(c);
              for (long k = 0; k < inputs_; ++k) saved_.scaled_filter[c][k] = a * filter_row(c)[k];
            }
          }};
}

void GramNorm::backward_through(const Convolution& convolution, const Source& input, const Source& g,
                                const Sink& input_gradient) const {
  convolution.backward({.input = ShiftedSource(input, saved_.negated_origin),
                        .output_gradient = g,
                        .filter = {saved_.scaled_filter.data, team_.scratch(Scratch::packed_filters)},
                        .filter_gradient = {saved_.products.data},
                        .input_gradient = &input_gradient});
}

void GramNorm::add_gradient_sums(BatchNorm& norm) const {
  team_.parallel_for(elementwise_rows_.count(), [&](long task, int) {
    for (long c = elementwise_rows_[task].begin; c < elementwise_rows_[task].end(); ++c) {
      norm.add_product_sum(c, dot(filter_row(c), saved_.products[c], inputs_), centers_[c]);
    }
  });
}

void GramNorm::finish_backward(const BatchNorm& norm, const Source& input, SplitK::Result filter_gradient,
                               const Sink& input_gradient) const {
  const Partition correction_rows = Partition::by_size(inputs_, cache_line_floats);
  team_.run({{correction_rows.count(),
              [&](long task, int thread) { compute_correction(norm, correction_rows[task], thread); }},
             {gemm_rows_.count(),
              [&](long task, int) { write_filter_gradient(norm, gemm_rows_[task], filter_gradient); }}});

  // The matrix is symmetric, so it is its own filter.
  const Filter filter{saved_.correction.data, team_.scratch(Scratch::packed_filters)};
  team_.run({correction_->pack_for_forward(filter)});
  correction_->forward(ShiftedSource(input, saved_.negated_origin), filter,
                       ShiftedSink(input_gradient, saved_.correction[inputs_]), {});
}

void GramNorm::write_filter_gradient(const BatchNorm& norm, Interval outputs, SplitK::Result gradient) const {
  for (long output = outputs.begin; output < outputs.end(); ++output) {
    const auto [a, b, c] = norm.result_gradient_factors(output, centers_[output]);
    const double dy_sum = a * norm.gradient_sum(output) + b * deviation_sums_[output] + c * pixels_;
    float* const row = gradient.data + output * inputs_;
    for (long k = 0; k < inputs_; ++k) {
      const double value = a * saved_.products[output][k] + b * saved_.filter_moments[output][k] +
                           c * saved_.moments[inputs_][k] - dy_sum * saved_.negated_origin[k];
      row[k] = static_cast<float>(gradient.add ? row[k] + value : value);
    }
  }
}

void GramNorm::compute_correction(const BatchNorm& norm, Interval inputs, int thread) const {
  const Matrix scaled{team_.scratch(Scratch::per_thread, thread), cache_line_floats};
  std::array<double, cache_line_floats> shifts{};
  for (long output = 0; output < outputs_; ++output) {
    const auto factors = norm.result_gradient_factors(output, centers_[output]);
    for (long k = 0; k < inputs.size; ++k) {
      const float weight = filter_row(output)[inputs.begin + k];
      scaled[output][k] = static_cast<float>(factors.slope * weight);
      shifts[k] += factors.intercept * weight;
    }
  }
  std::copy_n(shifts.begin(), inputs.size, saved_.correction[inputs_] + inputs.begin);
  PrefetchQueue nothing;
  gemm({.size = {inputs.size, inputs_},
        .depth = outputs_,
        .a = LeftOperand::columns_of(scaled),
        .b = {weights_, inputs_},
        .c = saved_.correction.from(inputs.begin, 0)},
       nothing);
}

}  // namespace trainer::cpu
