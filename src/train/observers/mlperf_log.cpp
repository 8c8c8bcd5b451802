#include <fmt/format.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "support/text_file.hpp"
#include "train/observers/observer.hpp"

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
                                           provenance.gpu.empty() ? provenance.cpu : provenance.gpu.c_str());
  std::string text = line_of({.key = "init_start", .seconds_ago = startup_seconds});
  for (const MlperfEvent& event :
       std::initializer_list<MlperfEvent>{{"submission_benchmark", "resnet"},
                                          {"submission_division", "open"},
                                          {"submission_org", "unofficial"},
                                          {"submission_platform", platform},
                                          {"submission_status", "research"},
                                          {"cache_clear", false},
                                          {"seed", setting("seed")},
                                          {"global_batch_size", setting("global_batch_size")},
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

class MlperfLog final : public EpochObserver {
 public:
  MlperfLog(std::filesystem::path path, std::string text) : path_(std::move(path)), text_(std::move(text)) {
    write_file(path_, text_);
  }

  void begin_epoch(int epoch) override { add_or_warn(epoch_line("epoch_start", epoch)); }
  void begin_validation(int epoch) override {
    add_or_warn(epoch_line("epoch_stop", epoch) + epoch_line("eval_start", epoch));
  }

  void end_epoch(const EpochSummary& epoch, double /*seconds_left*/) override {
    add_or_warn(epoch_line("eval_stop", epoch.epoch) +
                epoch_line("eval_accuracy", epoch.epoch, epoch.val_top1.value()));
  }

  void end_run(const Record& record) override {
    const bool reached = record.target.value_or(time_to_target(record.epochs, mlperf_target_top1)).reached;
    write_file(path_, text_ + line_of({"run_stop", nullptr, {{"status", reached ? "success" : "aborted"}}}));
  }

 private:
  void add_or_warn(const std::string& lines) {
    try {
      write_file(path_, text_ += lines);
    } catch (const Error& error) {
      print_warning(error.what());  // The next call may succeed.
    }
  }

  std::filesystem::path path_;
  std::string text_;
};

}  // namespace

std::unique_ptr<EpochObserver> make_mlperf_log(const std::filesystem::path& path, const Record& record,
                                               double startup_seconds, bool resumes) {
  const std::string earlier = resumes ? lines_to_continue(path) : "";
  if (resumes && earlier.empty())
    throw InputError(
        "--mllog would begin in the middle of the run, and its time would lack the earlier jobs; name their "
        "log, or drop it");
  return std::make_unique<MlperfLog>(path,
                                     earlier.empty() ? opening_lines(record, startup_seconds) : earlier);
}

}  // namespace trainer
