#include "backend/cpu/conv/gram_pass.hpp"

#include <array>
#include <cmath>

#include "backend/cpu/gemm/gemm.hpp"
#include "backend/cpu/gemm/operand_packing.hpp"
#include "backend/cpu/stream/shifted.hpp"

namespace trainer::cpu {
namespace {

constexpr long gram_chunk_pixels = 128;
/// The origin is the mean of this many pixels.
constexpr long origin_pixels = 16;

}  // namespace

GramPass::GramPass(ThreadTeam& team, const ConvShape& shape)
    : team_(team),
      channels_(shape.inputs),
      method_(choose_gemm_method(team.processor(), shape.type, channels_)),
      split_k_(team, floats(channels_), {channels_, channels_}, shape.input_pixels(),
               {.largest = {channels_, channels_}, .keeps_rows_whole = true, .keeps_columns_whole = true}) {
  team.reserve(Scratch::per_thread,
               (depth_capacity(gram_chunk_pixels) + channels_ + 2) * Matrix::stride_for(channels_));
}

void GramPass::run(const Source& input, float* negated_origin, float* moments) const {
  choose_origin(input, negated_origin);
  const ShiftedSource deviations(input, negated_origin);
  team_.parallel_for(split_k_.task_count(), [&](long task, int thread) {
    run_task(split_k_.task(task, {moments}), thread, deviations);
  });
  team_.run({split_k_.sum_slices({moments})});
}

void GramPass::choose_origin(const Source& input, float* negated_origin) const {
  // Multiples of the golden ratio spread over the images, and over the places within them.
  constexpr double golden_fraction = 0.6180339887498949;
  std::array<long, origin_pixels> pixels{};
  for (long i = 0; i < origin_pixels; ++i) {
    pixels[i] = static_cast<long>(std::fmod((i + 1) * golden_fraction, 1) * split_k_.slices().total);
  }
  const Matrix values{team_.scratch(Scratch::per_thread), channels_};
  input.read(pixels, {0, channels_}, values, Visit::again);
  std::fill_n(negated_origin, channels_, 0.0F);
  copy_matrix(values, {origin_pixels, channels_}, {negated_origin, 0}, true);
  for (float& sum : std::span(negated_origin, channels_)) sum /= -origin_pixels;
}

void GramPass::run_task(const SplitK::Task& task, int thread, const Source& deviations) const {
  const Interval all{0, channels_};
  const Partition panels{channels_, panel_floats};
  const Matrix values{team_.scratch(Scratch::per_thread, thread), Matrix::stride_for(channels_)};
  const Matrix sums = values.from(depth_capacity(gram_chunk_pixels), 0);
  // A stride of 0 adds all rows to this one.
  const Matrix chunk_sum{sums[channels_ + 1], 0};
  PixelIndexBuffer indices;
  PrefetchQueue prefetch;

  for_each_chunk(task.slice, gram_chunk_pixels, [&](Interval chunk) {
    const bool adds = chunk.begin > task.slice.begin;
    deviations.read(consecutive_pixels(chunk, indices), all, values, Visit::first);
    std::fill_n(chunk_sum.data, channels_, 0.0F);
    copy_matrix(values, {chunk.size, channels_}, chunk_sum, true);
    copy_matrix(chunk_sum, {1, channels_}, sums.from(channels_, 0), adds);

    prefetch.restart(chunk.size * channels_ * (channels_ + panel_floats) / 2);
    deviations.prefetch(consecutive_pixels(next_chunk(chunk, task.slice), indices), all, prefetch);
    const Matrix packed = pack_columns(method_, values, {chunk.size, channels_}, values);
    // The matrix is symmetric, so each panel stops below the diagonal.
    for (long panel = 0; panel < panels.count(); ++panel) {
      const Interval columns = panels[panel];
      gemm({.method = method_,
            .size = {columns.end(), columns.size},
            .depth = chunk.size,
            .a = LeftOperand::columns_of(packed),
            .b = packed.from(0, columns.begin),
            .c = sums.from(0, columns.begin),
            .adds = adds},
           prefetch);
    }
  });

  for (long panel = 1; panel < panels.count(); ++panel) {
    const Interval columns = panels[panel];
    transpose_matrix(sums.from(0, columns.begin), {columns.begin, columns.size}, sums.from(columns.begin, 0));
  }
  copy_matrix(sums, {channels_ + 1, channels_}, {task.result.data, channels_});
}

}  // namespace trainer::cpu
