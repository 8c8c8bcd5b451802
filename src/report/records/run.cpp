#include "report/records/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "config/choices.hpp"
#include "report/records/curve_options.hpp"
#include "report/records/json_fields.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

constexpr long newest_schema = 1;
constexpr std::size_t max_record_mib = 64;
constexpr std::size_t max_elements = 100'000;  // This limits hosts, epochs, arguments and modules.
// These limits are far beyond any machine, yet small enough that no product of two or three overflows.
constexpr long max_count = 1L << 24;
constexpr long max_total = 1L << 48;
constexpr double max_seconds = 1e9;

/// Collects what the report needs from a record's arrays, one element at a time.
struct RecordArrays {
  struct HostTotals {
    double compute_seconds = 0;
    long ranks = 0;
  };

  void add(std::string_view list, const JsonFields& element) {
    if (list == "layout.placement") {
      ++placed_ranks;
      if (const auto threads = element.integer("threads", 1, max_count)) rank_threads.push_back(*threads);
      hosts.try_emplace(element.text("host"));
    } else if (list == "ranks") {
      ++timed_ranks;
      if (const auto seconds = element.number("compute_seconds", 0, max_seconds)) {
        HostTotals& host = hosts[element.text("host")];
        host.compute_seconds += *seconds;
        ++host.ranks;
      }
    } else if (list == "epochs") {
      const auto loss = [&](std::string_view path) { return element.number(path, -1, 1e39); };
      epochs.push_back({element.integer("epoch", 0, max_count).value_or(std::ssize(epochs) + 1),
                        loss("train_loss"), element.number("train_top1", 0, 1), loss("val_loss"),
                        element.number("val_top1", 0, 1)});
      TrainingCost& cost = epoch_costs.emplace_back(
          element.number("seconds", 0, max_seconds),
          element.number("node_seconds", 0, max_seconds * max_count), element.number("flops", 0, 1e30));
      if (cost.seconds) *cost.seconds += element.number("val_seconds", 0, max_seconds).value_or(0);
    } else if (list == "allreduce") {
      const auto amount = [&](std::string_view path, double least) {
        return element.number(path, least, max_total).value_or(least);
      };
      allreduce = {amount("bytes", 1), amount("seconds", 1e-9), amount("bus_bytes_per_second", 0)};
    } else if (list == "layout.node_kinds") {
      ++node_kinds;
    } else if (list == "provenance.command_line") {
      arguments.push_back(element.text(""));
    } else if (list == "provenance.modules") {
      modules.push_back(element.text(""));
    } else {
      screen.add(list, element);
    }
    if (std::max({screen.size(), hosts.size(), epochs.size(), arguments.size(), modules.size()}) >
        max_elements) {
      throw InputError(fmt::format("{} is too long for a record", list));
    }
  }

  long placed_ranks = 0;
  long timed_ranks = 0;
  long node_kinds = 0;
  ScreenResult screen;
  std::vector<long> rank_threads;
  std::map<std::string, HostTotals> hosts;
  std::vector<EpochMetrics> epochs;
  std::vector<TrainingCost> epoch_costs;  ///< Each is of its epoch alone.
  std::optional<AllreduceResult> allreduce;
  std::vector<std::string> arguments, modules;
};

void check_schema(const JsonFields& fields) {
  const double* schema = std::get_if<double>(fields.find("schema"));
  if (schema != nullptr && *schema > newest_schema) {
    throw InputError(fmt::format("format {} is newer than this program's {}; use a newer scaling-report",
                                 *schema, newest_schema));
  }
  if (schema == nullptr || *schema != newest_schema)
    throw InputError("not a trainer record: no known schema");
}

