#include "report/record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "report/fields.hpp"
#include "report/text.hpp"
#include "support/error.hpp"

namespace trainer::report {
namespace {

constexpr long newest_schema = 1;
constexpr std::size_t max_record_mib = 64;
constexpr std::size_t max_elements = 100'000;  // Of hosts, epochs, arguments or modules.
// Far beyond any machine, yet small enough that no product of two or three overflows.
constexpr long max_count = 1L << 24;
constexpr long max_total = 1L << 48;
constexpr double max_seconds = 1e9;
constexpr double usual_bucket_mb = 16;

/// Gathers the arrays as they stream by.
struct Lists {
  struct Host {
    double compute_seconds = 0;
    long ranks = 0;
  };

  void add(std::string_view list, const Fields& element) {
    if (list == "layout.placement") {
      ++placed_ranks;
      if (const auto threads = element.whole("threads", 1, max_count)) rank_threads.push_back(*threads);
      hosts.try_emplace(element.text("host"));
    } else if (list == "ranks") {
      ++timed_ranks;
      if (const auto seconds = element.real("compute_seconds", 0, max_seconds)) {
        Host& host = hosts[element.text("host")];
        host.compute_seconds += *seconds;
        ++host.ranks;
      }
    } else if (list == "epochs") {
      const auto loss = [&](std::string_view path) { return element.real(path, -1, 1e39); };
      epochs.push_back({element.whole("epoch", 0, max_count).value_or(std::ssize(epochs) + 1),
                        loss("train_loss"), element.real("train_top1", 0, 1), loss("val_loss"),
                        element.real("val_top1", 0, 1)});
    } else if (list == "allreduce") {
      const auto amount = [&](std::string_view path, double least) {
        return element.real(path, least, max_total).value_or(least);
      };
      allreduce = {amount("bytes", 1), amount("seconds", 1e-9), amount("bus_bytes_per_second", 0)};
    } else if (list == "provenance.command_line") {
      arguments.push_back(element.text(""));
    } else if (list == "provenance.modules") {
      modules.push_back(element.text(""));
    }
    if (std::max({hosts.size(), epochs.size(), arguments.size(), modules.size()}) > max_elements) {
      throw InputError(fmt::format("{} is too long for a record", list));
    }
  }

