// `trainer pack` checks a split and packs it into one file.
#include "data/pack.hpp"

#include <fmt/format.h>

#include "comm/collective.hpp"
#include "commands/commands.hpp"
#include "config/flag_parser.hpp"
#include "config/members.hpp"
#include "config/syntax.hpp"
#include "data/archives/archive_source.hpp"
#include "data/archives/parquet_source.hpp"
#include "data/images/shrink.hpp"
#include "data/split_checks.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

struct PackCommandOptions {
  static constexpr const char* title = "Options";

  Option<std::string> source{"SOURCE", syntax::path("SOURCE", PathUse::input_split), Command::pack,
                             Effect::local(),
                             "A folder of images, a zip, a tar or a parquet file, or a folder of such files"};
  Option<std::string> file{"FILE", syntax::path("FILE", PathUse::output_file), Command::pack, Effect::local(),
                           "The pack to write"};
  Option<std::string> split{"--split", syntax::text("NAME"), Command::pack, Effect::local(),
                            "The split to take from a source that holds several, such as train or val"};
  Option<std::string> labels{"--labels", syntax::path("FILE", PathUse::input_file), Command::pack,
                             Effect::local(), "A list of names and labels, for images without class folders"};
  Option<bool> skip_bad_images{"--skip-bad-images", syntax::toggle(), Command::pack, Effect::local(),
                               "Leave out images that cannot be decoded"};
  Option<std::optional<int>> max_side{
      "--max-side", syntax::optional_number<int>({8, max_jpeg_side}), Command::pack, Effect::local(),
      "Shrink larger images to this many pixels on their longer side, which changes them"};
  Option<int> io_threads{"--io-threads", syntax::number(32, {0, 4096}), Command::pack, Effect::local(),
                         "Reads to keep under way in a folder of images"};
};

/// Only a pack is ever replaced, so the only input at risk is a source that is one.
void require_safe_pack_path(const PackCommandOptions& options) {
  if (is_same_file(options.file(), options.source()))
    throw InputError(
        fmt::format("the pack would overwrite its source, {}; name another file", options.source()));
  require_writable(options.file(), "FILE");
  if (std::filesystem::exists(options.file()) && !looks_like_pack(options.file()))
    throw InputError(fmt::format("{} exists and is not a pack; name another file", options.file()));
}

std::unique_ptr<PackSource> open_source(const SourceRequest& request, ReadAhead::Options reads) {
  const SourceFiles files = find_source_files(request);
  if (!files.paths.empty())
    return (is_parquet(files.paths.front()) ? open_parquet : open_archives)(files, request);
  const std::filesystem::path folder =
      request.split.empty() ? request.path : find_split_folder(FoldersOnDisk(), request.path, request);
  Dataset dataset = Dataset::open_with_own_classes(folder, request.labels);
  reads.threads = affordable_reads(reads.threads, sample_images(dataset, 4, {}).costs.mean_file_bytes);
  return std::make_unique<DatasetSource>(std::move(dataset), reads);
}

std::string describe_shrinking(const PackCounts& packed, int max_side) {
  if (packed.shrunk == 0)
    return fmt::format("No image has a side over {} pixels, so none was changed", max_side);
  return fmt::format(
      "--max-side changed {} of them: they are now JPEGs of quality {} with a longer side of {} pixels, so "
      "results will differ from the source's",
      packed.shrunk, shrunk_jpeg_quality, max_side);
}

void pack(const PackCommandOptions& options, const Job& job) {
  if (job.ranks.size() > 1) {
    throw InputError("trainer pack is one process with threads; start it with one task, as in srun -n1 -c16");
  }
  require_safe_pack_path(options);
  const auto check_for_stop = [&job] {
    // Unwinding deletes the partial file, which may be as large as the data set.
    if (job.signals.received()) throw Error("stopped by a signal, so no pack was written; run this again");
  };
  std::filesystem::path path = options.source();
  if (!path.has_filename()) path = path.parent_path();
  const std::unique_ptr<PackSource> source = open_source(
      {path, options.split(), options.labels(), check_for_stop},
      {.threads = options.io_threads(), .on_thread_start = [&job] { job.world.cpus().bind_this_thread(); }});
  const Index& index = source->index();
  print_line(describe_classes(index));
  warn_of_odd_classes(index, source->location());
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

}  // namespace

Invocation parse_pack(const Arguments& arguments) {
  PackCommandOptions options;
  FlagParser flags("trainer pack",
                   "Checks a split and packs it into one file, which --train-dir and --val-dir accept.",
                   "Examples:\n"
                   "  trainer pack tiny-imagenet-200/train train.pack\n"
                   "  trainer pack tiny-imagenet-200.zip val.pack --split val\n"
                   "  trainer pack photos/train train.pack --max-side 512\n"
                   "  trainer pack ILSVRC2012_img_val.tar val.pack --labels val.txt");
  for_each_option(options, [&](const char* title, AnyOption& option) { flags.add(title, option); });
  if (!flags.parse(arguments)) return print_help(flags.help());
  return {{}, [options](const Job& job) {
            on_root(job.ranks, [&] { pack(options, job); });
            return ExitCode::done;
          }};
}

}  // namespace trainer
