// `trainer bench`: whole training steps, timed and printed as Horovod's synthetic benchmark does.
#include <fmt/format.h>

#include <limits>

#include "comm/collective.hpp"
#include "model/initialize.hpp"
#include "support/progress.hpp"
#include "train/commands.hpp"
#include "train/session.hpp"

namespace trainer {
namespace {

/// The same work as any other rate, and too small to diverge on any number of ranks.
constexpr Sgd gentle_sgd{.rate = 1e-4F, .momentum = 0.9F, .weight_decay = 5e-5F};

class Benchmark {
 public:
  explicit Benchmark(Session& session) : session_(session) {}

  void run() {
    const Config& config = session_.config;
    Recorder& recorder = *session_.recorder;
    for (int i = 0; i < config.num_warmup_batches; ++i) step(i + 1 == config.num_warmup_batches);
    barrier(session_.job.ranks);

    std::vector<double> rates;
    recorder.start_timing();
    for (int iteration = 0; iteration < config.num_iters; ++iteration) {
      double seconds = 0;
      for (int i = 0; i < config.num_batches_per_iter; ++i) {
        const bool record_is_due =
            step(iteration + 1 == config.num_iters && i + 1 == config.num_batches_per_iter);
        seconds += recorder.count_step();
        if (record_is_due) recorder.publish();
      }
      rates.push_back(recorder.record().images_per_step * config.num_batches_per_iter / seconds);
      if (session_.job.ranks.is_root()) {
        print_line(fmt::format("Iter #{}: {:.1f} img/sec per {}", iteration,
                               rates.back() / session_.job.ranks.size(),
                               recorder.record().layout.backend == "cuda" ? "GPU" : "CPU"));
      }
    }
    recorder.stop_timing();
    session_.step->finish();
    recorder.finish(Status::completed);
    if (session_.job.ranks.is_root()) {
      print_line("Record: " + recorder.path().string());
      print_rate_per_rank(recorder.record(), rates);
      print_total_rate(recorder.record(), rates);
    }
  }

 private:
  /// Returns whether the record is due. The last step of the warm-up and of the timing is like an epoch's:
  /// the ranks meet, whatever --average-every is, and leave nothing under way.
  bool step(bool is_last) {
    if (steps_left_ == 0) {
      steps_left_ = session_.data.training ? session_.steps_from(0) : std::numeric_limits<int>::max();
      session_.start_epoch(epoch_++, 0, steps_left_);
    }
    --steps_left_;
    Recorder& recorder = *session_.recorder;
    const StepResult result =
        session_.step->run(gentle_sgd, [&] { return Votes{.record = recorder.is_due()}; }, is_last);
    if (auto& data = recorder.record().data) data->skipped_images += result.skipped_images;
    return result.votes.record;
  }

  Session& session_;
  int epoch_ = 0;
  std::size_t steps_left_ = 0;
};

}  // namespace

ExitCode bench(const Config& config, const Job& job) {
  job.signals.give_back();
  Session session(config, job);
  session.guard([&] {
    const Deal deal = session.deal();
    if (config.dry_run) {
      session.describe(deal,
                       fmt::format("Steps: {} of warm-up, then {} x {} timed", config.num_warmup_batches,
                                   config.num_iters, config.num_batches_per_iter));
      return;
    }
    session.open(deal);
    session.backend->write(Buffer::weights, initial_weights(session.network, config.seed).data());
    session.tune();
    Benchmark(session).run();
  });
  return ExitCode::done;
}

}  // namespace trainer
