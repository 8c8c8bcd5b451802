// `trainer allreduce` times the exchange that training uses: each bucket alone, and then all as a step sends
// them.
#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/model_card.hpp"
#include "comm/collective.hpp"
#include "comm/sum_pattern.hpp"
#include "commands/config_parser.hpp"
#include "runtime/device.hpp"
#include "runtime/sync_options.hpp"
#include "runtime/watchdog.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "support/statistics.hpp"
#include "telemetry/job_layout.hpp"
#include "telemetry/recorder.hpp"

namespace trainer {
namespace {

/// The buckets from `first` up to `end` are started together, and give one row of the table.
struct BucketGroup {
  std::size_t first = 0;
  std::size_t end = 0;
  std::vector<double> seconds;
  std::size_t wrong = 0;
};

class AllreduceBenchmark {
 public:
  AllreduceBenchmark(const comm::ExchangeOptions& options, const Network& network, comm::Fabric& fabric,
                     Communicator& ranks, Watchdog& watchdog)
      : fabric_(fabric),
        ranks_(ranks),
        watchdog_(watchdog),
        exchange_(fabric, ranks.topology(), network, options),
        host_(network.flat_size()),
        flat_(fabric.allocate(host_.size() * sizeof(float))) {}

  AllreduceAlgorithm algorithm() const { return exchange_.algorithm(); }

  std::vector<AllreduceTiming> run(int rounds) {
    const std::size_t buckets = exchange_.buckets().size();
    std::vector<BucketGroup> groups;
    groups.reserve(buckets + 1);
    for (std::size_t bucket = 0; bucket < buckets; ++bucket) groups.push_back({bucket, bucket + 1});
    groups.push_back({0, buckets});
    for (int round = 0; round <= rounds; ++round) {
      sum_once(std::span(groups).first(buckets), 2 * round);
      sum_once(std::span(groups).last(1), 2 * round + 1);
    }
    std::vector<AllreduceTiming> timings(groups.size());
    std::ranges::transform(groups, timings.begin(), [this](BucketGroup& group) { return summarize(group); });
    return timings;
  }

 private:
  /// Sums the whole buffer, which `groups` must cover.
  void sum_once(std::span<BucketGroup> groups, int round) {
    const SumPattern pattern(ranks_.rank(), ranks_.size(), round);
    pattern.fill(host_);
    fabric_.copy(flat_.get(), host_.data(), host_.size() * sizeof(float));
    for (BucketGroup& group : groups) {
      watchdog_.begin({"the allreduce benchmark", Activity::Kind::shared_work});
      barrier(ranks_);
      const Stopwatch clock;
      for (std::size_t i = group.first; i < group.end; ++i)
        exchange_.start(i, static_cast<float*>(flat_.get()));
      for (std::size_t i = group.first; i < group.end; ++i) exchange_.wait();
      fabric_.copy(host_.data(), flat_.get(), sizeof(float));  // This waits for a GPU.
      group.seconds.push_back(clock.seconds());
    }
    fabric_.copy(host_.data(), flat_.get(), host_.size() * sizeof(float));
    for (BucketGroup& group : groups) {
      for (std::size_t i = group.first; i < group.end; ++i)
        group.wrong += pattern.count_wrong(host_, exchange_.buckets()[i].range);
    }
  }

  /// Returns the median round of the ranks' mean time, and the wrong elements of all ranks and rounds.
  AllreduceTiming summarize(BucketGroup& group) {
    std::array wrong{static_cast<double>(group.wrong)};
    sum(ranks_, wrong);
    const std::span<double> timed = std::span(group.seconds).subspan(1);
    sum(ranks_, timed);
    const double seconds = median_of({timed.begin(), timed.end()}) / ranks_.size();
    std::size_t bytes = 0;
    for (std::size_t i = group.first; i < group.end; ++i) bytes += exchange_.wire_bytes(i);
    return {bytes, static_cast<int>(group.end - group.first), seconds,
            bus_bytes_per_second(bytes, ranks_.size(), seconds), static_cast<std::size_t>(wrong[0])};
  }

