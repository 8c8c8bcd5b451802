#include "backend/cpu/layers/max_pool.hpp"

#include "backend/cpu/layers/max_pool_rows.hpp"
#include "backend/cpu/stream/partial_sums.hpp"

namespace trainer::cpu {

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
      pool_row(window, rows, input_.width, {output_.width, channels_}, pooled,
               argmax + row * output_.width * channels_);
      output.write_range({{row * output_.width, output_.width}, {0, channels_}}, pooled, task);
    }
    output.finish_task({output_rows_}, task);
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
      unpool_row(gradients, argmax + row * output_.width * channels_, {output_.width, channels_}, dy,
                 input_.width, sums);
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
    input_gradient.finish_task({output_rows_}, task);
  });
}

}  // namespace trainer::cpu