  long placed_ranks = 0;
  long timed_ranks = 0;
  std::vector<long> rank_threads;
  std::map<std::string, Host> hosts;
  std::vector<Epoch> epochs;
  std::optional<Allreduce> allreduce;
  std::vector<std::string> arguments, modules;
};

void check_schema(const Fields& fields) {
  const double* schema = std::get_if<double>(fields.find("schema"));
  if (schema != nullptr && *schema > newest_schema) {
    throw InputError(fmt::format("format {} is newer than this program's {}; use a newer scaling-report",
                                 *schema, newest_schema));
  }
  if (schema == nullptr || *schema != newest_schema)
    throw InputError("not a trainer record: no known schema");
}

Outcome read_outcome(const Fields& fields, const Lists& lists) {
  const std::string status = fields.text("status");
  if (status == "failed") return Outcome::failed;
  if (status == "running") return Outcome::unfinished;
  if (status == "interrupted") return Outcome::interrupted;
  if (status != "completed") throw InputError("status is not running, completed, interrupted or failed");
  if (fields.flag("layout.emulated")) return Outcome::emulated;
  if (fields.flag("layout.oversubscribed")) return Outcome::oversubscribed;
  const bool is_timed = fields.text("command") == "allreduce"
                            ? lists.allreduce.has_value()
                            : fields.find("throughput.images_per_second") != nullptr;
  return is_timed ? Outcome::measured : Outcome::untimed;
}

long steps_between_averages(const Fields& fields) {
  return fields.whole("config.average_every", 0, max_total).value_or(0);
}

double bucket_mb_of(const Fields& fields) {
  return fields.real("config.fusion_threshold_mb", 0, 1e9).value_or(usual_bucket_mb);
}

std::string algorithm_of(const Fields& fields) {
  std::string algorithm = fields.text("config.allreduce_algorithm");
  if (!algorithm.empty() && algorithm != "auto") return algorithm;
  return fields.text("layout.backend") == "cuda" ? "library" : "hierarchical";
}

void add_exchange_options(const Fields& fields, std::vector<std::string>& options) {
  if (fields.flag("config.fp16_allreduce")) options.emplace_back("fp16 allreduce");
  if (fields.flag("config.bf16_allreduce")) options.emplace_back("bf16 allreduce");
  if (fields.flag("config.use_adasum")) options.emplace_back("Adasum");
  if (fields.real("config.gradient_predivide_factor", 0, 1e9).value_or(1) != 1)
    options.emplace_back("predivided");
  if (fields.flag("config.sync_batch_norm")) options.emplace_back("synchronised batch norm");
  if (const long steps = steps_between_averages(fields); steps > 0)
    options.push_back("models averaged every " + count(steps, "step"));
  // What --autotune chose differs from point to point.
  if (fields.flag("config.autotune")) return;
  if (const std::string algorithm = fields.text("config.allreduce_algorithm");
      !algorithm.empty() && algorithm != "auto")
    options.push_back(algorithm + " allreduce");
  const double bucket_mb = bucket_mb_of(fields);
  if (bucket_mb != usual_bucket_mb) options.push_back(fmt::format("buckets of {} MB", bucket_mb));
}

std::string read_options(const Fields& fields, long batches_per_allreduce, bool real_data) {
  std::vector<std::string> options;
  if (batches_per_allreduce > 1)
    options.push_back(fmt::format("{} batches per allreduce", batches_per_allreduce));
  add_exchange_options(fields, options);
  if (fields.text("config.stem") == "small") options.emplace_back("small stem");
  if (fields.text("config.optimizer") == "lars") options.emplace_back("LARS");
  if (fields.text("config.conv_algorithm") == "direct") options.emplace_back("direct convolutions");
  if (real_data && fields.text("config.augment") == "none") options.emplace_back("no augmentation");
  if (real_data && fields.flag("config.node_local_storage")) options.emplace_back("node-local data");
  return join(options, ", ");
}

Work read_work(const Fields& fields, long batches_per_allreduce) {
  Work work{.command = fields.text("command"),
            .model = fields.text("config.model"),
            .parameters = fields.whole("model.parameters", 0, max_total).value_or(0),
            .image_size = fields.whole("config.image_size", 0, max_count).value_or(0),
            .classes = fields.whole("config.num_classes", 0, max_count).value_or(0),
            .precision = fields.text("config.precision"),
            .backend = fields.text("layout.backend"),
            .cluster = fields.text("provenance.slurm.cluster"),
            .data = fields.text("config.train_dir")};
  work.processor = fields.text(work.on_gpus() ? "provenance.gpu" : "provenance.cpu");
  if (!work.on_gpus()) work.instruction_set = fields.text("provenance.instruction_set");
  while (work.data.size() > 1 && work.data.ends_with('/')) work.data.pop_back();
  if (work.data.empty() && work.command == "train") work.data = "an unnamed data set";
  work.options = read_options(fields, batches_per_allreduce, !work.data.empty());
  return work;
}

Layout read_layout(const Fields& fields, const Lists& lists) {
  const auto amount = [&](std::string_view path) { return fields.whole(path, 0, max_count).value_or(0); };
  const Layout layout{amount("layout.nodes"), amount("layout.ranks"), amount("layout.threads_per_rank")};
  if (layout.ranks > 0 && std::max({layout.nodes, lists.placed_ranks, lists.timed_ranks}) > layout.ranks) {
    throw InputError("layout.ranks is less than the nodes or the ranks listed");
  }
  return layout;
}

long count_cores(const Layout& layout, const Lists& lists) {
  // Ranks have different thread counts where a node's cores do not divide evenly among them.
  if (std::ssize(lists.rank_threads) != layout.ranks) return layout.ranks * layout.threads;
  return std::accumulate(lists.rank_threads.begin(), lists.rank_threads.end(), 0L);
}

std::optional<Phases> read_phases(const Fields& fields) {
  const auto seconds = [&](std::string_view path) { return fields.real(path, 0, max_seconds).value_or(0); };
  Phases phases{};
  phases[compute] = seconds("phase_seconds.forward") + seconds("phase_seconds.backward");
  phases[communication] = seconds("phase_seconds.communication");
  phases[data_wait] = seconds("phase_seconds.data_wait");
  phases[optimizer] = seconds("phase_seconds.optimizer");
  const double named = std::accumulate(phases.begin(), phases.end(), 0.0);
  if (named < 1e-9) return std::nullopt;
  phases[other] = std::max(0.0, seconds("throughput.step_seconds.mean") - named);
  return phases;
}

Exchange read_exchange(const Fields& fields, const std::optional<Phases>& phases, long batches) {
  Exchange exchange{.bytes = fields.real("model.gradient_bytes", 0, max_total).value_or(0),
                    .is_16_bit = fields.flag("config.fp16_allreduce") || fields.flag("config.bf16_allreduce"),
                    .algorithm = algorithm_of(fields),
                    .bucket_mb = bucket_mb_of(fields)};
  if (exchange.bytes > 0)
    exchange.late_share =
        fields.real("model.late_gradient_bytes", 0, exchange.bytes).value_or(0) / exchange.bytes;
  if (exchange.is_16_bit) exchange.bytes /= 2;
  exchange.bytes_at_once = exchange.bytes;
  if (const long steps = steps_between_averages(fields); steps > 0) {
    exchange.bytes *= 2.0 / steps;  // Weights and momentum, after the step.
  } else if (phases && (*phases)[compute] > 0) {
    const double backward = fields.real("phase_seconds.backward", 0, max_seconds).value_or(0);
    const double busy = (*phases)[compute] + (*phases)[data_wait] + (*phases)[optimizer] + (*phases)[other];
    exchange.overlap = backward / batches / busy;
    exchange.late_overlap = ((*phases)[compute] - backward) / batches / busy;
  }
  return exchange;
}

Provenance read_provenance(const Fields& fields, const Lists& lists) {
  Provenance provenance{.started_at = fields.text("started_at"),
                        .version = fields.text("provenance.version"),
                        .commit = fields.text("provenance.commit"),
                        .compiler = fields.text("provenance.compiler"),
                        .cpu = fields.text("provenance.cpu"),
                        .gpu = fields.text("provenance.gpu"),
                        .job_id = fields.text("provenance.slurm.job_id"),
                        .job_name = fields.text("provenance.slurm.job_name"),
                        .partition = fields.text("provenance.slurm.partition"),
                        .hosts = fields.text("provenance.slurm.node_list"),
                        .command_line = printable(join(lists.arguments, " ")),
                        .modules = lists.modules};
  if (provenance.hosts.empty()) {
    std::vector<std::string> names;
    names.reserve(lists.hosts.size());
    for (const auto& [name, host] : lists.hosts) names.push_back(name);
    provenance.hosts = some_of(names, 4);
  }
  constexpr std::string_view prefix = "provenance.libraries.";
  for (const auto& [path, version] : fields.entries) {
    if (!path.starts_with(prefix)) continue;
    provenance.libraries.push_back(printable(path.substr(prefix.size())) + " " + fields.text(path));
  }
  return provenance;
}

Run read_run(const Fields& fields, const Lists& lists) {
  const long batches = fields.whole("config.batches_per_allreduce", 1, 1L << 14).value_or(1);
  Run run{.outcome = read_outcome(fields, lists),
          .error = fields.text("error"),
          .work = read_work(fields, batches),
          .layout = read_layout(fields, lists),
          .strong = fields.text("config.scaling") == "strong",
          .batch = fields.whole("config.batch_size", 0, max_count).value_or(0),
          .global_batch = fields.whole("config.global_batch_size", 0, max_total).value_or(0),
          .train_images = fields.whole("data.train_images", 0, max_total).value_or(0),
          .epochs = lists.epochs,
          .provenance = read_provenance(fields, lists)};
  run.units = run.work.on_gpus() ? run.layout.ranks : count_cores(run.layout, lists);
  if (run.global_batch == 0) run.global_batch = run.batch * run.layout.ranks * batches;
  const bool has_work = run.batch > 0 || run.work.command == "allreduce";
  if (run.outcome == Outcome::measured && (run.layout.nodes == 0 || run.units == 0 || !has_work)) {
    throw InputError(
        "a completed run needs config.batch_size and layout's nodes, ranks and threads_per_rank");
  }
  if (const auto top1 = fields.real("target.top1", 0, 1)) run.target = {*top1, fields.flag("target.reached")};
  if (fields.flag("layout.emulated")) return run;

  run.images_per_second = fields.real("throughput.images_per_second", 1e-9, 1e12);
  run.phases = read_phases(fields);
  run.exchange = read_exchange(fields, run.phases, batches);
  run.allreduce = lists.allreduce;
  if (run.target) run.target->seconds = fields.real("target.seconds", 0, max_seconds);
  for (const auto& [name, host] : lists.hosts) {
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
  // A bad element is held back: the schema may come after it, and say that the file is not ours to judge.
  Lists lists;
  std::string bad_element;
  const Fields fields = read_fields(bytes, [&](std::string_view list, const Fields& element) {
    try {
      if (bad_element.empty()) lists.add(list, element);
    } catch (const InputError& error) {
      bad_element = error.what();
    }
  });
  check_schema(fields);
  if (!bad_element.empty()) throw InputError(bad_element);
  return read_run(fields, lists);
}

std::string_view name_of(Outcome outcome) {
  constexpr std::array names{"completed",      "failed", "running or killed", "interrupted", "emulated",
                             "oversubscribed", "untimed"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::string_view name_of(Phase phase) {
  constexpr std::array names{"compute", "exposed communication", "data wait", "optimiser", "other"};
  return names.at(phase);
}

}  // namespace trainer::report
