#include "backend/cpu/conv/image_patches.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/conv/image_patches.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// Copies `count` floats. The last vector overlaps the one before it, which is faster than a masked copy.
HWY_INLINE void copy_floats(const float* from, long count, float* to) {
  if (count < lanes) return hn::StoreN(hn::LoadN(floats, from, count), floats, to, count);
  for (long i = 0; i + lanes < count; i += lanes) store(load(from + i), to + i);
  store(load(from + count - lanes), to + count - lanes);
}

HWY_INLINE void zero_floats(float* to, long count) {
  for (long i = 0; i < count; i += lanes) store(hn::Zero(floats), to + i);
}

/// Each row of a patch is contiguous in the image, so a patch is copied row by row.
void copy_patches(const ConvShape shape, const float* images, PixelIndices pixels, Interval columns,
                  Matrix to) {
  const long patch_row = shape.kernel * shape.inputs, image_row = shape.width * shape.inputs;
  const long height = shape.output_height(), width = shape.output_width();
  const long last_line = columns.size - cache_line_floats;
  for (long row = 0, neighbors = 1; row < std::ssize(pixels); row += neighbors) {
    neighbors = 1;
    if (pixels[row] == no_pixel) {
      zero_floats(to[row], columns.size);
      continue;
    }
    const long output_row = pixels[row] / width, x = pixels[row] % width;
    while (x + neighbors < width && row + neighbors < std::ssize(pixels) &&
           pixels[row + neighbors] == pixels[row] + neighbors) {
      ++neighbors;
    }
    const long top = output_row % height * shape.stride - shape.padding();
    const auto left_of = [&](long i) { return ((x + i) * shape.stride - shape.padding()) * shape.inputs; };
    for (long i = 0; i < neighbors; ++i) {
      // In a patch that lies inside the image only the padding of the channels stays zero.
      const bool inside = top >= 0 && top + shape.kernel <= shape.height && left_of(i) >= 0 &&
                          left_of(i) + patch_row <= image_row;
      const long first = inside ? last_line : 0;
      zero_floats(to[row + i] + first, columns.size - first);
    }
    for (long dy = 0; dy < shape.kernel; ++dy) {
      const long y = top + dy;
      if (y < 0 || y >= shape.height) continue;
      const float* const from = images + (output_row / height * shape.height + y) * image_row;
      // The tile's columns cover [begin, end) of this patch row, and [first, last) of that is in the image.
      const long first_column = dy * patch_row - columns.begin, begin = std::max(-first_column, 0L),
                 end = std::min(columns.size - first_column, patch_row);
      for (long i = 0; i < neighbors; ++i) {
        const long left = left_of(i);
        const long first = std::max(begin, -left), last = std::min(end, image_row - left);
        if (first < last) {
          copy_floats(from + (left + first), last - first, to[row + i] + (first_column + first));
        }
      }
    }
  }
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(copy_patches);

void ImagePatches::read(PixelIndices pixels, Interval columns, Matrix to, Visit /*visit*/) const {
  HWY_DYNAMIC_DISPATCH(copy_patches)(shape_, images_, pixels, columns, to);
}

}  // namespace trainer::cpu
#endif
