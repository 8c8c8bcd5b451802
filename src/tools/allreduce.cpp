// `trainer allreduce` times the exchange that training uses: each bucket alone, and then all as a step sends
// them.
#include <fmt/format.h>

#include <algorithm>

#include "comm/collective.hpp"
#include "comm/sum_pattern.hpp"
#include "engine/resources.hpp"
#include "engine/sync_options.hpp"
#include "support/progress.hpp"
#include "support/statistics.hpp"
#include "support/text.hpp"
#include "tools/network_timings.hpp"
#include "tools/tools.hpp"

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
                     comm::SharedNode* node, Communicator& ranks, Watchdog& watchdog)
      : fabric_(fabric),
        ranks_(ranks),
        watchdog_(watchdog),
        exchange_(fabric, ranks.topology(), network, options, node),
        host_(network.flat_size()),
        memory_(node == nullptr ? fabric.allocate(host_.size() * sizeof(float)) : nullptr),
        flat_(node == nullptr ? static_cast<float*>(memory_.get()) : node->data(Buffer::gradients)) {}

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
    barrier(ranks_);  // In shared memory, others may still be reading the last round's terms.
    fabric_.copy(flat_, host_.data(), host_.size() * sizeof(float));
    for (BucketGroup& group : groups) {
      watchdog_.begin({"the allreduce benchmark", Activity::Kind::shared_work});
      barrier(ranks_);
      const Stopwatch clock;
      for (std::size_t i = group.first; i < group.end; ++i) exchange_.start(i, flat_);
      for (std::size_t i = group.first; i < group.end; ++i) exchange_.wait();
      fabric_.copy(host_.data(), flat_, sizeof(float));  // This waits for a GPU.
      group.seconds.push_back(clock.seconds());
    }
    fabric_.copy(host_.data(), flat_, host_.size() * sizeof(float));
    for (BucketGroup& group : groups) {
      for (std::size_t i = group.first; i < group.end; ++i) {
        for (const Range& range : exchange_.summed_ranges(i))
          group.wrong += pattern.count_wrong(host_, range);
      }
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
    return {static_cast<long>(bytes), static_cast<int>(group.end - group.first), seconds,
            bus_bytes_per_second(bytes, ranks_.size(), seconds), static_cast<long>(wrong[0])};
  }

  comm::Fabric& fabric_;
  Communicator& ranks_;
  Watchdog& watchdog_;
  comm::Exchange exchange_;
  std::vector<float> host_;
  std::shared_ptr<void> memory_;
  float* flat_;
};

/// The last of several buckets' rows is their sum.
void print_timings(const std::vector<AllreduceTiming>& timings, bool are_buckets) {
  TextRows rows{{"bucket", "bytes", "time (ms)", "algbw (GB/s)", "busbw (GB/s)", "#wrong"}};
  for (const AllreduceTiming& group : timings) {
    rows.push_back({!are_buckets                    ? ""
                    : rows.size() == timings.size() ? "all"
                                                    : std::to_string(rows.size() - 1),
                    std::to_string(group.bytes), fmt::format("{:.3f}", 1e3 * group.seconds),
                    fmt::format("{:.3f}", group.bytes / group.seconds / 1e9),
                    fmt::format("{:.3f}", group.bus_bytes_per_second / 1e9), std::to_string(group.wrong)});
  }
  print_line(align_columns(rows, "rrrrrr"));
}

}  // namespace

ExitCode bench_allreduce(const Config& flags, const Job& job) {
  if (job.ranks.size() == 1) {
    throw SharedError(
        "one rank has nothing to sum; start trainer allreduce with srun or mpirun, on two or more",
        ExitCode::bad_input);
  }
  Resources resources(flags, job);
  const RunSpec& spec = resources.spec;
  const Network network = build_network(resources.card);
  const comm::ExchangeOptions options = sync_options(spec.communication).exchange;
  const int threads = resources.thread_budget.threads;
  const auto node = share_node(*resources.device, job.ranks, {network}, {options}, threads);
  AllreduceBenchmark bench(options, network, *resources.device->fabric(), node.get(), job.ranks,
                           resources.watchdog);

  Record first = describe_job(spec, job, /*threads=*/1, resources.device->info());
  first.model = {static_cast<long>(network.learned_parameters()),
                 static_cast<long>(network.flat_size() * sizeof(float))};
  first.layout.allreduce_algorithm = bench.algorithm();
  first.note(spec.communication.algorithm, to_setting(bench.algorithm()));
  RecordFile file(spec.output, job, first);
  Record& record = file.record();
  if (job.ranks.is_root()) {
    print_rank_table(record.layout);
    print_line(fmt::format("The gradients of {} in {} over {}, {} algorithm, on {} ranks of {} node(s)",
                           spec.model.name(),
                           options.wire == comm::DataType::fp16   ? "fp16"
                           : options.wire == comm::DataType::bf16 ? "bf16"
                                                                  : "fp32",
                           record.layout.on_gpus() ? "NCCL"
                           : node                  ? "shared memory and MPI"
                                                   : "MPI",
                           name_of(bench.algorithm()), job.ranks.size(), record.layout.nodes));
  }

  file.run([&] {
    EnergyMeter meter(job.world, resources.device->gpu_uuid());
    meter.start();
    record.allreduce = bench.run(spec.benchmark.iterations());
    record.energy = gather_energy(job.ranks, meter, /*images=*/0);
    record.model.summed_bytes_per_step = record.allreduce.back().bytes;
    if (spec.benchmark.message_sizes()) record.message_sizes = time_message_sizes(resources);
    if (spec.benchmark.local_links()) record.local_links = time_local_links(resources);
    if (job.ranks.is_root()) {
      print_timings(record.allreduce, /*are_buckets=*/true);
      if (!record.message_sizes.empty()) print_timings(record.message_sizes, /*are_buckets=*/false);
      for (const auto& [host, one, other, rate] : record.local_links)
        print_line(fmt::format("The slowest link within {} joins local ranks {} and {}, at {:.3g} GB/s", host,
                               one, other, rate / 1e9));
      print_line(describe_energy(record.energy));
      print_line("Record: " + file.path().string());
    }
    const auto is_wrong = [](const AllreduceTiming& timing) { return timing.wrong > 0; };
    if (std::ranges::any_of(record.allreduce, is_wrong) ||
        std::ranges::any_of(record.message_sizes, is_wrong))
      throw SharedError("some sums are wrong; suspect the network or the memory, and do not train here");
  });
  file.close(Status::completed);
  return ExitCode::done;
}

}  // namespace trainer