RunOutcome read_outcome(const JsonFields& fields, const RecordArrays& arrays) {
  const std::string status = fields.text("status");
  if (status == "failed") return RunOutcome::failed;
  if (status == "running") return RunOutcome::unfinished;
  if (status == "interrupted") return RunOutcome::interrupted;
  if (status != "completed") throw InputError("status is not running, completed, interrupted or failed");
  if (fields.boolean("layout.emulated")) return RunOutcome::emulated;
  const std::string command = fields.text("command");
  // A screen's verdicts allow for shared cores.
  if (command == "screen") return arrays.screen.nodes.empty() ? RunOutcome::untimed : RunOutcome::measured;
  if (fields.boolean("layout.oversubscribed")) return RunOutcome::oversubscribed;
  const bool is_timed = command == "allreduce" ? arrays.allreduce.has_value()
                        : command == "io"      ? fields.find("io.images_per_second") != nullptr
                                               : fields.find("throughput.images_per_second") != nullptr;
  return is_timed ? RunOutcome::measured : RunOutcome::untimed;
}

long steps_between_averages(const JsonFields& fields) {
  return fields.integer("config.average_every", 0, max_total).value_or(0);
}

double bucket_mb_of(const JsonFields& fields) {
  return fields.number("config.fusion_threshold_mb", 0, 1e9)
      .value_or(default_config().communication.fusion_threshold_mb());
}

std::string allreduce_algorithm_of(const JsonFields& fields) {
  if (std::string chosen = fields.text("layout.allreduce_algorithm"); !chosen.empty()) return chosen;
  std::string requested = fields.text("config.allreduce_algorithm");
  if (!requested.empty() && requested != trainer::name_of(AllreduceAlgorithm::automatic)) return requested;
  // An older record does not hold the widths of the hierarchical stages, so they are taken to be narrow.
  const bool uses_nccl = fields.text("layout.backend") == "cuda";
  return trainer::name_of(default_allreduce(/*library_knows_topology=*/uses_nccl, /*widest_stage=*/1));
}

