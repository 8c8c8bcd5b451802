#include "data/pack.hpp"

#include <fmt/format.h>

#include "data/images/bad_image.hpp"
#include "data/images/decode.hpp"
#include "data/parallel.hpp"
#include "data/storage/pack_format.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

/// Parallel file systems are slow at small writes.
constexpr std::size_t write_size = 4 << 20;

struct CheckedImage {
  std::string bytes;
  std::string problem;
};

CheckedImage check(const Dataset& dataset, ReadAhead& files, std::size_t image, BadImages policy) {
  try {
    CheckedImage checked{.bytes = files.take(image)};
    Image decoded;
    if (policy != BadImages::keep) decode_image(checked.bytes, decoded);
    return checked;
  } catch (const BadImage& error) {
    return {.problem = fmt::format("{} {}", dataset.describe(image), error.what())};
  }
}

}  // namespace

std::size_t write_pack(const Dataset& dataset, const std::filesystem::path& path,
                       const PackOptions& options) {
  AtomicFile file(path);
  PackEncoder encoder;
  Index index(dataset.classes());
  std::string pending = PackEncoder::header();

  const auto append = [&](std::size_t image, const CheckedImage& checked) {
    if (options.on_progress) options.on_progress(image + 1);
    if (!checked.problem.empty() && options.bad_images == BadImages::refuse) {
      throw InputError(checked.problem + "; replace or remove it, or pass --skip-bad-images");
    }
    if (!checked.problem.empty() && options.bad_images == BadImages::leave_out) {
      print_warning(checked.problem + "; leaving it out");
      return;
    }
    index.add(dataset.name(image), dataset.label(image));
    encoder.add(checked.bytes);
    pending += checked.bytes;
    if (pending.size() < write_size) return;
    file.write(pending);
    pending.clear();
  };
  ReadAhead files(options.reads);
  files.start(dataset.size(), [&](std::size_t image) { return dataset.read(image); });
  produce_in_order(
      dataset.size(), [&](std::size_t image) { return check(dataset, files, image, options.bad_images); },
      append);
  if (index.size() == 0)
    throw InputError("every image is bad, so there is nothing to pack; check the folder");

  file.write(pending);
  try {
    file.write(encoder.finish(index, options.stamp));
  } catch (const FormatError& error) {
    throw InputError(fmt::format("{} {}; pack a smaller split", path.string(), error.what()));
  }
  file.commit();
  return index.size();
}

bool looks_like_pack(const std::filesystem::path& path) {
  return std::filesystem::is_regular_file(path) && MappedFile(path).text().starts_with(pack_magic);
}

}  // namespace trainer
