// data_probe list SPLIT                      prints each image's name and class
// data_probe crops WIDTH HEIGHT COUNT SCALE  prints the random crops of an epoch's first positions
// data_probe draws COUNT                     prints the draws of TrivialAugment for those positions
// data_probe trivial SIZE INPUT OUTPUT       writes what each draw makes of an image of RGB bytes
// data_probe load SPLIT TRANSFORM SIZE OUTPUT [NAME=NUMBER...]
//     writes each position's input as float32 [row][column][3], and prints its image, target and boxes
#include <fmt/format.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.hpp"
#include "data/image_sample.hpp"
#include "data/shuffle.hpp"
#include "data/transform.hpp"
#include "data/trivial_augment.hpp"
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

void print_crops(int width, int height, std::uint64_t count, double scale) {
  const LoaderOptions options{.image_size = 1, .transform = Transform::random_crop, .min_crop_area = scale};
  for (std::uint64_t position = 0; position < count; ++position) {
    Random random{sample_stream, 0, 0, position};
    const auto [x, y, sample] = plan_crop(options, width, height, random);
    fmt::print("{} {} {} {} {:d}\n", y, x, sample.height, sample.width, sample.flip);
  }
}

void print_draws(std::uint64_t count) {
  for (std::uint64_t position = 0; position < count; ++position) {
    Random random{pixel_stream, 0, 0, position};
    const auto [operation, strength, is_negative] = TrivialAugment::draw(random);
    fmt::print("{} {} {:d}\n", static_cast<int>(operation), strength, is_negative);
  }
}

void apply_every_draw(int size, const std::string& input, const std::string& output) {
  const std::string original = read_file(input, 1);
  PixelEditor editor(size);
  AtomicFile file(output);
  for (int operation = 0; operation < TrivialAugment::operations; ++operation) {
    for (int strength = 0; strength <= TrivialAugment::highest_strength; ++strength) {
      for (const bool is_negative : {false, true}) {
        std::vector<std::uint8_t> image(original.begin(), original.end());
        TrivialAugment{static_cast<TrivialAugment::Operation>(operation), strength, is_negative}.apply(editor,
                                                                                                       image);
        file.write(std::as_bytes(std::span(image)));
      }
    }
  }
  file.commit();
}

std::string text_of(const Box& box) {
  return fmt::format("{} {} {} {}", box.left, box.top, box.right, box.bottom);
}

void load(const Dataset& dataset, const std::string& transform, int size, const std::string& output,
          std::span<const std::string> settings) {
  const std::map<std::string, Transform> transforms{{"random_crop", Transform::random_crop},
                                                    {"center_crop", Transform::center_crop},
                                                    {"resize", Transform::resize},
                                                    {"pad_crop", Transform::pad_crop}};
  std::map<std::string, double> numbers{{"batch", 1}, {"scale", 0.08}, {"crop", 0.875}, {"epochs", 1}};
  for (const std::string& setting : settings)
    numbers[setting.substr(0, setting.find('='))] = std::stod(setting.substr(setting.find('=') + 1));
  const auto batch_size = static_cast<std::size_t>(numbers["batch"]);
  const auto loader = make_loader(
      dataset,
      {.image_size = size,
       .batch_size = static_cast<int>(batch_size),
       .transform = transforms.at(transform),
       .min_crop_area = numbers["scale"],
       .center_share = numbers["crop"],
       .augmentation = {numbers["trivial"] > 0, numbers["erase"], numbers["mixup"], numbers["cutmix"]},
       .decoding = {numbers["pillow"] > 0 ? Decode::pillow : Decode::displayed,
                    sample_images(dataset, dataset.size(), {}).traits.grey_range},
       .preprocessing = {.interpolation =
                             numbers["bicubic"] > 0 ? Interpolation::bicubic : Interpolation::bilinear},
       .shuffle = numbers["shuffle"] > 0,
       .balance_classes = numbers["balance"] > 0,
       .seed = static_cast<std::uint64_t>(numbers["seed"])});

  Resampler resampler(size);
  std::vector<float> input(3 * size * size);
  AtomicFile file(output);
  const std::size_t batches = dataset.size() / batch_size;
  for (std::size_t number = 0; number < batches * static_cast<std::size_t>(numbers["epochs"]); ++number) {
    if (number % batches == 0) loader->start({static_cast<int>(number / batches), 0, batch_size, batches});
    const Batch batch = loader->next();
    for (int i = 0; i < batch.size; ++i) {
      resampler.normalize(batch, i, 0, size, input.data());
      file.write(std::as_bytes(std::span(input)));
      const auto& [label, other_label, other_share] = batch.samples[i].target;
      fmt::print("{} {} {} {} {} {} {}\n", loader->last_images()[i], label, other_label, other_share,
                 text_of(batch.samples[i].erased), text_of(batch.mix.box), batch.mix.share);
    }
  }
  file.commit();
}

void run(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "list") {
    list(Dataset::open(words[1]));
  } else if (words.size() == 5 && words[0] == "crops") {
    print_crops(std::stoi(words[1]), std::stoi(words[2]), std::stoi(words[3]), std::stod(words[4]));
  } else if (words.size() == 2 && words[0] == "draws") {
    print_draws(std::stoi(words[1]));
  } else if (words.size() == 4 && words[0] == "trivial") {
    apply_every_draw(std::stoi(words[1]), words[2], words[3]);
  } else if (words.size() >= 5 && words[0] == "load") {
    load(Dataset::open(words[1]), words[2], std::stoi(words[3]), words[4], std::span(words).subspan(5));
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
