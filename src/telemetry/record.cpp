#include "telemetry/record.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "support/statistics.hpp"

namespace trainer {
namespace {

using Json = nlohmann::json;

constexpr int schema = 1;

double total(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

Json distribution(std::vector<double> values) {
  std::ranges::sort(values);
  const auto quantile = [&](double share) { return quantile_of_sorted(values, share); };
  return {{"min", values.front()}, {"median", quantile(0.5)}, {"mean", total(values) / values.size()},
          {"p90", quantile(0.9)},  {"p99", quantile(0.99)},   {"max", values.back()}};
}

Json describe(const JobLayout& layout) {
  Json placement = Json::array();
  for (const Placement& place : layout.placement) {
    placement.push_back({{"rank", placement.size()},
                         {"local_rank", place.local_rank},
                         {"host", place.host},
                         {"cpus", place.cpus},
                         {"threads", place.threads}});
    if (!place.device.empty()) placement.back()["device"] = place.device;
  }
  Json node_kinds = Json::array();
  for (const NodeKind& kind : layout.node_kinds) {
    node_kinds.push_back(
        {{"cpu", kind.cpu}, {"instruction_set", kind.instruction_set}, {"hosts", kind.hosts}});
    if (!kind.gpu.empty()) node_kinds.back()["gpu"] = kind.gpu;
  }
  Json json{{"backend", layout.backend},
            {"discovery", layout.discovery},
            {"nodes", layout.nodes},
            {"ranks", layout.placement.size()},
            {"threads_per_rank", layout.placement.at(0).threads},
            {"oversubscribed", layout.oversubscribed},
            {"emulated", layout.emulated},
            {"placement", placement},
            {"node_kinds", node_kinds}};
  if (layout.allreduce_algorithm) json["allreduce_algorithm"] = name_of(*layout.allreduce_algorithm);
  return json;
}

Json describe(const EpochSummary& epoch) {
  Json json{{"epoch", epoch.epoch},
            {"seconds", epoch.seconds},
            {"learning_rate", epoch.learning_rate},
            {"train_loss", epoch.training.loss},
            {"train_top1", epoch.training.top1}};
  if (epoch.image_size > 0) json["image_size"] = epoch.image_size;
  if (epoch.flops > 0) json["flops"] = epoch.flops;
  if (epoch.node_seconds > 0) json["node_seconds"] = epoch.node_seconds;
  if (const auto& validation = epoch.validation) {
    json.update({{"val_loss", validation->loss},
                 {"val_top1", validation->top1},
                 {"val_top5", validation->top5},
                 {"val_images", validation->images},
                 {"val_seconds", epoch.validation_seconds}});
  }
  return json;
}

Json describe(const EvaluationSummary& evaluation) {
  const auto& [loss, top1, top5, images] = evaluation.accuracy;
  if (!evaluation.has_labels) return {{"images", images}, {"seconds", evaluation.seconds}};
  return {
      {"loss", loss}, {"top1", top1}, {"top5", top5}, {"images", images}, {"seconds", evaluation.seconds}};
}

Json describe(const TrainingProgress& progress) {
  Json json{{"run", fmt::format("{:016x}", progress.run)}, {"epochs", progress.epochs}};
  if (progress.seconds_left) json["seconds_left"] = *progress.seconds_left;
  return json;
}

Json describe(const AllreduceTiming& timing) {
  return {{"bytes", timing.bytes},
          {"buckets", timing.buckets},
          {"seconds", timing.seconds},
          {"bus_bytes_per_second", timing.bus_bytes_per_second},
          {"wrong", timing.wrong}};
}

Json describe(const Energy& energy) {
  Json json{{"joules", energy.joules},
            {"mean_watts", energy.mean_watts},
            {"seconds", energy.seconds},
            {"source", energy.source},
            {"covers", energy.covers}};
  if (energy.joules_per_image) json["joules_per_image"] = *energy.joules_per_image;
  if (energy.kwh_to_solution) json["kwh_to_solution"] = *energy.kwh_to_solution;
  return json;
}

Json describe(const IoPass& pass) {
  return {{"images", pass.images},
          {"images_per_second", pass.images_per_second},
          {"megabytes_per_second", pass.bytes_per_second / 1e6},
          {"read_seconds",
           {{"median", pass.median_read_seconds},
            {"p99", pass.p99_read_seconds},
            {"max", pass.max_read_seconds}}}};
}

Json describe(const IoSummary& io) {
  Json json = describe(io.loading);
  json.update({{"reading_alone", describe(io.reading)},
               {"bound_by", io.is_bound_by_reads ? "file system" : "decoding"},
               {"images_per_second_by_rank", io.images_per_second_by_rank}});
  return json;
}

Json describe(const ScreenedNode& node) {
  Json json{{"host", node.host},
            {"verdict", name_of(node.verdict)},
            {"images_per_second", node.images_per_second},
            {"images_per_second_over_time", node.images_per_second_over_time},
            {"checksum", node.checksum}};
  if (!node.reason.empty()) json["reason"] = node.reason;
  if (!node.hardware.empty()) json["hardware"] = node.hardware;
  if (node.against_peers) json["against_peers"] = *node.against_peers;
  if (node.against_baseline) json["against_baseline"] = *node.against_baseline;
  if (node.end_over_start) json["end_over_start"] = *node.end_over_start;
  if (node.link_bytes_per_second) json["link_bytes_per_second"] = *node.link_bytes_per_second;
  if (node.mean_watts) json["mean_watts"] = *node.mean_watts;
  return json;
}

void add_screen(const ScreenSummary& screen, Json& json) {
  for (const ScreenedNode& node : screen.nodes) json["nodes"].push_back(describe(node));
  Json& summary = json["screen"];
  summary = {{"exclude", screen.bad_hosts()}, {"notes", screen.notes}, {"hardware", Json::array()}};
  for (const auto& [name, speed] : screen.images_per_second_per_rank)
    summary["hardware"].push_back({{"name", name}, {"images_per_second_per_rank", speed}});
  if (screen.link_bytes_per_second) summary["link_bytes_per_second"] = *screen.link_bytes_per_second;
}

Json describe_target(const std::vector<EpochSummary>& epochs, double top1) {
  const std::optional<TimeToTarget> time = time_to_target(epochs, top1);
  Json json{{"top1", top1}, {"reached", time.has_value()}};
  if (time)
    json.update(
        {{"epoch", time->epoch}, {"seconds", time->seconds}, {"training_seconds", time->training_seconds}});
  return json;
}

Json describe(const Provenance& provenance) {
  Json json{{"version", provenance.version},
            {"commit", provenance.commit},
            {"compiler", provenance.compiler},
            {"libraries", provenance.libraries},
            {"cpu", provenance.cpu},
            {"instruction_set", provenance.instruction_set},
            {"command_line", provenance.command_line},
            {"modules", provenance.modules}};
  if (!provenance.gpu.empty()) json["gpu"] = provenance.gpu;
  if (!provenance.slurm.empty()) json["slurm"] = provenance.slurm;
  return json;
}

void add_measurements(const Record& record, Json& json) {
  json["throughput"] = {{"images_per_second", record.images_per_second()},
                        {"flops_per_second", record.images_per_second() * record.flops_per_image},
                        {"timed_steps", record.step_seconds.size()},
                        {"step_seconds", distribution(record.step_seconds)}};
  if (const std::optional<Peak> peak = record.peak()) {
    json["throughput"].update({{"peak_flops_per_second", peak->flops_per_second},
                               {"peak_source", name_of(peak->source)},
                               {"share_of_peak", record.share_of_peak()}});
  }
  for (const auto& [name, phase] : {std::pair{"data_wait", &RankMetrics::data_wait},
                                    {"forward", &RankMetrics::forward},
                                    {"backward", &RankMetrics::backward},
                                    {"communication", &RankMetrics::communication},
                                    {"optimizer", &RankMetrics::optimizer}}) {
    double sum = 0;
    for (const RankMetrics& rank : record.ranks) sum += rank.*phase;
    json["phase_seconds"][name] = sum / record.ranks.size();
  }
  json["peak_rss_mb"] =
      std::lround(std::ranges::max(record.ranks, {}, &RankMetrics::peak_rss_mb).peak_rss_mb);

  for (std::size_t i = 0; i < record.ranks.size(); ++i) {
    const RankMetrics& rank = record.ranks[i];
    const Placement& place = record.layout.placement.at(i);
    Json entry{{"rank", i},
               {"host", place.host},
               {"compute_seconds", rank.forward + rank.backward},
               {"peak_rss_mb", std::lround(rank.peak_rss_mb)}};
    if (!place.device.empty()) {
      const double busy = rank.forward + rank.backward + rank.optimizer;
      entry["device_busy"] = std::min(busy * record.step_seconds.size() / total(record.step_seconds), 1.0);
      entry["device_memory_mb"] = std::lround(rank.device_memory_mb);
    }
    json["ranks"].push_back(entry);
  }
}

}  // namespace

std::string NodeKind::description() const {
  const std::size_t named = std::min<std::size_t>(hosts.size(), 3);
  return fmt::format("{}{}, {} on {}{}", gpu.empty() ? "" : gpu + " with ", cpu, instruction_set,
                     fmt::join(hosts.begin(), hosts.begin() + named, ", "),
                     named < hosts.size() ? fmt::format(" and {} more", hosts.size() - named) : "");
}

std::string JobLayout::list_of(std::string NodeKind::* field) const {
  std::set<std::string> values;
  for (const NodeKind& kind : node_kinds) values.insert(kind.*field);
  return fmt::format("{}", fmt::join(values, " + "));
}

std::optional<TimeToTarget> time_to_target(const std::vector<EpochSummary>& epochs, double top1) {
  TimeToTarget time;
  for (const EpochSummary& epoch : epochs) {
    time = {epoch.epoch, time.seconds + epoch.seconds + epoch.validation_seconds,
            time.training_seconds + epoch.seconds};
    if (epoch.reaches(top1)) return time;
  }
  return std::nullopt;
}

double Record::images_per_second() const {
  return images_per_step * step_seconds.size() / total(step_seconds);
}

std::optional<Peak> Record::peak() const {
  std::optional<Peak> sum;
  for (const RankMetrics& rank : ranks) {
    if (!rank.peak || (layout.oversubscribed && rank.peak->source == PeakSource::measured))
      return std::nullopt;
    sum = {sum.value_or(Peak{}).flops_per_second + rank.peak->flops_per_second, rank.peak->source};
  }
  return sum;
}

double Record::share_of_peak() const {
  return images_per_second() * flops_per_image / peak().value().flops_per_second;
}

std::string to_json_text(const Record& record) {
  Json json{{"schema", schema},
            {"command", record.command},
            {"status", name_of(record.status)},
            {"started_at", record.started_at},
            {"wall_seconds", record.wall_seconds},
            {"layout", describe(record.layout)},
            {"model",
             {{"parameters", record.parameters},
              {"gradient_bytes", record.gradient_bytes},
              {"late_gradient_bytes", record.late_gradient_bytes},
              {"flops_per_image", record.flops_per_image}}},
            {"epochs", Json::array()},
            {"provenance", describe(record.provenance)}};
  if (!record.error.empty()) json["error"] = record.error;
  for (const auto& [name, setting] : record.config) {
    json["config"][name] = std::visit([](const auto& value) { return Json(value); }, setting);
  }
  if (const auto& data = record.data) {
    json["data"] = {{"train_images", data->train_images},
                    {"val_images", data->val_images},
                    {"classes", data->classes},
                    {"skipped_images", data->skipped_images}};
  }
  if (!record.ranks.empty()) add_measurements(record, json);
  for (const EpochSummary& epoch : record.epochs) json["epochs"].push_back(describe(epoch));
  if (const EpochSummary* best = best_epoch(record.epochs)) json["best"] = describe(*best);
  if (record.progress) json["progress"] = describe(*record.progress);
  if (record.target_top1) json["target"] = describe_target(record.epochs, *record.target_top1);
  if (record.evaluation) json["evaluation"] = describe(*record.evaluation);
  for (const AllreduceTiming& timing : record.allreduce) json["allreduce"].push_back(describe(timing));
  if (record.io) json["io"] = describe(*record.io);
  if (record.screen) add_screen(*record.screen, json);
  if (record.energy) json["energy"] = describe(*record.energy);
  // A path need not be UTF-8, but JSON must be.
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace trainer
