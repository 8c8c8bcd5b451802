#include "telemetry/run_status.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <nlohmann/json.hpp>
#include <tuple>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

struct TrainingJob {
  std::string started_at;
  std::string run;  ///< The jobs of one run have the same.
  RunStatus status;
};

std::vector<fs::path> json_files(const fs::path& path) {
  if (fs::is_regular_file(path)) return {path};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied)) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::optional<double> number_at(const Json& record, const char* pointer) {
  const Json::json_pointer place(pointer);
  return record.contains(place) ? std::optional(record.at(place).get<double>()) : std::nullopt;
}

/// Returns nothing for JSON that is not a training's record.
std::optional<TrainingJob> read_training_job(const fs::path& file, const std::string& shown_path) {
  const Json record = Json::parse(MappedFile(file).text());
  if (!record.is_object() || !record.contains("schema") || record.value("command", "") != "train")
    return std::nullopt;
  const Json& config = record.at("config");
  const Json& epochs = record.at("epochs");
  const std::chrono::duration<double> age = fs::file_time_type::clock::now() - fs::last_write_time(file);
  const std::string name = config.value("name", "");
  RunStatus status{.name = name.empty() ? shown_path : name,
                   .status = record.at("status"),
                   .error = record.value("error", ""),
                   .seconds_since_written = age.count(),
                   .epochs_done = number_at(record, "/progress/epochs").value_or(epochs.size()),
                   .epochs = config.at("epochs"),
                   .images_per_second = number_at(record, "/throughput/images_per_second"),
                   .seconds_left = number_at(record, "/progress/seconds_left")};
  for (const Json& epoch : epochs) {
    status.top1 = number_at(epoch, "/val_top1");
    status.best_top1 = std::max(status.best_top1, status.top1);
  }
  // Runs that go on from copies of one checkpoint share their number, and only their names tell them apart.
  const std::string number = record.value(Json::json_pointer("/progress/run"), "");
  return TrainingJob{record.at("started_at"), number.empty() ? file.string() : number + name, status};
}

}  // namespace

std::vector<RunStatus> read_run_statuses(const fs::path& path) {
  std::vector<fs::path> files;
  try {
    files = json_files(path);
  } catch (const fs::filesystem_error& error) {
    throw InputError(fmt::format("cannot read {}: {}; name a folder of run records", path.string(),
                                 error.code().message()));
  }
  std::vector<TrainingJob> jobs;
  for (const fs::path& file : files) {
    try {
      if (auto job = read_training_job(file, file == path ? file : file.lexically_relative(path)))
        jobs.push_back(std::move(*job));
    } catch (const std::exception&) {
      print_warning(fmt::format("{} is no readable run record; skipping it", file.string()));
    }
  }
  std::ranges::stable_sort(
      jobs, {}, [](const TrainingJob& job) { return std::tie(job.started_at, job.status.epochs_done); });

  std::vector<RunStatus> runs;
  std::map<std::string, std::size_t> places;
  for (TrainingJob& job : jobs) {
    const auto [place, is_new] = places.emplace(job.run, runs.size());
    if (is_new) runs.emplace_back();
    runs[place->second] = std::move(job.status);
  }
  return runs;
}

}  // namespace trainer
