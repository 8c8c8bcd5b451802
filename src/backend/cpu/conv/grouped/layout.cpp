#include "backend/cpu/conv/grouped/layout.hpp"

#include <numeric>
#include <stdexcept>

#include "backend/cpu/gemm/operand_packing.hpp"
#include "backend/cpu/runtime/matrix_copy.hpp"

namespace trainer::cpu {

GroupedLayout::GroupedLayout(const ConvShape& shape)
    : shape_(shape),
      block_(std::lcm(shape.filter().inputs, cache_line_floats)),
      pitch_(round_up(shape.width + 1, shape.stride)),
      period_(round_up(shape.height + 1, shape.stride)) {
  if (shape.kernel != 3 || shape.stride > 2 || shape.inputs != shape.outputs || shape.inputs % block_ != 0)
    throw std::logic_error("a grouped convolution has no kernel");
}

PixelIndices GroupedLayout::locate(Side side, Positions positions, PixelIndexBuffer& buffer) const {
  const long shift = side == Side::output ? shape_.stride - 1 : 0;
  const long height = ceil_div(shape_.height, shift + 1), width = ceil_div(shape_.width, shift + 1);
  // The first windows begin in an image before the batch.
  const long first = positions.first + period_ * pitch_;
  long image = first / pitch_ / period_ - 1, y = first / pitch_ % period_, x = first % pitch_;
  for (long i = 0; i < positions.count; ++i) {
    const bool exists =
        image >= 0 && image < shape_.batch && y < shape_.height && x < shape_.width && ((x | y) & shift) == 0;
    buffer[i] = exists ? (image * height + (y >> shift)) * width + (x >> shift) : no_pixel;
    x += positions.step;
    if (x < pitch_) continue;
    x -= pitch_;
    if (++y < period_) continue;
    y = 0;
    ++image;
  }
  return PixelIndices(buffer).first(positions.count);
}

void GroupedLayout::read_windows(const Source& source, Side side, Positions centres, Interval channels,
                                 GemmMethod packing, float* memory) const {
  const Positions all = windows(centres);
  const long width = packed_depth(block_, packing);
  const Matrix wide{memory + all.count * channels.size, Matrix::stride_for(channels.size)};
  for_each_part(side, all, [&](PixelIndices pixels, long first) {
    source.read(pixels, channels, wide, Visit::again);
    for (long column = 0; column < channels.size; column += block_) {
      const Extent size{std::ssize(pixels), block_};
      const Matrix to{memory + (column / block_ * all.count + first) * width, width};
      if (packing == GemmMethod::fp32) {
        copy_matrix(wide.from(0, column), size, to);
      } else {
        pack_rows(packing, wide.from(0, column), size, to);
      }
    }
  });
}

}  // namespace trainer::cpu
