#include "telemetry/mlperf_log.hpp"

#include <fmt/format.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

/// MLPerf's ResNet must reach this on ImageNet.
constexpr double mlperf_target_top1 = 0.759;

struct MlperfEvent {
  const char* key;
  nlohmann::json value;
  nlohmann::json metadata = nlohmann::json::object();
  double seconds_ago = 0;
};

std::string line_of(const MlperfEvent& event) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string_view key = event.key;
  const char* const type = key.ends_with("_start")  ? "INTERVAL_START"
                           : key.ends_with("_stop") ? "INTERVAL_END"
                                                    : "POINT_IN_TIME";
  const nlohmann::json line{
      {"namespace", ""},      {"time_ms", static_cast<long>(1e3 * (now.count() - event.seconds_ago))},
      {"event_type", type},   {"key", key},
      {"value", event.value}, {"metadata", event.metadata}};
  return ":::MLLOG " + line.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + "\n";
}

std::string epoch_line(const char* key, int epoch, const nlohmann::json& value = nullptr) {
  return line_of({key, value, {{"epoch_num", epoch}}});
}

std::string opening_lines(const Record& record, double startup_seconds) {
  const auto setting = [&](const char* name) {
    return std::visit([](const auto& value) { return nlohmann::json(value); }, record.config.at(name));
  };
  const Provenance& provenance = record.provenance;
  const std::string platform = fmt::format("{} node(s) of {}", record.layout.nodes,
                                           provenance.gpu.empty() ? provenance.cpu : provenance.gpu);
  std::string text = line_of({.key = "init_start", .seconds_ago = startup_seconds});
  for (const MlperfEvent& event :
       std::initializer_list<MlperfEvent>{{"submission_benchmark", "resnet"},
                                          {"submission_division", "open"},
                                          {"submission_org", "unofficial"},
                                          {"submission_platform", platform},
                                          {"submission_status", "research"},
                                          {"cache_clear", false},
                                          {"seed", setting("seed")},
                                          {"global_batch_size", record.images_per_step},
                                          {"gradient_accumulation_steps", setting("batches_per_allreduce")},
                                          {"opt_name", setting("optimizer")},
                                          {"opt_base_learning_rate", setting("lr")},
                                          {"opt_learning_rate_warmup_epochs", setting("warmup_epochs")},
                                          {"opt_weight_decay", setting("wd")},
                                          {"train_samples", record.data.value().train_images},
                                          {"eval_samples", record.data.value().val_images},
                                          {"init_stop"},
                                          {"run_start"}}) {
    text += line_of(event);
  }
  return text;
}

/// A finished run that is given more epochs has not stopped after all. Returns no text if the file is no log.
std::string lines_to_continue(const std::filesystem::path& path) {
  std::error_code missing;
  if (!std::filesystem::exists(path, missing)) return {};
  std::string text;
  for (const std::string& line : read_lines(path)) {
    if (!line.empty() && line.find("\"run_stop\"") == std::string::npos) text += line + "\n";
  }
  return text.find("\"run_start\"") == std::string::npos ? "" : text;
}

}  // namespace

MlperfLog::MlperfLog(std::filesystem::path path, const Record& record, double startup_seconds, bool resumes)
    : path_(std::move(path)), text_(resumes ? lines_to_continue(path_) : "") {
  if (text_.empty()) {
    if (resumes) print_warning("--mllog begins in the middle of the run, so its time lacks the earlier jobs");
    text_ = opening_lines(record, startup_seconds);
  }
  write_file(path_, text_);
}

void MlperfLog::begin_epoch(int epoch) {
  text_ += epoch_line("epoch_start", epoch);
  save_or_warn();
}

void MlperfLog::begin_validation(int epoch) {
  text_ += epoch_line("epoch_stop", epoch) + epoch_line("eval_start", epoch);
  save_or_warn();
}

void MlperfLog::end_epoch(const EpochSummary& epoch) {
  text_ += epoch_line("eval_stop", epoch.epoch) +
           epoch_line("eval_accuracy", epoch.epoch, epoch.validation.value().top1);
  save_or_warn();
}

void MlperfLog::end_run(const Record& record) {
  const bool reached =
      time_to_target(record.epochs, record.target_top1.value_or(mlperf_target_top1)).has_value();
  text_ += line_of({"run_stop", nullptr, {{"status", reached ? "success" : "aborted"}}});
  write_file(path_, text_);
}

void MlperfLog::save_or_warn() const {
  try {
    write_file(path_, text_);
  } catch (const Error& error) {
    print_warning(error.what());  // The run is worth more than its log, and the next call may succeed.
  }
}

}  // namespace trainer
