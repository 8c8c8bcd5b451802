#include "tools/inference/mistakes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "model/resample.hpp"

namespace trainer {
namespace {

constexpr int picture_side = 128;
constexpr std::size_t line_bytes = 64;

std::vector<std::string> picture_of(const Batch& batch) {
  const Sample& sample = batch.samples[0];
  Image image{picture_side, picture_side, std::vector<std::uint8_t>(3L * picture_side * picture_side)};
  Resampler(picture_side)
      .render(sample, batch.pixels + sample.offset, 3L * sample.width, image.pixels.data());
  const std::string jpeg = encode_jpeg(image);
  std::vector<std::string> lines;
  for (std::size_t first = 0; first < jpeg.size(); first += line_bytes) {
    const std::string line = jpeg.substr(first, line_bytes);
    lines.push_back(
        fmt::format("%{:02x}", fmt::join(std::vector<std::uint8_t>(line.begin(), line.end()), "%")));
  }
  return lines;
}

}  // namespace

std::vector<Mistake> worst_mistakes(std::span<const Prediction> predictions, std::size_t most,
                                    const Dataset& images, LoaderOptions options) {
  std::vector<Prediction> wrong;
  std::ranges::copy_if(predictions, std::back_inserter(wrong),
                       [&](const Prediction& one) { return one.output != images.label(one.image); });
  std::ranges::stable_sort(wrong, std::greater(), &Prediction::loss);
  wrong.resize(std::min(wrong.size(), most));
  if (wrong.empty()) return {};

  options.image_size = picture_side;
  options.batch_size = 1;
  options.threads = options.io_threads = 0;
  options.skip_bad_images = false;
  const std::unique_ptr<Loader> loader = make_loader(images, options);
  std::vector<Mistake> mistakes;
  for (const auto& [image, output, probability, loss] : wrong) {
    loader->start({.first = image, .batches = 1});
    mistakes.push_back({std::string(images.name(image)), class_name(images.classes(), images.label(image)),
                        class_name(images.classes(), output), probability, loss, picture_of(loader->next())});
  }
  return mistakes;
}

}  // namespace trainer
