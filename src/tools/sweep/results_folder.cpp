#include "tools/sweep/results_folder.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "record/record_json.hpp"
#include "support/checksum.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/paths.hpp"
#include "support/subprocess.hpp"

namespace trainer::sweep {
namespace {

namespace fs = std::filesystem;

std::string short_digest(std::string_view text) { return fmt::format("{:08x}", checksum(text) >> 32); }

/// Lists how the work differs from the default, however its flags are spelt and whichever file holds them.
std::string describe_work(const Config& bench) {
  RunDescription given = describe(bench, {}, Aspect::any);
  for (const auto& [title, option] : bench.options()) {
    // What comes from the environment may be otherwise in the sweep's jobs.
    if (!option->is_given() || option->source().kind == Source::Kind::environment)
      given.erase(option->flag());
  }
  std::string work;
  for (const Difference& change : differences({}, given, Aspect::any))
    work += change.name + "=" + change.now + '\0';
  return work;
}

fs::path choose_root(const SweepOptions& options) {
  if (!options.results_dir().empty()) return options.results_dir();
  return environment("TRAINER_RESULTS_DIR").value_or("results/sweep");
}

}  // namespace

ResultsFolder::ResultsFolder(const SweepRequest& request, const Config& bench)
    : request_(request),
      root_(choose_root(request.options)),
      work_label_(scaling_name(request.options) + "-" + short_digest(describe_work(bench))),
      sweep_id_(short_digest((resolve_path(root_) / work_label_).native())) {}

void ResultsFolder::create() const {
  for (const fs::path& folder : {records(), logs()}) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) {
      throw InputError(fmt::format("cannot write to {} ({}); choose another --results-dir", root_.string(),
                                   error.message()));
    }
  }
}

std::string ResultsFolder::job_name(const std::string& job) const {
  return fmt::format("sweep-{}-{}", job, sweep_id_);
}

bool ResultsFolder::is_done(const SweepRun& run) const {
  Argv flags = point_flags(request_, run.point);
  flags.emplace_back("--record");
  std::error_code missing;
  for (const fs::directory_entry& folder : fs::directory_iterator(root_ / "records", missing)) {
    const std::optional<Record> found = try_read_record(folder.path() / record(run).filename());
    if (!found || found->status != Status::completed) continue;
    if (folder.path() == records()) return true;
    // Releases up to 1.0.0 named the folders otherwise, so their records are known by their flags.
    if (!found->identity && !std::ranges::search(found->provenance.command_line, flags).empty()) return true;
  }
  return false;
}

std::vector<SweepRun> ResultsFolder::missing(std::vector<SweepRun> runs) const {
  std::erase_if(runs, [&](const SweepRun& run) { return is_done(run); });
  return runs;
}

}  // namespace trainer::sweep
