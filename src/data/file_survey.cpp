#include "data/file_survey.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "support/checksum.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

/// Runs `describe` on the images from `first` up to `end` on many threads, and hands what it wrote for each
/// to `take`, in order.
void for_each_file(std::size_t first, std::size_t end, const PassOptions& options,
                   const std::function<void(std::size_t, ByteWriter&)>& describe,
                   const std::function<void(ByteReader&)>& take) {
  // Handing over one file at a time would cost more than a local stat().
  constexpr std::size_t group = 16;
  const std::size_t groups = (end - first + group - 1) / group;
  ReadAhead files(options.reads);
  files.start(groups, [&](std::size_t item) {
    ByteWriter writer;
    for (std::size_t image = first + item * group; image < std::min(first + (item + 1) * group, end); ++image)
      describe(image, writer);
    return writer.take();
  });
  for (std::size_t item = 0; item < groups; ++item) {
    const std::string bytes = files.take(item);
    for (ByteReader reader(bytes); !reader.done();) take(reader);
    options.on_progress(0);
  }
}

struct FolderVersion {
  std::uint64_t bytes = 0;
  std::uint64_t to_the_second = 0;  ///< tar and Lustre keep no finer times.
  std::uint64_t exact = 0;
};

FolderVersion version_of_folder(const Dataset& folder, const PassOptions& options) {
  FolderVersion version;
  const auto describe = [&](std::size_t image, ByteWriter& writer) {
    struct stat status{};
    if (stat((folder.path() / folder.name(image)).c_str(), &status) != 0) status = {};
    for (const std::int64_t field : {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec})
      writer.number(field);
  };
  for_each_file(0, folder.size(), options, describe, [&](ByteReader& reader) {
    const std::uint64_t size = reader.number(), seconds = reader.number(), nanoseconds = reader.number();
    version = {version.bytes + size, chain_checksums(chain_checksums(version.to_the_second, size), seconds),
               chain_checksums(version.exact, nanoseconds)};
  });
  version.exact = chain_checksums(version.exact, version.to_the_second);
  return version;
}

std::uint64_t checksum_of_all(const Dataset& dataset, const PassOptions& options) {
  std::uint64_t sum = 0;
  for (const std::uint64_t own : read_checksums(dataset, 0, dataset.size(), options))
    sum = chain_checksums(sum, own);
  return sum;
}

SurveyedSplit survey(const Dataset& dataset, const PassOptions& options) {
  constexpr std::uint64_t most_bytes_to_read = 1 << 30;
  if (dataset.has_checksums()) return {checksum_of_all(dataset, options)};
  const FolderVersion version = version_of_folder(dataset, options);
  if (version.bytes > most_bytes_to_read) return {.times = version.to_the_second};
  return {checksum_of_all(dataset, options), 0};
}

}  // namespace

Checksums read_checksums(const Dataset& dataset, std::size_t first, std::size_t end,
                         const PassOptions& options) {
  Checksums sums;
  for_each_file(
      first, end, {dataset.has_checksums() ? ReadAhead::Options() : options.reads, options.on_progress},
      [&](std::size_t image, ByteWriter& writer) { writer.number(dataset.image_checksum(image)); },
      [&](ByteReader& reader) { sums.push_back(reader.number()); });
  return sums;
}

std::uint64_t stamp_of(const Dataset& dataset, const PassOptions& options) {
  return dataset.has_checksums() ? checksum_of_all(dataset, options)
                                 : version_of_folder(dataset, options).exact;
}

FileSurvey::FileSurvey(std::vector<Dataset> splits, const ReadAhead::Options& reads)
    : result_(std::async(std::launch::async, [this, reads, splits = std::move(splits)]() mutable {
        if (reads.on_thread_start) reads.on_thread_start();
        const auto on_progress = [this](std::size_t /*done*/) {
          if (is_cancelled_) throw Error("the survey of the files was cancelled");
          has_advanced_ = true;
        };
        std::vector<SurveyedSplit> results;
        for (const Dataset& split : std::exchange(splits, {}))
          results.push_back(survey(split, {reads, on_progress}));
        return results;
      })) {}

}  // namespace trainer
