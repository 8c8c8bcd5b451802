#include "backend/cpu/layers/average_pool.hpp"

#include <span>

#include "backend/cpu/runtime/matrix_copy.hpp"
#include "backend/cpu/stream/partial_sums.hpp"

namespace trainer::cpu {
namespace {

constexpr long window_pixels = 4;

void divide_by_pixels(PixelIndices window, std::span<float> values) {
  const float share = 1.0F / std::ssize(window);
  for (float& value : values) value *= share;
}

}  // namespace

AveragePool::AveragePool(ThreadTeam& team, const AveragePoolLayer& layer, long batch)
    : team_(team),
      input_(layer.input.shape),
      output_(layer.output.shape),
      channels_(padded(input_.channels)),
      output_rows_(Partition::by_count(batch * output_.height, team.target_task_count())) {
  team.reserve(Scratch::per_thread, window_pixels * channels_);
  PartialSums::reserve(team, output_rows_.count(), channels_);
}

template <typename Work>
void AveragePool::for_each_window(const Sink& sink, const Work& work) const {
  team_.parallel_for(output_rows_.count(), [&](long task, int thread) {
    const Interval rows = output_rows_[task];
    for (long pixel = rows.begin * output_.width; pixel < rows.end() * output_.width; ++pixel) {
      const long row = pixel / output_.width, top = row % output_.height * 2,
                 left = pixel % output_.width * 2;
      std::array<long, window_pixels> window{};
      long* end = window.data();
      for (long y = top; y < std::min<long>(top + 2, input_.height); ++y) {
        for (long x = left; x < std::min<long>(left + 2, input_.width); ++x)
          *end++ = (row / output_.height * input_.height + y) * input_.width + x;
      }
      work(PixelIndices(&pixel, 1), PixelIndices(window.data(), end),
           team_.scratch(Scratch::per_thread, thread), task);
    }
    sink.finish_task({output_rows_}, task);
  });
}

void AveragePool::forward(const Source& input, const Sink& output) const {
  for_each_window(output, [&](PixelIndices pixel, PixelIndices window, float* values, long slot) {
    input.read(window, {0, channels_}, {values, channels_}, Visit::again);
    copy_matrix({values + channels_, channels_}, {std::ssize(window) - 1, channels_}, {values, 0}, true);
    divide_by_pixels(window, std::span(values, channels_));
    output.write(pixel, {0, channels_}, {values, channels_}, slot);
  });
}

void AveragePool::backward(const Source& output_gradient, const Sink& input_gradient) const {
  for_each_window(input_gradient, [&](PixelIndices pixel, PixelIndices window, float* values, long slot) {
    output_gradient.read(pixel, {0, channels_}, {values, channels_}, Visit::again);
    divide_by_pixels(window, std::span(values, channels_));
    // A stride of 0 gives every pixel the same row.
    input_gradient.write(window, {0, channels_}, {values, 0}, slot);
  });
}

}  // namespace trainer::cpu
