// `trainer io` times the input of a training without its model: first the reading alone, and then the whole
// loader.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "comm/collective.hpp"
#include "commands/config_parser.hpp"
#include "data/image_order.hpp"
#include "data/images/bad_image.hpp"
#include "data/images/decode.hpp"
#include "runtime/run_plan.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "support/version.hpp"
#include "telemetry/job_layout.hpp"
#include "telemetry/read_tally.hpp"
#include "telemetry/recorder.hpp"

namespace trainer {
namespace {

/// Each pass takes its own half of the first epoch, so that neither finds files in a cache that the other
/// filled.
class IoBenchmark {
 public:
  IoBenchmark(Resources& resources, const LoaderOptions& options)
      : resources_(resources),
        ranks_(resources.job.ranks),
        dataset_(resources.data.training.value()),
        options_(options),
        stride_(static_cast<std::size_t>(ranks_.size()) * options.batch_size),
        batches_(dataset_.size() / 2 / stride_) {
    if (batches_ > 0) return;
    throw SharedError(
        fmt::format("{} has {} images, fewer than two batches of {} for each of {} rank(s); lower "
                    "--batch-size or use fewer ranks",
                    resources.config.data.train_dir(), dataset_.size(), options.batch_size, ranks_.size()),
        ExitCode::bad_input);
  }

  void run(Record& record) {
    IoSummary& summary = record.io.emplace();
    summary.reading = time_reading();

    EnergyMeter meter(resources_.job.world, resources_.device->gpu_uuid());
    ReadTally tally;
    LoaderOptions options = options_;
    options.on_file_read = [&](std::size_t bytes, double seconds) { tally.add(bytes, seconds); };
    std::unique_ptr<Loader> loader = make_loader(dataset_, options);
    const auto start = [&] {
      meter.start();
      loader->start({0, first_position(batches_), stride_, batches_});
    };
    const auto [images, seconds] = time_batches(start, [&](std::size_t /*batch*/) { loader->next(); });
    meter.stop();
    std::array counts{loader->is_bound_by_reads() ? 1.0 : 0.0, static_cast<double>(loader->skipped_images())};
    loader.reset();

    summary.loading = tally.summarize(ranks_, images, seconds);
    sum(ranks_, counts);
    summary.is_bound_by_reads = 2 * counts[0] >= ranks_.size();
    summary.images_per_second_by_rank = gather_values(ranks_, images / seconds);
    record.data->skipped_images = counts[1];
    record.energy = gather_energy(ranks_, meter, summary.loading.images);
  }

 private:
  std::size_t first_position(std::size_t batch) const {
    return batch * stride_ + ranks_.rank() * options_.batch_size;
  }

  /// Collective. Returns how many images this rank got through within --duration, and in how many seconds.
  std::pair<std::size_t, double> time_batches(const std::function<void()>& start,
                                              const std::function<void(std::size_t batch)>& take) {
    resources_.watchdog.begin({"reading the images"});
    barrier(ranks_);
    std::size_t done = 0;
    double seconds = 0;
    run_collectively(ranks_, [&] {
      const Stopwatch clock;
      start();
      do {
        take(done++);
        resources_.watchdog.heartbeat();
        seconds = clock.seconds();
      } while (done < batches_ && seconds < resources_.config.benchmark.seconds());
      // A rank may run out of images long before the others.
      resources_.watchdog.begin({"reading the images", Activity::Kind::unbounded_wait});
    });
    resources_.watchdog.begin({"summing the timings"});
    return {done * options_.batch_size, seconds};
  }

  IoPass time_reading() {
    const std::size_t size = options_.batch_size;
    const ImageOrder order(dataset_.index(), options_);
    ReadTally tally;
    const auto read = [&](std::size_t item) {
      const std::size_t image = order.at(0, first_position(item / size) + item % size);
      const Stopwatch clock;
      std::string bytes;
      try {
        bytes = dataset_.read(image);
      } catch (const BadImage& error) {
        if (!options_.skip_bad_images) refuse_bad_image(dataset_.describe(image) + " " + error.what());
      }
      tally.add(bytes.size(), clock.seconds());
      return bytes;
    };
    std::optional<ReadAhead> files(
        ReadAhead::Options{.threads = options_.io_threads, .on_thread_start = options_.on_thread_start});
    const auto [images, seconds] =
        time_batches([&] { files->start(batches_ * size, read); },
                     [&](std::size_t batch) {
                       for (std::size_t item = batch * size; item < (batch + 1) * size; ++item)
                         files->take(item);
                     });
    files.reset();
    return tally.summarize(ranks_, images, seconds);
  }

