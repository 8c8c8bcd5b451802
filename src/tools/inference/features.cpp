#include "tools/inference/features.hpp"

#include <fmt/format.h>

#include <optional>

#include "comm/collective.hpp"
#include "support/files.hpp"

namespace trainer {
// Version 1.0 of the format has the header's length, here 118, in two bytes. NumPy sorts the keys.
std::string FeatureCollector::signature() {
  return fmt::format("\x93NUMPY\x01{0}\x76{0}{{'fortran_order': False, 'descr': '<f4', ", '\0');
}

void FeatureCollector::add(std::span<const std::size_t> images, std::span<const float> features) {
  rounds_.at(images.front() / round_images_)
      .assign(reinterpret_cast<const char*>(features.data()), images.size() * channels_ * sizeof(float));
}

void FeatureCollector::write(const std::filesystem::path& path, std::size_t rows, Communicator& ranks,
                             const std::function<void()>& on_progress) const {
  std::optional<AtomicFile> file;
  const std::string header = fmt::format("{}'shape': ({}, {})}}", signature(), rows, channels_);
  on_root(ranks, [&] { file.emplace(path).write(header + std::string(127 - header.size(), ' ') + '\n'); });
  for (const std::string& own : rounds_) {
    const std::vector<std::string> batches = ranks.gather(own);
    on_root(ranks, [&] {
      for (const std::string& batch : batches) file->write(batch);
    });
    on_progress();
  }
  on_root(ranks, [&] { file->commit(); });
}

}  // namespace trainer
