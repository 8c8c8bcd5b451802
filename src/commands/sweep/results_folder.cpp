#include "commands/sweep/results_folder.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "commands/sweep/subprocess.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"

namespace trainer::sweep {
namespace {

namespace fs = std::filesystem;

/// Returns the first digits of the SHA-256 of the words, which are joined by a NUL and followed by one.
std::string short_digest(const std::vector<std::string>& words) {
  constexpr std::size_t digits = 8;
  constexpr std::string_view nul("\0", 1);
  const CapturedOutput sum = capture_output({"sha256sum"}, fmt::format("{}{}", fmt::join(words, nul), nul));
  if (sum.status != 0 || sum.text.size() < digits) throw Error("sha256sum failed; check the one on the PATH");
  return sum.text.substr(0, digits);
}

fs::path choose_root(const SweepOptions& options) {
  if (!options.results_dir().empty()) return options.results_dir();
  return environment("TRAINER_RESULTS_DIR").value_or("results/sweep");
}

/// A path that cannot be resolved stays as it is, and create() then reports it.
fs::path real_path(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
  return error ? path : resolved;
}

bool is_completed(const fs::path& record) {
  if (std::error_code error; !fs::is_regular_file(record, error)) return false;
  const auto fields = nlohmann::json::parse(std::ifstream(record), nullptr, /*allow_exceptions=*/false);
  const auto status = fields.find("status");
  return status != fields.end() && *status == "completed";
}

}  // namespace

ResultsFolder::ResultsFolder(const SweepRequest& request)
    : root_(choose_root(request.options)),
      work_label_(scaling_name(request.options) + "-" + short_digest(request.bench_flags)),
      sweep_id_(short_digest({real_path(root_) / work_label_})) {}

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

std::vector<SweepRun> ResultsFolder::missing(std::vector<SweepRun> runs) const {
  std::erase_if(runs, [&](const SweepRun& run) { return is_completed(record(run)); });
  return runs;
}

}  // namespace trainer::sweep
