#include "backend/cpu/image_patches.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/image_patches.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// Each row of a patch is one run in the image. Away from the edges whole vectors copy it, and the next run
/// overwrites what they spill.
void copy_patch(const ConvShape& shape, const float* image, long top, long left, float* patch) {
  const long run = shape.kernel * shape.inputs, image_row = shape.width * shape.inputs;
  const long begin = left * shape.inputs;
  const bool inside = begin >= 0 && begin + run <= image_row;
  for (long y = top; y < top + shape.kernel; ++y, patch += run) {
    const bool exists = y >= 0 && y < shape.height;
    if (exists && inside) {
      for (long i = 0; i < run; i += lanes) store(load(image + y * image_row + begin + i), patch + i);
    } else {
      for (long i = 0, x = begin; i < run; ++i, ++x) {
        patch[i] = exists && x >= 0 && x < image_row ? image[y * image_row + x] : 0;
      }
    }
  }
  for (long i = 0; i < line_floats; i += lanes) store(hn::Zero(floats), patch + i);
}

void copy_patches(const ConvShape shape, const float* images, Pixels pixels, Span columns, Matrix to) {
  // A patch is put together some rows before it is used: loads stall on stores that they only overlap.
  constexpr long group = 8, largest_patch = 256;
  HWY_ASSERT(shape.patch_size() + line_floats <= largest_patch);
  alignas(64) std::array<std::array<float, largest_patch>, group> patches;
  const unsigned height = shape.output_height(), width = shape.output_width();
  for_chunks({0, std::ssize(pixels)}, group, [&](Span rows) HWY_ATTR {
    for (long i = 0; i < rows.size; ++i) {
      const long pixel = pixels[rows.begin + i];
      if (pixel == no_pixel) {
        patches[i] = {};
        continue;
      }
      const long line = pixel / width;
      copy_patch(shape, images + line / height * shape.height * shape.width * shape.inputs,
                 line % height * shape.stride - shape.padding(),
                 pixel % width * shape.stride - shape.padding(), patches[i].data());
    }
    for (long i = 0; i < rows.size; ++i) {
      for (long c = 0; c < columns.size; c += lanes) {
        store(load(&patches[i][columns.begin + c]), to[rows.begin + i] + c);
      }
    }
  });
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(copy_patches);

ConvShape ImagePatches::pointwise(const ConvShape& shape) {
  ConvShape result = shape;
  result.height = shape.output_height();
  result.width = shape.output_width();
  result.inputs = shape.patch_size();
  result.kernel = result.stride = 1;
  return result;
}

void ImagePatches::read(Pixels pixels, Span columns, Matrix to, Visit /*visit*/) const {
  HWY_DYNAMIC_DISPATCH(copy_patches)(shape_, images_, pixels, columns, to);
}

}  // namespace trainer::cpu
#endif
