// What the commands do once their flags are parsed. They throw Error, and those on ranks SharedError.
#pragma once

#include "comm/job.hpp"
#include "config/config.hpp"
#include "data/images/shrink.hpp"

namespace trainer {

// All ranks call these.
ExitCode bench(const Config& flags, const Job& job);
/// Runs saved weights over a set of images, for `eval` and `predict`.
ExitCode run_inference(const Config& flags, const Job& job);
ExitCode bench_allreduce(const Config& flags, const Job& job);
ExitCode bench_io(const Config& flags, const Job& job);
/// Says what was built, and checks the binding, the network and the back ends.
ExitCode run_checks(const Config& flags, const Job& job);
/// Tests every node and link. If a rank hangs, the others give their verdicts and then abort the job.
ExitCode screen_nodes(const Config& flags, const Job& job);

// These run in one process.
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
  Option<std::string> label_column{"--label-column", syntax::text("NAME"), Command::pack, Effect::local(),
                                   "The column of --labels or of parquet files that holds the class"};
  Option<bool> skip_bad_images{"--skip-bad-images", syntax::toggle(), Command::pack, Effect::local(),
                               "Leave out images that cannot be decoded or are missing"};
  Option<std::optional<int>> max_side{
      "--max-side", syntax::optional_number<int>({8, max_jpeg_side}), Command::pack, Effect::local(),
      "Shrink larger images to this many pixels on their longer side, which changes them"};
  Option<int> io_threads{"--io-threads", syntax::number(32, {0, 4096}), Command::pack, Effect::local(),
                         "Reads to keep under way in a folder of images"};
};

void pack(const PackCommandOptions& options, const Job& job);

struct ExportOptions {
  static constexpr const char* title = "Options";

  Option<std::string> source{
      "CHECKPOINT", syntax::path("CHECKPOINT", PathUse::input_file), Command::export_weights, Effect::local(),
      "A checkpoint of trainer or of the Horovod script, or any file that --weights takes"};
  Option<std::string> file{"FILE", syntax::path("FILE", PathUse::output_file), Command::export_weights,
                           Effect::local(), "The safetensors file to write"};
};

void export_weights(const ExportOptions& options, const Job& job);

/// Prints a line for each training whose records are among the paths, or below them.
void print_statuses(const std::vector<std::string>& paths);

}  // namespace trainer