  comm::Fabric& fabric_;
  Communicator& ranks_;
  Watchdog& watchdog_;
  comm::Exchange exchange_;
  std::vector<float> host_;
  std::shared_ptr<void> flat_;
};

Record describe_benchmark(const Config& config, const Job& job, const Network& network,
                          const Device& device) {
  const DeviceInfo info = device.info();
  Record record{.command = name_of(config.command),
                .config = settings_of(config),
                .layout = gather_layout(job.world, job.ranks, 1, info),
                .parameters = network.learned_parameters(),
                .gradient_bytes = network.flat_size() * sizeof(float)};
  record.provenance = describe_provenance(info, record.layout);
  record.config[config.device.backend.key()] = info.backend;
  record.config[config.model.num_classes.key()] = network.head().classes();
  return record;
}

void print_timings(const std::vector<AllreduceTiming>& timings) {
  print_line(fmt::format("{:>6} {:>11} {:>10} {:>12} {:>12} {:>7}", "bucket", "bytes", "time (ms)",
                         "algbw (GB/s)", "busbw (GB/s)", "#wrong"));
  for (std::size_t i = 0; i < timings.size(); ++i) {
    const AllreduceTiming& group = timings[i];
    print_line(fmt::format("{:>6} {:>11} {:>10.3f} {:>12.3f} {:>12.3f} {:>7}",
                           i + 1 == timings.size() ? "all" : std::to_string(i), group.bytes,
                           1e3 * group.seconds, group.bytes / group.seconds / 1e9,
                           group.bus_bytes_per_second / 1e9, group.wrong));
  }
}

ExitCode bench_allreduce(const Config& config, const Job& job) {
  job.signals.restore();
  if (job.ranks.size() == 1) {
    throw SharedError(
        "one rank has nothing to sum; start trainer allreduce with srun or mpirun, on two or more",
        ExitCode::bad_input);
  }
  Watchdog watchdog(job.ranks, job.world, config.communication.stall_timeout());
  const std::unique_ptr<Device> device = choose_device(config, job, 1);
  const Network network =
      build_network({.model = config.model.name(),
                     .stem = config.model.stem(),
                     .num_classes = config.model.num_classes().value_or(ModelOptions::random_data_classes)});
  Record record = describe_benchmark(config, job, network, *device);
  std::filesystem::path path;
  on_root(job.ranks, [&] { path = begin_record(config.output, record); });

  const CommunicationOptions& options = config.communication;
  AllreduceBenchmark bench(sync_options(options).exchange, network, *device->fabric(), job.ranks, watchdog);
  record.config[options.algorithm.key()] = to_setting(bench.algorithm());
  record.layout.allreduce_algorithm = bench.algorithm();
  if (job.ranks.is_root()) {
    print_rank_table(record.layout);
    print_line(fmt::format("The gradients of {} in {} over {}, {} algorithm, on {} ranks of {} node(s)",
                           config.model.name(),
                           options.fp16_allreduce() ? "fp16" : (options.bf16_allreduce() ? "bf16" : "fp32"),
                           device->gpu() != nullptr ? "NCCL" : "MPI", name_of(bench.algorithm()),
                           job.ranks.size(), record.layout.nodes));
  }
  EnergyMeter meter(job.world, device->gpu_uuid());
  run_guarded(job, [&] {
    meter.start();
    record.allreduce = bench.run(config.benchmark.iterations());
    record.energy = gather_energy(job.ranks, meter, /*images=*/0);
  });

  const bool is_right =
      std::ranges::all_of(record.allreduce, [](const auto& group) { return group.wrong == 0; });
  record.status = is_right ? Status::completed : Status::failed;
  if (!is_right)
    record.error = "some sums are wrong; suspect the network or the memory, and do not train here";
  record.wall_seconds = job.since_start.seconds();
  on_root(job.ranks, [&] {
    print_timings(record.allreduce);
    print_line(describe_energy(record.energy));
    write_file(path, to_json_text(record));
    print_line("Record: " + path.string());
  });
  if (!is_right) throw SharedError(record.error);
  return ExitCode::done;
}

}  // namespace

Invocation parse_allreduce(const Arguments& arguments) {
  ConfigParser parser(Command::allreduce,
                      "Times and checks the sum of a model's gradients, bucket by bucket.",
                      "Start it as you would start training:\n  srun -N 2 -n 16 -c 24 trainer allreduce",
                      {{"--num-classes", "Outputs of the head [200]"}});
  if (!parser.parse(arguments)) return print_help(parser.help());
  return invoke(bench_allreduce, parser.config());
}

}  // namespace trainer
