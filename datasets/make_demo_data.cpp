// Writes a small data set in Tiny ImageNet's layout. A class is a hue and a texture, which any crop or
// flip keeps; brightness, scale, phase, noise and a disc of another colour differ from image to image.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <numbers>

#include "data/images/decode.hpp"
#include "demo_options.hpp"
#include "support/error.hpp"
#include "support/random.hpp"

namespace trainer::demo {
namespace {

namespace fs = std::filesystem;

/// Marks a folder as one that this program made, and so may replace.
constexpr const char* marker = ".demo-data";
constexpr int side = 64;
constexpr int greyscale_every = 53;
constexpr double turn = 2 * std::numbers::pi;

Image draw(int label, int classes, Random random) {
  const double hue = (label + random.uniform(-0.2, 0.2)) / classes;
  const double brightness = random.uniform(105, 150);
  const double frequency = turn / random.uniform(7, 12);
  const double phase = random.uniform(0, turn);
  const double disc_x = random.uniform(0, side);
  const double disc_y = random.uniform(0, side);
  const double disc_radius = random.uniform(4, 10);
  const double disc_hue = random.uniform();

  Image image{.width = side, .height = side};
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      const double across = std::sin(frequency * x + phase);
      const double down = std::sin(frequency * y + phase);
      const double texture = std::array{across, down, across * down}[label % 3];
      const bool in_disc = std::hypot(x - disc_x, y - disc_y) < disc_radius;
      for (int channel = 0; channel < 3; ++channel) {
        const double tint = std::cos(turn * ((in_disc ? disc_hue : hue) - channel / 3.0));
        const double value = brightness + 65 * tint + 35 * texture + random.uniform(-12, 12);
        image.pixels.push_back(static_cast<std::uint8_t>(std::clamp(value, 0.0, 255.0)));
      }
    }
  }
  return image;
}

/// This avoids write_file(), because thousands of syncs would dominate the run time.
void save(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes).flush())
    throw Error(fmt::format("cannot write {}; check the space left", path.string()));
}

void generate(const DemoOptions& options) {
  const fs::path& root = options.folder;
  if (fs::exists(root) && !fs::is_empty(root) && !fs::exists(root / marker)) {
    throw InputError(fmt::format("{} holds other files; name a new or empty folder", root.string()));
  }
  save(root / marker, "");
  fs::remove_all(root / "train");
  fs::remove_all(root / "val");

  const auto class_name = [](int label) { return fmt::format("n{:08}", label); };
  std::uint64_t count = 0;
  const auto save_image = [&](const fs::path& path, int label) {
    ++count;
    save(path, encode_jpeg(draw(label, options.classes, Random{count}),
                           {.greyscale = count % greyscale_every == 0}));
  };
  std::string class_list;
  for (int label = 0; label < options.classes; ++label) {
    const std::string name = class_name(label);
    class_list += name + "\n";
    for (int i = 0; i < options.train_per_class; ++i) {
      save_image(root / "train" / name / "images" / fmt::format("{}_{}.JPEG", name, i), label);
    }
  }
  std::string annotations;
  for (int i = 0; i < options.classes * options.val_per_class; ++i) {
    const int label = i % options.classes;
    save_image(root / "val" / "images" / fmt::format("val_{}.JPEG", i), label);
    annotations += fmt::format("val_{0}.JPEG\t{1}\t0\t0\t{2}\t{2}\n", i, class_name(label), side - 1);
  }
  save(root / "val" / "val_annotations.txt", annotations);
  save(root / "wnids.txt", class_list);
  fmt::print("Generated {} images of {} classes in {}\n", count, options.classes, root.string());
}

}  // namespace
}  // namespace trainer::demo

int main(int argc, char** argv) {
  try {
    if (const auto options = trainer::demo::parse_options({argv + 1, argv + argc}))
      trainer::demo::generate(*options);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "make-demo-data: {}\n", error.what());
    const auto* ours = dynamic_cast<const trainer::Error*>(&error);
    return static_cast<int>(ours != nullptr ? ours->code() : trainer::ExitCode::failed);
  }
}
