// Writes a small data set in Tiny ImageNet's layout. A class is a hue and a texture, which any crop or
// flip keeps; brightness, scale, phase, noise and a disc of another colour differ from image to image.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <numbers>
#include <unordered_set>

#include "data/images/decode.hpp"
#include "demo_options.hpp"
#include "support/checksum.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/random.hpp"

namespace trainer::demo {
namespace {

namespace fs = std::filesystem;

/// It lists the hash_of() each file that this program made, and so may replace.
constexpr const char* marker = ".demo-data";
constexpr std::array outputs{"train", "val", "wnids.txt"};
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

/// `path` is relative to the data set's folder.
std::uint64_t hash_of(const fs::path& path, std::string_view bytes) {
  return checksum(bytes, checksum(path.native()));
}

void for_each_file(const DemoOptions& options,
                   const std::function<void(const fs::path&, std::string_view)>& visit) {
  const auto class_name = [](int label) { return fmt::format("n{:08}", label); };
  std::uint64_t count = 0;
  const auto visit_image = [&](const fs::path& path, int label) {
    ++count;
    visit(path, encode_jpeg(draw(label, options.classes, Random{count}),
                            {.greyscale = count % greyscale_every == 0}));
  };
  std::string class_list;
  for (int label = 0; label < options.classes; ++label) {
    const std::string name = class_name(label);
    class_list += name + "\n";
    for (int i = 0; i < options.train_per_class; ++i) {
      visit_image(fs::path("train") / name / "images" / fmt::format("{}_{}.JPEG", name, i), label);
    }
  }
  std::string annotations;
  for (int i = 0; i < options.classes * options.val_per_class; ++i) {
    const int label = i % options.classes;
    visit_image(fs::path("val/images") / fmt::format("val_{}.JPEG", i), label);
    annotations += fmt::format("val_{0}.JPEG\t{1}\t0\t0\t{2}\t{2}\n", i, class_name(label), side - 1);
  }
  visit("val/val_annotations.txt", annotations);
  visit("wnids.txt", class_list);
}

/// Throws InputError if generating anew would delete a file that this program did not make, or that has
/// changed.
void require_only_own_files(const DemoOptions& options) {
  const fs::path& root = options.folder;
  if (!fs::exists(root) || fs::is_empty(root)) return;
  if (!fs::exists(root / marker))
    throw InputError(fmt::format("{} holds other files; name a new or empty folder", root.string()));
  std::unordered_set<std::uint64_t> own;
  std::ifstream list(root / marker);
  for (std::uint64_t hash = 0; list >> hash;) own.insert(hash);
  // Without a list, what would only be written again is known to be ours.
  if (own.empty())
    for_each_file(options,
                  [&](const fs::path& path, std::string_view bytes) { own.insert(hash_of(path, bytes)); });

  const auto require_own = [&](const fs::path& path) {
    constexpr std::size_t most_mebibytes = 512;
    const fs::file_status status = fs::symlink_status(path);
    if (!fs::exists(status) || fs::is_directory(status)) return;
    if (fs::is_regular_file(status) &&
        own.contains(hash_of(path.lexically_relative(root), read_file(path, most_mebibytes))))
      return;
    throw InputError(fmt::format(
        "{} is not known as generated data, and would be deleted; move it, or name a new or empty folder",
        path.string()));
  };
  for (const char* name : outputs) {
    require_own(root / name);
    if (!fs::is_directory(root / name)) continue;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root / name)) require_own(entry);
  }
}

void generate(const DemoOptions& options) {
  const fs::path& root = options.folder;
  require_only_own_files(options);
  for (const char* name : outputs) fs::remove_all(root / name);
  fs::create_directories(root);
  std::ofstream list(root / marker);
  for_each_file(options, [&](const fs::path& path, std::string_view bytes) {
    // A file is listed before it is written, so that a run that was cut off can be repeated.
    if (!(list << hash_of(path, bytes) << '\n').flush())
      throw Error(fmt::format("cannot write to {}; check the space left", root.string()));
    save(root / path, bytes);
  });
  fmt::print("Generated {} images of {} classes in {}\n", options.images(), options.classes, root.string());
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
