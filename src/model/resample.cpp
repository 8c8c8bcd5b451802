// Each output row is made by blending the source rows that it covers, and then the columns of that blend.
// Both stay in the L1 cache.
#include "model/resample.hpp"

#include <cmath>
#include <cstring>

namespace trainer {
namespace {

/// A pixel fills one SSE or NEON register with red, green, blue and a lane that is ignored.
using Pixel = float __attribute__((vector_size(16)));

struct Affine {
  Pixel scale;
  Pixel shift;
};

Affine normalization() {
  Affine affine{};
  for (int c = 0; c < 3; ++c) {
    affine.scale[c] = 1 / (255 * pixel_deviation[c]);
    affine.shift[c] = -pixel_mean[c] / pixel_deviation[c];
  }
  return affine;
}

/// `Taps` is the filter's length, so that the compiler can unroll it, or 0 for any length.
template <int Taps, class Filter>
void blend_columns(const Filter& filter, const float* row, Affine affine, float* out) {
  const int taps = Taps > 0 ? Taps : filter.taps;
  const int* starts = filter.starts.data();
  const float* weights = filter.weights.data();
  const auto blend = [=](std::size_t x) {
    Pixel sum{};
    for (int k = 0; k < taps; ++k) {
      Pixel pixel;
      std::memcpy(&pixel, row + 3 * (starts[x] + k), sizeof pixel);
      pixel *= weights[x * taps + k];
      sum = k == 0 ? pixel : sum + pixel;
    }
    return sum * affine.scale + affine.shift;
  };
  // Each pixel overwrites the spare lane of the one before. The last must not reach into the next row.
  const std::size_t last = filter.starts.size() - 1;
  for (std::size_t x = 0; x < last; ++x) {
    const Pixel pixel = blend(x);
    std::memcpy(out + 3 * x, &pixel, sizeof pixel);
  }
  const Pixel pixel = blend(last);
  std::memcpy(out + 3 * last, &pixel, 3 * sizeof(float));
}

template <class Filter>
void resize_row(const Filter& filter, const float* row, Affine affine, float* out) {
  constexpr std::array kernels{blend_columns<0, Filter>, blend_columns<1, Filter>, blend_columns<2, Filter>,
                               blend_columns<3, Filter>, blend_columns<4, Filter>, blend_columns<5, Filter>};
  kernels[filter.taps < static_cast<int>(kernels.size()) ? filter.taps : 0](filter, row, affine, out);
}

}  // namespace

Resampler::Resampler(int image_size) : image_size_(image_size), line_(3 * image_size) {
  const int side = max_sample_side(image_size);
  for (Filter* filter : {&rows_, &columns_}) {
    filter->starts.reserve(image_size);
    filter->weights.reserve(2 * (side + image_size));
  }
  blended_.reserve(3 * side + 1);
}

void Resampler::Filter::plan(int input, int resized, int first, int count, bool reversed) {
  const double scale = static_cast<double>(input) / resized;
  const double radius = std::max(scale, 1.0);
  taps = input == resized ? 1 : std::min(static_cast<int>(std::ceil(2 * radius)), input);
  starts.resize(count);
  weights.resize(static_cast<std::size_t>(count) * taps);

  for (int i = 0; i < count; ++i) {
    const double center = (first + (reversed ? count - 1 - i : i) + 0.5) * scale - 0.5;
    starts[i] = std::clamp(static_cast<int>(std::floor(center - radius)) + 1, 0, input - taps);
    float* weight = &weights[static_cast<std::size_t>(i) * taps];
    float sum = 0;
    for (int k = 0; k < taps; ++k) {
      weight[k] = static_cast<float>(std::max(radius - std::abs(starts[i] + k - center), 0.0));
      sum += weight[k];
    }
    for (int k = 0; k < taps; ++k) weight[k] /= sum;
  }
}

void Resampler::plan(const Sample& sample, int first_row, int end_row) {
  rows_.plan(sample.height, sample.resized_height, sample.top + first_row, end_row - first_row, false);
  columns_.plan(sample.width, sample.resized_width, sample.left, image_size_, sample.flip);
  blended_.resize(3 * sample.width + 1);
}

void Resampler::blend_rows(const std::uint8_t* source, std::size_t stride, int row) {
  const auto [leftmost, rightmost] = std::minmax(columns_.starts.front(), columns_.starts.back());
  const int count = 3 * (rightmost + columns_.taps - leftmost);
  const float* weights = &rows_.weights[static_cast<std::size_t>(row) * rows_.taps];
  const std::uint8_t* top = source + rows_.starts[row] * stride + 3 * leftmost;
  float* __restrict sum = &blended_[3 * leftmost];

  std::fill_n(sum, count, 0.0F);
  for (int k = 0; k < rows_.taps; ++k) {
    const std::uint8_t* __restrict values = top + k * stride;
    const float weight = weights[k];
    if (weight == 0) continue;
    for (int i = 0; i < count; ++i) sum[i] += weight * values[i];
  }
}

void Resampler::normalize(const Sample& sample, const std::uint8_t* pixels, int first_row, int end_row,
                          float* image) {
  plan(sample, first_row, end_row);
  const Affine affine = normalization();
  for (int row = first_row; row < end_row; ++row) {
    blend_rows(pixels + sample.offset, 3 * sample.width, row - first_row);
    resize_row(columns_, blended_.data(), affine, image + row * line_.size());
  }
}

void Resampler::render(const Sample& sample, const std::uint8_t* source, std::size_t stride,
                       std::uint8_t* image) {
  plan(sample, 0, image_size_);
  const Affine round_to_nearest{Pixel{} + 1.0F, Pixel{} + 0.5F};
  for (int row = 0; row < image_size_; ++row) {
    blend_rows(source, stride, row);
    resize_row(columns_, blended_.data(), round_to_nearest, line_.data());
    std::transform(line_.begin(), line_.end(), image + row * line_.size(),
                   [](float value) { return static_cast<std::uint8_t>(value); });
  }
}

}  // namespace trainer
