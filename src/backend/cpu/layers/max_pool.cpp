#include "backend/cpu/layers/max_pool.hpp"

#include "backend/cpu/stream/partial_sums.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/layers/max_pool.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Floats> int32s;
constexpr hn::Rebind<std::uint8_t, Floats> uint8s;

/// Pools one row of output pixels. `input_rows` holds the window's three rows of input pixels, and `rows`
/// says which of them lie inside the image.
void pool_row(const std::array<Matrix, 3>& input_rows, Interval rows, long input_width, Extent size,
              Matrix output, std::uint8_t* argmax) {
  for (long x = 0; x < size.rows; ++x) {
    const long left = 2 * x - 1, first = std::max(-left, 0L), end = std::min(input_width - left, 3L);
    for (long c = 0; c < size.columns; c += lanes) {
      Vector best = load(input_rows[rows.begin][left + first] + c);
      auto best_index = hn::Set(int32s, rows.begin * 3 + first);
      for (long dy = rows.begin; dy < rows.end(); ++dy) {
        for (long dx = first; dx < end; ++dx) {
          const Vector value = load(input_rows[dy][left + dx] + c);
          const auto wins = hn::Gt(value, best);
          best = hn::IfThenElse(wins, value, best);
          best_index = hn::IfThenElse(hn::RebindMask(int32s, wins), hn::Set(int32s, dy * 3 + dx), best_index);
        }
      }
      store(best, output[x] + c);
      hn::StoreU(hn::DemoteTo(uint8s, best_index), uint8s, argmax + x * size.columns + c);
    }
  }
}

/// Adds the gradients of a row of output pixels to the input row that is row `dy` of their windows.
void unpool_row(Matrix gradients, const std::uint8_t* argmax, Extent size, long dy, long input_width,
                Matrix row) {
  for (long x = 0; x < size.rows; ++x) {
    const long left = 2 * x - 1, first = std::max(-left, 0L), end = std::min(input_width - left, 3L);
    for (long c = 0; c < size.columns; c += lanes) {
      const Vector gradient = load(gradients[x] + c);
      const auto best_index = hn::PromoteTo(int32s, hn::LoadU(uint8s, argmax + x * size.columns + c));
      for (long dx = first; dx < end; ++dx) {
        const auto won = hn::RebindMask(floats, hn::Eq(best_index, hn::Set(int32s, dy * 3 + dx)));
        float* const target = row[left + dx] + c;
        store(hn::Add(load(target), hn::IfThenElseZero(won, gradient)), target);
      }
    }
  }
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(pool_row);
HWY_EXPORT(unpool_row);

MaxPool::MaxPool(ThreadTeam& team, const MaxPoolLayer& layer, long batch)
    : team_(team),
      input_(layer.input.shape),
      output_(layer.output.shape),
      channels_(padded(input_.channels)),
      output_rows_(Partition::by_count(batch * output_.height, team.target_task_count())) {
  team.reserve(Scratch::per_thread, (3 * input_.width + output_.width) * channels_);
  PartialSums::reserve(team, output_rows_.count(), channels_);
}

void MaxPool::forward(const Source& input, const Sink& output, std::uint8_t* argmax) const {
  team_.parallel_for(output_rows_.count(), [&](long task, int thread) {
    const Matrix pooled{team_.scratch(Scratch::per_thread, thread), channels_};
    std::array window{pooled.from(output_.width, 0), pooled.from(output_.width + input_.width, 0),
                      pooled.from(output_.width + 2 * input_.width, 0)};
    for (long row = output_rows_[task].begin; row < output_rows_[task].end(); ++row) {
      const long top = 2 * (row % output_.height) - 1, first = top < 0 ? 1 : 0;
      const Interval rows{first, std::min(input_.height - top, 3L) - first};
      // The previous window's bottom row is this window's top row.
      std::swap(window[0], window[2]);
      for (long dy = row == output_rows_[task].begin ? first : 1; dy < rows.end(); ++dy) {
        const long pixel = (row / output_.height * input_.height + top + dy) * input_.width;
        input.read_range({{pixel, input_.width}, {0, channels_}}, window[dy]);
      }
      HWY_DYNAMIC_DISPATCH(pool_row)(window, rows, input_.width, {output_.width, channels_}, pooled,
                                     argmax + row * output_.width * channels_);
      output.write_range({{row * output_.width, output_.width}, {0, channels_}}, pooled, task);
    }
  });
}

void MaxPool::backward(const Source& output_gradient, const std::uint8_t* argmax,
                       const Sink& input_gradient) const {
  // Each input row gathers from the one or two output rows that cover it, so no two threads write one
  // element.
  team_.parallel_for(output_rows_.count(), [&](long task, int thread) {
    const Matrix gradients{team_.scratch(Scratch::per_thread, thread), channels_};
    const Matrix sums = gradients.from(output_.width, 0);
    const auto gather = [&](long row, long dy) {
      output_gradient.read_range({{row * output_.width, output_.width}, {0, channels_}}, gradients);
      HWY_DYNAMIC_DISPATCH(unpool_row)(gradients, argmax + row * output_.width * channels_,
                                       {output_.width, channels_}, dy, input_.width, sums);
    };
    for (long row = output_rows_[task].begin; row < output_rows_[task].end(); ++row) {
      const long y = row % output_.height;
      for (long dy = 1; dy < 3 && 2 * y - 1 + dy < input_.height; ++dy) {
        std::fill_n(sums.data, input_.width * channels_, 0.0F);
        gather(row, dy);
        if (dy == 2 && y + 1 < output_.height) gather(row + 1, 0);
        const long pixel = (row / output_.height * input_.height + 2 * y - 1 + dy) * input_.width;
        input_gradient.write_range({{pixel, input_.width}, {0, channels_}}, sums, task);
      }
    }
  });
}

}  // namespace trainer::cpu
#endif
