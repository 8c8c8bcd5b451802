#include "data/pack.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "comm/collective.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

struct PackRequest {
  std::string folder;
  std::string file;
  bool skip_bad_images = false;
  int io_threads = 32;
};

void pack(const PackRequest& request, const Job& job) {
  if (job.ranks.size() > 1) {
    throw InputError("trainer pack is one process with threads; start it with one task, as in srun -n1 -c16");
  }
  require_writable(request.file, "FILE");
  if (std::filesystem::exists(request.file) && !looks_like_pack(request.file)) {
    throw InputError(fmt::format("{} exists and is not a pack; name another file", request.file));
  }
  const Dataset dataset = Dataset::open_as_it_is(request.folder);
  remove_partial_files(request.file);

  std::size_t packed = 0;
  {
    Progress progress("Packing", dataset.size());
    const auto on_progress = [&](std::size_t done) {
      // Unwinding deletes the partial file, which may be as large as the data set.
      if (job.signals.received()) throw Error("stopped by a signal, so no pack was written; run this again");
      progress.show(done);
    };
    packed = write_pack(
        dataset, request.file,
        {.bad_images = request.skip_bad_images ? BadImages::leave_out : BadImages::refuse,
         .reads = {.threads = request.io_threads, .on_thread_start = [&job] { job.world.cpus().adopt(); }},
         .on_progress = on_progress});
  }
  const std::size_t skipped = dataset.size() - packed;
  print_line(fmt::format("Packed {} images of {} classes into {} ({:.1f} MB){}", packed,
                         dataset.classes().size(), request.file,
                         std::filesystem::file_size(request.file) / 1e6,
                         skipped == 0 ? "" : fmt::format("; left out {} bad", skipped)));
}

}  // namespace

Invocation parse_pack(const Arguments& arguments) {
  PackRequest request;
  Flags flags("trainer pack",
              "Checks a split and packs it into one file, which --train-dir and --val-dir accept.",
              "Example:\n  trainer pack tiny-imagenet-200/train train.pack");
  flags.text("DIR", request.folder, "",
             "One split: class folders, or a flat folder with val_annotations.txt");
  flags.text("FILE", request.file, "", "The pack to write");
  flags.toggle("--skip-bad-images", request.skip_bad_images, "Leave out images that cannot be decoded");
  flags.number("--io-threads", request.io_threads, 0, 4096, "Reads to keep under way");

  if (!flags.parse(arguments)) return printing(flags.help());
  return {{}, [request](const Job& job) {
            on_root(job.ranks, [&] { pack(request, job); });
            return ExitCode::done;
          }};
}

}  // namespace trainer
