#include <algorithm>
#include <cmath>

#include "backend/conformance/reference.hpp"

namespace trainer::conformance::reference {
namespace {

/// Returns the weight of each of `stored` pixels in pixel `position` of `resized`. The weights form a
/// triangle that reaches one pixel to each side of the centre, or a Catmull-Rom spline that reaches two, in
/// whichever image has the larger pixels.
Values filter_weights(Interpolation filter, int stored, int resized, int position) {
  const double ratio = static_cast<double>(stored) / resized;
  Values weights(stored);
  double total = 0;
  for (int i = 0; i < stored; ++i) {
    const double x = std::abs(i + 0.5 - (position + 0.5) * ratio) / std::max(ratio, 1.0);
    const double spline =
        x < 1 ? (1 - x) * (1 + x - 1.5 * x * x) : (x < 2 ? (1 - x) * (2 - x) * (2 - x) / 2 : 0);
    weights[i] = filter == Interpolation::bicubic ? spline : std::max(0.0, 1 - x);
    total += weights[i];
  }
  for (double& weight : weights) weight /= total;
  return weights;
}

void append_pixel(const std::uint8_t* image, const Values& rows, const Values& columns,
                  const Preprocessing& preprocessing, Values& result) {
  for (std::size_t channel = 0; channel < 3; ++channel) {
    double sum = 0;
    for (std::size_t y = 0; y < rows.size(); ++y) {
      for (std::size_t x = 0; rows[y] != 0 && x < columns.size(); ++x) {
        sum += rows[y] * columns[x] * image[(y * columns.size() + x) * 3 + channel];
      }
    }
    result.push_back((std::clamp(sum / 255, 0.0, 1.0) - preprocessing.mean[channel]) /
                     preprocessing.deviation[channel]);
  }
}

Values input_of(const Sample& sample, const std::uint8_t* pixels, const Preprocessing& preprocessing,
                int image_size) {
  Values result;
  for (int y = 0; y < image_size; ++y) {
    const Values rows =
        filter_weights(preprocessing.interpolation, sample.height, sample.resized_height, sample.top + y);
    for (int x = 0; x < image_size; ++x) {
      const int column = sample.left + (sample.flip ? image_size - 1 - x : x);
      append_pixel(pixels + sample.offset, rows,
                   filter_weights(preprocessing.interpolation, sample.width, sample.resized_width, column),
                   preprocessing, result);
      if (sample.erased.contains(x, y)) std::fill(result.end() - 3, result.end(), 0);
    }
  }
  return result;
}

}  // namespace

Values input(const Batch& batch, int image_size) {
  std::vector<Values> images;
  images.reserve(batch.size);
  for (int image = 0; image < batch.size; ++image)
    images.push_back(input_of(batch.samples[image], batch.pixels, batch.preprocessing, image_size));
  Values result;
  const Values* before = &images.back();
  for (const Values& own : images) {
    for (int i = 0; i < 3 * image_size * image_size; ++i) {
      const double share =
          batch.mix.box.contains(i / 3 % image_size, i / 3 / image_size) ? batch.mix.share : 0;
      result.push_back((1 - share) * own[i] + share * (*before)[i]);
    }
    before = &own;
  }
  return result;
}

}  // namespace trainer::conformance::reference
