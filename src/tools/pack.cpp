// `trainer pack` checks a split and packs it into one file.
#include "data/pack.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/run_lock.hpp"
#include "data/archives/source_files.hpp"
#include "data/split_checks.hpp"
#include "data/storage/file_names.hpp"
#include "launch/launcher.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"
#include "support/progress.hpp"
#include "tools/tools.hpp"

namespace trainer {
namespace {

/// Only a pack is ever replaced, so the only input at risk is a source that is one.
void require_safe_pack_path(const PackCommandOptions& options) {
  if (is_same_file(options.file(), options.source()))
    throw InputError(
        fmt::format("the pack would overwrite its source, {}; name another file", options.source()));
  require_writable(options.file(), "FILE");
  if (std::filesystem::exists(options.file()) && !looks_like_pack(options.file()))
    throw InputError(fmt::format("{} exists and is not a pack; name another file", options.file()));
}

/// An empty folder usually means that a copy was interrupted, but a split for scoring may well lack a class.
std::unique_ptr<PackSource> with_all_classes(std::unique_ptr<PackSource> source,
                                             const SourceRequest& request) {
  const std::string split =
      split_in(request.split.empty() ? source->location().filename().string() : request.split);
  const std::vector<std::size_t> counts = source->index().images_per_class();
  const auto empty = std::ranges::find(counts, 0);
  if (empty != counts.end() && split != "val" && split != "test") {
    leave_out(request.listing,
              fmt::format("{} class(es) of {} have no images, such as {}", std::ranges::count(counts, 0),
                          source->location().string(), source->index().classes()[empty - counts.begin()]),
              "add them or remove the folders");
  }
  return source;
}

std::unique_ptr<PackSource> open_source(const SourceRequest& request, ReadAhead::Options reads) {
  const SourceFiles files = find_source_files(request);
  if (!files.paths.empty() && is_parquet(files.paths.front())) return open_parquet(files, request);
  if (request.listing.labels.empty() && !request.listing.label_column.empty())
    throw InputError(
        "--label-column is about parquet files or a list of labels; give --labels, or leave it out");
  if (!files.paths.empty()) return with_all_classes(open_archives(files, request), request);
  const std::filesystem::path folder =
      request.split.empty() ? request.path : find_split_folder(FoldersOnDisk(), request.path, request);
  Dataset dataset = Dataset::open_with_own_classes(folder, request.listing);
  reads = affordable_reads(reads, dataset);
  const bool is_pack = dataset.is_packed();
  std::unique_ptr<PackSource> source = std::make_unique<DatasetSource>(std::move(dataset), reads);
  return is_pack ? std::move(source) : with_all_classes(std::move(source), request);
}

std::string describe_shrinking(const PackCounts& packed, int max_side) {
  if (packed.shrunk == 0)
    return fmt::format("No image has a side over {} pixels, so none was changed", max_side);
  return fmt::format(
      "--max-side changed {} of them: they are now JPEGs of quality {} with a longer side of {} pixels, so "
      "results will differ from the source's",
      packed.shrunk, shrunk_jpeg_quality, max_side);
}

}  // namespace

void pack(const PackCommandOptions& options, const Job& job) {
  if (detect_launcher().tasks > 1) {
    throw InputError("trainer pack is one process with threads; start it with one task, as in srun -n1 -c16");
  }
  require_safe_pack_path(options);
  const std::unique_ptr<RunLock> lock = lock_output(options.file(), "FILE", job.world.cpus());
  const auto check_for_stop = [&job] {
    // Unwinding deletes the partial file, which may be as large as the data set.
    if (job.signals.received()) throw Error("stopped by a signal, so no pack was written; run this again");
  };
  std::filesystem::path path = options.source();
  if (!path.has_filename()) path = path.parent_path();
  const std::unique_ptr<PackSource> source = open_source(
      {path,
       options.split(),
       {options.labels(), options.label_column(), options.skip_bad_images()},
       check_for_stop},
      {.threads = options.io_threads(), .on_thread_start = [&job] { job.world.cpus().bind_this_thread(); }});
  const Index& index = source->index();
  print_line(describe_classes(index));
  require_distinct_classes(index, source->location());
  remove_partial_files(options.file());

  PackCounts packed;
  {
    Progress progress("Packing", index.size());
    const auto on_progress = [&](std::size_t done) {
      check_for_stop();
      progress.show(done);
    };
    packed = write_pack(*source, options.file(),
                        {.bad_images = options.skip_bad_images() ? BadImages::leave_out : BadImages::refuse,
                         .max_side = options.max_side(),
                         .on_progress = on_progress});
  }
  const std::size_t skipped = index.size() - packed.images;
  print_line(fmt::format("Packed {} images of {} classes into {} ({:.1f} MB){}", packed.images,
                         index.classes().size(), options.file(),
                         std::filesystem::file_size(options.file()) / 1e6,
                         skipped == 0 ? "" : fmt::format("; left out {} bad", skipped)));
  if (const std::optional<int> max_side = options.max_side())
    print_line(describe_shrinking(packed, *max_side));
}

}  // namespace trainer
