// `trainer pack` checks a split and packs it into one file.
#include "data/pack.hpp"

#include <fmt/format.h>

#include "comm/collective.hpp"
#include "commands/commands.hpp"
#include "config/flag_parser.hpp"
#include "config/members.hpp"
#include "config/syntax.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

struct PackCommandOptions {
  static constexpr const char* title = "Options";

  Option<std::string> folder{"DIR", syntax::text("DIR"), Command::pack, Effect::local(),
                             "The split to pack: class folders, or a flat folder with val_annotations.txt"};
  Option<std::string> file{"FILE", syntax::text("FILE"), Command::pack, Effect::local(), "The pack to write"};
  Option<bool> skip_bad_images{"--skip-bad-images", syntax::toggle(), Command::pack, Effect::local(),
                               "Leave out images that cannot be decoded"};
  Option<int> io_threads{"--io-threads", syntax::number(32, {0, 4096}), Command::pack, Effect::local(),
                         "Reads to keep under way"};
};

void pack(const PackCommandOptions& options, const Job& job) {
  if (job.ranks.size() > 1) {
    throw InputError("trainer pack is one process with threads; start it with one task, as in srun -n1 -c16");
  }
  require_writable(options.file(), "FILE");
  if (std::filesystem::exists(options.file()) && !looks_like_pack(options.file())) {
    throw InputError(fmt::format("{} exists and is not a pack; name another file", options.file()));
  }
  const Dataset dataset = Dataset::open_with_own_classes(options.folder());
  remove_partial_files(options.file());

  std::size_t packed = 0;
  {
    Progress progress("Packing", dataset.size());
    const auto on_progress = [&](std::size_t done) {
      // Unwinding deletes the partial file, which may be as large as the data set.
      if (job.signals.received()) throw Error("stopped by a signal, so no pack was written; run this again");
      progress.show(done);
    };
    packed = write_pack(dataset, options.file(),
                        {.bad_images = options.skip_bad_images() ? BadImages::leave_out : BadImages::refuse,
                         .reads = {.threads = options.io_threads(),
                                   .on_thread_start = [&job] { job.world.cpus().bind_this_thread(); }},
                         .on_progress = on_progress});
  }
  const std::size_t skipped = dataset.size() - packed;
  print_line(fmt::format("Packed {} images of {} classes into {} ({:.1f} MB){}", packed,
                         dataset.classes().size(), options.file(),
                         std::filesystem::file_size(options.file()) / 1e6,
                         skipped == 0 ? "" : fmt::format("; left out {} bad", skipped)));
}

}  // namespace

Invocation parse_pack(const Arguments& arguments) {
  PackCommandOptions options;
  FlagParser flags("trainer pack",
                   "Checks a split and packs it into one file, which --train-dir and --val-dir accept.",
                   "Example:\n  trainer pack tiny-imagenet-200/train train.pack");
  for_each_option(options, [&](const char* title, AnyOption& option) { flags.add(title, option); });
  if (!flags.parse(arguments)) return print_only(flags.help());
  return {{}, [options](const Job& job) {
            on_root(job.ranks, [&] { pack(options, job); });
            return ExitCode::done;
          }};
}

}  // namespace trainer
