#include "telemetry/record_file.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "telemetry/recorder.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// Returns an empty object for a file that is missing or is something else.
Json read_record(const fs::path& path) {
  if (std::error_code missing; !fs::is_regular_file(path, missing)) return Json::object();
  Json json = Json::parse(std::ifstream(path), nullptr, /*allow_exceptions=*/false);
  const bool is_record = json.is_object() && json["command"].is_string() && json["epochs"].is_array();
  return is_record ? json : Json::object();
}

std::vector<fs::path> training_records(const OutputOptions& output) {
  if (!output.record().empty()) return {output.record()};
  std::vector<fs::path> paths;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(output.results_dir(), missing)) {
    if (entry.path().filename().string().starts_with("train-")) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);  // The names go by the time of their start.
  return paths;
}

/// An epoch's duration has so many digits that it tells one run from all others.
bool is_same_run(Json& record, const Json& finished) {
  return !record["epochs"].empty() && record["epochs"][0].is_object() &&
         record["epochs"][0]["seconds"] == finished.at("epochs").at(0).at("seconds");
}

}  // namespace

std::string command_of_record(const fs::path& path) { return read_record(path).value("command", ""); }

std::optional<fs::path> complete_record(const OutputOptions& output, Record finished) {
  finished.status = Status::completed;
  const Json whole = Json::parse(to_json_text(finished));
  std::optional<std::pair<fs::path, Json>> last_job;
  for (const fs::path& path : training_records(output)) {
    Json record = read_record(path);
    if (!is_same_run(record, whole)) continue;
    // A record with more epochs is of a longer run, which a lower --epochs does not finish or undo.
    const std::size_t epochs = record["epochs"].size();
    if (epochs > finished.epochs.size()) return std::nullopt;
    if (record["status"] == name_of(Status::completed) && epochs == finished.epochs.size())
      return std::nullopt;
    last_job.emplace(path, std::move(record));
  }

  const auto has_status = [&](Status status) {
    return last_job && last_job->second["status"] == name_of(status);
  };
  if (!has_status(Status::running) && !has_status(Status::failed)) {
    fs::path path = begin_record(output, finished);
    write_file(path, to_json_text(finished));
    return path;
  }
  auto& [path, record] = *last_job;
  record.erase("error");
  for (const char* field : {"status", "epochs", "best", "progress", "target", "data"}) {
    if (whole.contains(field)) record[field] = whole.at(field);
  }
  write_file(path, record.dump(1) + "\n");
  return path;
}

}  // namespace trainer
