// data_probe list SPLIT                        prints each image's name and class
// data_probe crops WIDTH HEIGHT COUNT          prints the random crops of an epoch's first positions
// data_probe load SPLIT TRANSFORM SIZE OUTPUT  writes each image's input as float32 [row][column][3]
#include <fmt/format.h>

#include <map>
#include <string>
#include <vector>

#include "data/dataset.hpp"
#include "data/shuffle.hpp"
#include "data/transform.hpp"
#include "model/resample.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

void list(const Dataset& dataset) {
  for (std::size_t i = 0; i < dataset.size(); ++i) {
    fmt::print("{}\t{}\n", dataset.name(i), dataset.classes()[dataset.label(i)]);
  }
}

void print_crops(int width, int height, std::uint64_t count) {
  for (std::uint64_t position = 0; position < count; ++position) {
    Random random{sample_stream, 0, 0, position};
    const auto [x, y, sample] = plan_crop(Transform::random_crop, width, height, 1, random);
    fmt::print("{} {} {} {} {:d}\n", y, x, sample.height, sample.width, sample.flip);
  }
}

void load(const Dataset& dataset, const std::string& transform, int size, const std::string& output) {
  const std::map<std::string, Transform> transforms{{"random_crop", Transform::random_crop},
                                                    {"center_crop", Transform::center_crop},
                                                    {"resize", Transform::resize}};
  const auto loader =
      make_loader(dataset, {.image_size = size, .batch_size = 1, .transform = transforms.at(transform)});
  Resampler resampler(size);
  std::vector<float> input(3 * size * size);
  AtomicFile file(output);
  loader->start({.stride = 1, .batches = dataset.size()});
  for (std::size_t i = 0; i < dataset.size(); ++i) {
    const Batch batch = loader->next();
    resampler.normalize(batch.samples[0], batch.pixels, 0, size, input.data());
    file.write(std::as_bytes(std::span(input)));
  }
  file.commit();
}

void run(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "list") {
    list(Dataset::open(words[1]));
  } else if (words.size() == 4 && words[0] == "crops") {
    print_crops(std::stoi(words[1]), std::stoi(words[2]), std::stoi(words[3]));
  } else if (words.size() == 5 && words[0] == "load") {
    load(Dataset::open(words[1]), words[2], std::stoi(words[3]), words[4]);
  } else {
    throw Error("unknown command; see the top of probe.cpp");
  }
}

}  // namespace
}  // namespace trainer

int main(int argc, char** argv) {
  try {
    trainer::run({argv + 1, argv + argc});
  } catch (const trainer::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return static_cast<int>(error.code());
  }
}
