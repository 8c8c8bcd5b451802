// The exchange that training uses, on its own: each bucket alone, and then all of them as a step sends them.
#include "doctor/allreduce_bench.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "comm/collective.hpp"
#include "comm/pattern.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "train/device.hpp"
#include "train/recorder.hpp"
#include "train/roster.hpp"
#include "train/tuning.hpp"
#include "train/watchdog.hpp"
#include "train/weights.hpp"

namespace trainer {
namespace {

/// Buckets that are started together.
struct Row {
  std::size_t first = 0;
  std::size_t end = 0;
  std::vector<double> seconds;
  std::size_t wrong = 0;
};

class Bench {
 public:
  Bench(const Config& config, const Network& network, comm::Fabric& fabric, Communicator& ranks,
        Watchdog& watchdog)
      : fabric_(fabric),
        ranks_(ranks),
        watchdog_(watchdog),
        exchange_(fabric, ranks.topology(), network, exchange_options(config)),
        host_(network.flat_size()),
        flat_(fabric.allocate(host_.size() * sizeof(float))) {}

  AllreduceAlgorithm algorithm() const { return exchange_.algorithm(); }

  std::vector<AllreduceTiming> run(int rounds) {
    const std::size_t buckets = exchange_.buckets().size();
    std::vector<Row> rows;
    rows.reserve(buckets + 1);
    for (std::size_t bucket = 0; bucket < buckets; ++bucket) rows.push_back({bucket, bucket + 1});
    rows.push_back({0, buckets});
    for (int round = 0; round <= rounds; ++round) {
      sum_once(std::span(rows).first(buckets), 2 * round);
      sum_once(std::span(rows).last(1), 2 * round + 1);
    }
    std::vector<AllreduceTiming> timings(rows.size());
    std::ranges::transform(rows, timings.begin(), [this](Row& row) { return summarize(row); });
    return timings;
  }

 private:
  /// `rows` cover the buffer.
  void sum_once(std::span<Row> rows, int round) {
    const Pattern pattern(ranks_.rank(), ranks_.size(), round);
    pattern.fill(host_);
    fabric_.copy(flat_.get(), host_.data(), host_.size() * sizeof(float));
    for (Row& row : rows) {
      watchdog_.begin({"the allreduce benchmark", Activity::Kind::shared_work});
      barrier(ranks_);
      const Stopwatch clock;
      for (std::size_t i = row.first; i < row.end; ++i) exchange_.start(i, static_cast<float*>(flat_.get()));
      for (std::size_t i = row.first; i < row.end; ++i) exchange_.wait();
      fabric_.copy(host_.data(), flat_.get(), sizeof(float));  // waits for a GPU
      row.seconds.push_back(clock.seconds());
    }
    fabric_.copy(host_.data(), flat_.get(), host_.size() * sizeof(float));
    for (Row& row : rows) {
      for (std::size_t i = row.first; i < row.end; ++i)
        row.wrong += pattern.count_wrong(host_, exchange_.buckets()[i].range);
    }
  }

  /// The median round of the ranks' mean time, and the wrong elements of all ranks and rounds.
  AllreduceTiming summarize(Row& row) {
    std::array wrong{static_cast<double>(row.wrong)};
    sum(ranks_, wrong);
    const std::span<double> timed = std::span(row.seconds).subspan(1);
    sum(ranks_, timed);
    std::ranges::sort(timed);
    const double seconds = (timed[timed.size() / 2] + timed[(timed.size() - 1) / 2]) / 2 / ranks_.size();
    std::size_t bytes = 0;
    for (std::size_t i = row.first; i < row.end; ++i) bytes += exchange_.wire_bytes(i);
    return {bytes, static_cast<int>(row.end - row.first), seconds,
            bus_bytes_per_second(bytes, ranks_.size(), seconds), static_cast<std::size_t>(wrong[0])};
  }

