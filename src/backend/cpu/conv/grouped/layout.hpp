// A grouped 3x3 convolution runs as small dense products, each on a block of channels that holds whole groups
// and whole cache lines. The filter of a block of narrow groups is block-diagonal.
//
// The batch's pixels are laid out in one line of positions, with zeros after each row and each image. A tap
// is then an offset along that line, and with a block's channels contiguous, so are the three taps of a row.
// Every pixel is read once, and the products take their operands from that copy in place.
#pragma once

#include "backend/cpu/conv/conv_shape.hpp"
#include "backend/cpu/gemm/gemm_method.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

class GroupedLayout {
 public:
  /// Says which tensor's pixels are meant. An output lies on the position of its window's centre.
  enum class Side { input, output };
  /// Stands for `count` positions, `step` apart.
  struct Positions {
    long first = 0;
    long count = 0;
    long step = 1;
  };

  /// A product takes this many positions at most, and a task about this many channels.
  static constexpr long chunk_positions = max_pixel_indices;
  static constexpr long task_channels = 128;

  /// The shape must be a ResNeXt's: 3x3, with a stride of 1 or 2, and as many outputs as inputs in whole
  /// blocks.
  explicit GroupedLayout(const ConvShape& shape);

  const ConvShape& shape() const { return shape_; }
  long block() const { return block_; }
  /// The other methods scale whole rows, which overlap here.
  GemmMethod method() const { return shape_.type == ElementType::bf16 ? GemmMethod::bf16 : GemmMethod::fp32; }
  long positions() const { return shape_.batch * period_ * pitch_; }
  /// Returns the positions that the windows around `centres` cover.
  Positions windows(Positions centres) const {
    return {centres.first - pitch_ - 1, (centres.count - 1) * centres.step + 2 * pitch_ + 3};
  }

  /// Calls work(pixels, index of the first) for consecutive parts of `positions`.
  template <typename Work>
  void for_each_part(Side side, Positions positions, const Work& work) const {
    PixelIndexBuffer buffer;
    for (long done = 0; done < positions.count; done += max_pixel_indices) {
      const Positions part{positions.first + done * positions.step,
                           std::min(positions.count - done, max_pixel_indices), positions.step};
      work(locate(side, part, buffer), done);
    }
  }

  /// Returns the memory that read_windows() needs.
  long windows_floats(long step, long channels) const {
    return (windows({0, chunk_positions, step}).count + max_pixel_indices) * Matrix::stride_for(channels);
  }
  /// Copies the windows around `centres` to `memory`, block after block, packed along the channels.
  void read_windows(const Source& source, Side side, Positions centres, Interval channels, GemmMethod packing,
                    float* memory) const;
  /// Returns that copy as a matrix with a row for each centre, which has one row of the window in one block.
  Matrix window_row(float* memory, Positions centres, GemmMethod packing, long block_index, long row) const {
    const long width = packed_depth(block_, packing);
    return {memory + (block_index * windows(centres).count + row * pitch_) * width, centres.step * width};
  }
  void prefetch(const auto& source_or_sink, Side side, Positions positions, Interval channels,
                PrefetchQueue& queue) const {
    for_each_part(side, positions,
                  [&](PixelIndices pixels, long) { source_or_sink.prefetch(pixels, channels, queue); });
  }

 private:
  PixelIndices locate(Side side, Positions positions, PixelIndexBuffer& buffer) const;

  ConvShape shape_;
  long block_;
  long pitch_;   // The positions of a row.
  long period_;  // The rows of an image.
};

}  // namespace trainer::cpu