std::string read_path(const JsonFields& fields, std::string_view field) {
  std::string path = fields.text(field);
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

Workload read_workload(const JsonFields& fields) {
  Workload workload{.command = fields.text("command"),
                    .model = fields.text("config.model"),
                    .parameters = fields.integer("model.parameters", 0, max_total).value_or(0),
                    .image_size = fields.integer("config.image_size", 0, max_count).value_or(0),
                    .classes = fields.integer("config.num_classes", 0, max_count).value_or(0),
                    .precision = fields.text("config.precision"),
                    .backend = fields.text("layout.backend"),
                    .cluster = fields.text("provenance.slurm.cluster"),
                    .data = read_path(fields, "config.train_dir")};
  workload.processor = fields.text(workload.on_gpus() ? "provenance.gpu" : "provenance.cpu");
  if (!workload.on_gpus()) workload.instruction_set = fields.text("provenance.instruction_set");
  if (workload.data.empty() && workload.command == "train") workload.data = "an unnamed data set";
  workload.options = describe_curve_options(fields, !workload.data.empty());
  if (workload.command == "io")
    workload.options = join({workload.options, fields.text("config.io_threads") + " reads under way"}, ", ");
  return workload;
}

RunLayout read_layout(const JsonFields& fields, const RecordArrays& arrays) {
  const auto amount = [&](std::string_view path) { return fields.integer(path, 0, max_count).value_or(0); };
  const RunLayout layout{amount("layout.nodes"), amount("layout.ranks"), amount("layout.threads_per_rank")};
  if (layout.ranks > 0 && std::max({layout.nodes, arrays.placed_ranks, arrays.timed_ranks}) > layout.ranks) {
    throw InputError("layout.ranks is less than the nodes or the ranks listed");
  }
  return layout;
}

long count_cores(const RunLayout& layout, const RecordArrays& arrays) {
  // Ranks have different thread counts where a node's cores do not divide evenly among them.
  if (std::ssize(arrays.rank_threads) != layout.ranks) return layout.ranks * layout.threads;
  return std::accumulate(arrays.rank_threads.begin(), arrays.rank_threads.end(), 0L);
}

std::optional<StepPhaseSeconds> read_phases(const JsonFields& fields) {
  const auto seconds = [&](std::string_view path) { return fields.number(path, 0, max_seconds).value_or(0); };
  StepPhaseSeconds phases{};
  phases[compute] = seconds("phase_seconds.forward") + seconds("phase_seconds.backward");
  phases[communication] = seconds("phase_seconds.communication");
  phases[data_wait] = seconds("phase_seconds.data_wait");
  phases[optimizer] = seconds("phase_seconds.optimizer");
  const double named = std::accumulate(phases.begin(), phases.end(), 0.0);
  if (named < 1e-9) return std::nullopt;
  phases[other] = std::max(0.0, seconds("throughput.step_seconds.mean") - named);
  return phases;
}

GradientTraffic read_traffic(const JsonFields& fields, const std::optional<StepPhaseSeconds>& phases,
                             long batches) {
  GradientTraffic traffic{
      .bytes = fields.number("model.gradient_bytes", 0, max_total).value_or(0),
      .is_16_bit = fields.boolean("config.fp16_allreduce") || fields.boolean("config.bf16_allreduce"),
      .algorithm = allreduce_algorithm_of(fields),
      .bucket_mb = bucket_mb_of(fields)};
  if (traffic.bytes > 0)
    traffic.late_share =
        fields.number("model.late_gradient_bytes", 0, traffic.bytes).value_or(0) / traffic.bytes;
  if (traffic.is_16_bit) traffic.bytes /= 2;
  traffic.bytes_per_exchange = traffic.bytes;
  if (const long steps = steps_between_averages(fields); steps > 0) {
    traffic.bytes *= 2.0 / steps;  // Averaging sends the weights and the momentum, after the step.
  } else if (phases && (*phases)[compute] > 0) {
    const double backward = fields.number("phase_seconds.backward", 0, max_seconds).value_or(0);
    const double busy = (*phases)[compute] + (*phases)[data_wait] + (*phases)[optimizer] + (*phases)[other];
    traffic.overlap = backward / batches / busy;
    traffic.late_overlap = ((*phases)[compute] - backward) / batches / busy;
  }
  return traffic;
}

RunProvenance read_provenance(const JsonFields& fields, const RecordArrays& arrays) {
  RunProvenance provenance{.started_at = fields.text("started_at"),
                           .version = fields.text("provenance.version"),
                           .commit = fields.text("provenance.commit"),
                           .compiler = fields.text("provenance.compiler"),
                           .cpu = fields.text("provenance.cpu"),
                           .gpu = fields.text("provenance.gpu"),
                           .job_id = fields.text("provenance.slurm.job_id"),
                           .job_name = fields.text("provenance.slurm.job_name"),
                           .partition = fields.text("provenance.slurm.partition"),
                           .hosts = fields.text("provenance.slurm.node_list"),
                           .command_line = printable(join(arrays.arguments, " ")),
                           .modules = arrays.modules};
  if (provenance.hosts.empty()) {
    std::vector<std::string> names;
    names.reserve(arrays.hosts.size());
    for (const auto& [name, host] : arrays.hosts) names.push_back(name);
    provenance.hosts = join_distinct(names, 4);
  }
  constexpr std::string_view prefix = "provenance.libraries.";
  for (const auto& [path, version] : fields.entries) {
    if (!path.starts_with(prefix)) continue;
    provenance.libraries.push_back(printable(path.substr(prefix.size())) + " " + fields.text(path));
  }
  return provenance;
}

/// A sum is unknown from the first epoch on that lacks its term, and where the first epochs are not listed.
std::vector<TrainingCost> running_costs(const RecordArrays& arrays, long nodes) {
  const auto add = [](std::optional<double>& sum, std::optional<double> term) {
    sum = sum && term ? std::optional(*sum + *term) : std::nullopt;
  };
  std::vector<TrainingCost> costs;
  TrainingCost total;
  if (!arrays.epochs.empty() && arrays.epochs.front().index <= 1) total = {0, 0, 0};
  for (TrainingCost epoch : arrays.epoch_costs) {
    // Older records do not say on how many nodes an earlier job ran.
    if (!epoch.node_seconds && epoch.seconds && nodes > 0) epoch.node_seconds = *epoch.seconds * nodes;
    add(total.seconds, epoch.seconds);
    add(total.node_seconds, epoch.node_seconds);
    add(total.flops, epoch.flops);
    costs.push_back(total);
  }
  return costs;
}

Run read_run(const JsonFields& fields, const RecordArrays& arrays) {
  const long batches = fields.integer("config.batches_per_allreduce", 1, 1L << 14).value_or(1);
  Run run{.name = fields.text("config.name"),
          .id = fields.text("progress.run"),
          .outcome = read_outcome(fields, arrays),
          .error = fields.text("error"),
          .workload = read_workload(fields),
          .layout = read_layout(fields, arrays),
          .is_strong_scaling = fields.text("config.scaling") == "strong",
          .batch = fields.integer("config.batch_size", 0, max_count).value_or(0),
          .global_batch = fields.integer("config.global_batch_size", 0, max_total).value_or(0),
          .train_images = fields.integer("data.train_images", 0, max_total).value_or(0),
          .data_classes = fields.integer("data.classes", 0, max_count).value_or(0),
          .epochs = arrays.epochs,
          .costs = std::vector<TrainingCost>(arrays.epochs.size()),
          .validation_data = read_path(fields, "config.val_dir"),
          .provenance = read_provenance(fields, arrays)};
  run.compute_units = run.workload.on_gpus() ? run.layout.ranks : count_cores(run.layout, arrays);
  if (run.global_batch == 0) run.global_batch = run.batch * run.layout.ranks * batches;
  const bool has_work = run.batch > 0 || run.workload.command == "allreduce";
  if (run.outcome == RunOutcome::measured && (run.layout.nodes == 0 || run.compute_units == 0 || !has_work)) {
    throw InputError(
        "a completed run needs config.batch_size and layout's nodes, ranks and threads_per_rank");
  }
  for (const auto& [name, host] : arrays.hosts) run.hosts.push_back(name);
  if (run.workload.command == "train") run.settings = read_training_settings(fields);
  run.node_kinds = arrays.node_kinds;
  if (const auto top1 = fields.number("target.top1", 0, 1))
    run.target = {*top1, fields.boolean("target.reached")};
  if (fields.boolean("layout.emulated")) return run;

  run.images_per_second = fields.number("throughput.images_per_second", 1e-9, 1e12);
  run.costs = running_costs(arrays, run.layout.nodes);
  run.phases = read_phases(fields);
  run.traffic = read_traffic(fields, run.phases, batches);
  run.energy = read_energy(fields);
  run.share_of_peak = read_share_of_peak(fields);
  run.allreduce = arrays.allreduce;
  run.io = read_io(fields);
  if (!arrays.screen.nodes.empty()) run.screen = complete_screen(arrays.screen, fields);
  if (run.target) run.target->seconds = fields.number("target.seconds", 0, max_seconds);
  for (const auto& [name, host] : arrays.hosts) {
    if (host.compute_seconds > 1e-9) run.compute_by_host[name] = host.compute_seconds / host.ranks;
  }
  return run;
}

}  // namespace

Run parse_record(std::string_view bytes) {
  if (bytes.empty()) throw InputError("the file is empty");
  if (bytes.size() > max_record_mib << 20) {
    throw InputError(fmt::format("over {} MiB, too large for a record", max_record_mib));
  }
  // The error for a bad element waits until the schema is checked, because a foreign or newer file should be
  // reported as such, and its schema may come after the element.
  RecordArrays arrays;
  std::string bad_element;
  const JsonFields fields = read_json_fields(bytes, [&](std::string_view list, const JsonFields& element) {
    try {
      if (bad_element.empty()) arrays.add(list, element);
    } catch (const InputError& error) {
      bad_element = error.what();
    }
  });
  check_schema(fields);
  if (!bad_element.empty()) throw InputError(bad_element);
  return read_run(fields, arrays);
}

std::string_view name_of(RunOutcome outcome) {
  constexpr std::array names{"completed",      "failed", "running or killed", "interrupted", "emulated",
                             "oversubscribed", "untimed"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::string_view name_of(StepPhase phase) {
  constexpr std::array names{"compute", "exposed communication", "data wait", "optimiser", "other"};
  return names.at(phase);
}

}  // namespace trainer::report