  Resources& resources_;
  Communicator& ranks_;
  const Dataset& dataset_;
  const LoaderOptions& options_;
  std::size_t stride_;
  std::size_t batches_;  ///< Each rank has at most this many in each pass.
};

Record describe_io_run(Resources& resources, const LoaderOptions& loader) {
  Config config = resources.config;
  config.device.backend.set(resources.device->kind());
  config.device.threads.set(resources.thread_budget.threads);
  config.benchmark.duration.set(config.benchmark.seconds());
  config.data.num_workers.set(loader.threads);
  config.data.io_threads.set(loader.io_threads);
  const DeviceInfo device = resources.device->info();
  const Dataset& images = resources.data.training.value();
  Record record{
      .command = name_of(config.command),
      .config = settings_of(config),
      .layout = gather_layout(resources.job.world, resources.job.ranks, std::max(loader.threads, 1), device),
      .data = DataSummary{.train_images = images.size(), .classes = images.classes().size()}};
  record.provenance = describe_provenance(device, record.layout);
  record.provenance.libraries.merge(decoder_libraries());
  return record;
}

void print_io(const Record& record) {
  const IoSummary& io = record.io.value();
  print_line(fmt::format("{:14} {:>9} {:>10} {:>9} {:>16} {:>9} {:>9}", "pass", "images", "img/s", "MB/s",
                         "read: median ms", "p99 ms", "max ms"));
  for (const auto& [name, pass] : {std::pair{"reading alone", io.reading}, {"whole loader", io.loading}}) {
    print_line(fmt::format("{:14} {:>9} {:>10.1f} {:>9.1f} {:>16.3f} {:>9.3f} {:>9.3f}", name, pass.images,
                           pass.images_per_second, pass.bytes_per_second / 1e6,
                           1e3 * pass.median_read_seconds, 1e3 * pass.p99_read_seconds,
                           1e3 * pass.max_read_seconds));
  }
  if (const std::vector<double>& speeds = io.images_per_second_by_rank; speeds.size() > 1) {
    const std::size_t slowest = std::ranges::min_element(speeds) - speeds.begin();
    print_line(fmt::format("The slowest rank is {} on {}, at {:.0f}% of the mean.", slowest,
                           record.layout.placement.at(slowest).host,
                           100 * speeds[slowest] * speeds.size() / io.loading.images_per_second));
  }
  print_line(
      io.is_bound_by_reads
          ? "The file system sets the pace; try more --io-threads, trainer pack or --node-local-storage."
          : "The processors set the pace, by decoding; the file system keeps up.");
  if (record.data.value().train_images <= sampled_training_images)
    print_warning("start-up may have read all of these few images, so a cache can hide a slow file system");
  print_line(describe_energy(record.energy));
}

void time_input(Resources& resources) {
  const Config& config = resources.config;
  const Job& job = resources.job;
  const int batch_size = config.training.batch_size().images.value();
  const LoaderOptions loader = plan_loader(resources, describe_model(resources), Mode::training, batch_size);
  IoBenchmark benchmark(resources, loader);
  Record record = describe_io_run(resources, loader);
  std::filesystem::path path;
  on_root(job.ranks, [&] {
    path = begin_record(config.output, record);
    print_line(fmt::format(
        "trainer {}: {} images on {} rank(s), each with {} read(s) under way and {} decoding thread(s)",
        version_and_commit(), record.data->train_images, job.ranks.size(), std::max(loader.io_threads, 1),
        loader.threads));
  });
  benchmark.run(record);
  record.status = Status::completed;
  record.wall_seconds = job.since_start.seconds();
  on_root(job.ranks, [&] {
    print_io(record);
    write_file(path, to_json_text(record));
    print_line("Record: " + path.string());
  });
}

ExitCode bench_io(const Config& config, const Job& job) {
  job.signals.restore();
  Resources resources(config, job);
  run_guarded(job, [&] { time_input(resources); });
  return ExitCode::done;
}

}  // namespace

Invocation parse_io(const Arguments& arguments) {
  ConfigParser parser(
      Command::io,
      "Times the reading of the training images, and then the whole loader, with no model. That tells a slow "
      "file system from slow processors.",
      "Start it as you would start training:\n  srun -N 2 -n 16 -c 24 trainer io --train-dir data/train",
      {{"--batch-size", "Images in each rank's batch [32]"},
       {"--duration", "The longest that each of the two passes takes, such as 90s or 5m [10s]"}});
  if (!parser.parse(arguments)) return print_help(parser.help());

  const Config& config = parser.config();
  if (config.data.train_dir().empty()) throw InputError("there is nothing to read; give --train-dir");
  if (!config.training.batch_size().images)
    throw InputError("there is no model to fit, so --batch-size cannot be auto; give a number");
  return invoke(bench_io, config);
}

}  // namespace trainer