  comm::Fabric& fabric_;
  Communicator& ranks_;
  Watchdog& watchdog_;
  comm::Exchange exchange_;
  std::vector<float> host_;
  std::shared_ptr<void> flat_;
};

Record first_record(const Config& config, const Job& job, const Network& network, const Device& device) {
  const DeviceInfo info = device.info();
  Record record{.command = config.command,
                .layout = gather_layout(job, 1, info),
                .parameters = network.learned_parameters(),
                .gradient_bytes = network.flat_size() * sizeof(float)};
  record.provenance = provenance_on(info, record.layout);
  record.config = {{"model", config.model},
                   {"stem", config.stem},
                   {"num_classes", config.num_classes},
                   {"backend", info.backend},
                   {"num_iters", config.num_iters},
                   {"fusion_threshold_mb", config.fusion_threshold_mb},
                   {"fp16_allreduce", config.fp16_allreduce},
                   {"bf16_allreduce", config.bf16_allreduce}};
  return record;
}

void print_timings(const std::vector<AllreduceTiming>& timings) {
  print_line(fmt::format("{:>6} {:>11} {:>10} {:>12} {:>12} {:>7}", "bucket", "bytes", "time (ms)",
                         "algbw (GB/s)", "busbw (GB/s)", "#wrong"));
  for (std::size_t i = 0; i < timings.size(); ++i) {
    const AllreduceTiming& row = timings[i];
    print_line(fmt::format("{:>6} {:>11} {:>10.3f} {:>12.3f} {:>12.3f} {:>7}",
                           i + 1 == timings.size() ? "all" : std::to_string(i), row.bytes, 1e3 * row.seconds,
                           row.bytes / row.seconds / 1e9, row.bus_bytes_per_second / 1e9, row.wrong));
  }
}

}  // namespace

ExitCode bench_allreduce(const Config& config, const Job& job) {
  job.signals.give_back();
  if (job.ranks.size() == 1) {
    throw SharedError(
        "one rank has nothing to sum; start trainer allreduce with srun or mpirun, on two or more",
        ExitCode::bad_input);
  }
  Watchdog watchdog(job.ranks, job.world, config.stall_timeout);
  const std::unique_ptr<Device> device = choose_device(config, job, 1);
  const Network network = build_network({.model = config.model,
                                         .stem = config.stem,
                                         .image_size = config.image_size,
                                         .num_classes = config.num_classes});
  Record record = first_record(config, job, network, *device);
  std::filesystem::path path;
  on_root(job.ranks, [&] { path = begin_record(config, record); });

  Bench bench(config, network, *device->fabric(), job.ranks, watchdog);
  record.config["allreduce_algorithm"] = name_of(bench.algorithm());
  if (job.ranks.is_root()) {
    print_rank_table(record.layout);
    print_line(fmt::format("The gradients of {} in {} over {}, {} algorithm, on {} ranks of {} node(s)",
                           config.model,
                           config.fp16_allreduce ? "fp16" : (config.bf16_allreduce ? "bf16" : "fp32"),
                           device->gpu() != nullptr ? "NCCL" : "MPI", name_of(bench.algorithm()),
                           job.ranks.size(), record.layout.nodes));
  }
  try {
    record.allreduce = bench.run(config.num_iters);
  } catch (...) {
    abort_job(job, current_error());  // Unwinding would free buffers that are still in use.
  }

  const bool is_right = std::ranges::all_of(record.allreduce, [](const auto& row) { return row.wrong == 0; });
  record.status = is_right ? Status::completed : Status::failed;
  if (!is_right)
    record.error = "some sums are wrong; suspect the network or the memory, and do not train here";
  record.wall_seconds = job.since_start.seconds();
  on_root(job.ranks, [&] {
    print_timings(record.allreduce);
    write_file(path, to_json_text(record));
    print_line("Record: " + path.string());
  });
  if (!is_right) throw SharedError(record.error);
  return ExitCode::done;
}

}  // namespace trainer
