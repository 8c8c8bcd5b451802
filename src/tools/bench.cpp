// `trainer bench` times whole training steps, and prints them as Horovod's synthetic benchmark does.
#include <fmt/format.h>

#include <limits>

#include "comm/collective.hpp"
#include "engine/memory_plan.hpp"
#include "model/initialize.hpp"
#include "support/progress.hpp"
#include "tools/tools.hpp"
#include "train/schedule.hpp"
#include "train/session.hpp"
#include "train/startup.hpp"

namespace trainer {
namespace {

class StepBenchmark {
 public:
  explicit StepBenchmark(Session& session)
      : session_(session),
        options_(session.resources().spec.benchmark),
        ranks_(session.resources().job.ranks),
        recorder_(session.recorder()) {}

  void run() {
    for (int i = 0; i < options_.warmup_steps(); ++i) step(i + 1 == options_.warmup_steps());
    barrier(ranks_);

    std::vector<double> rates;
    recorder_.start_timing();
    for (int iteration = 0; iteration < options_.iterations(); ++iteration) {
      rates.push_back(time_iteration(iteration + 1 == options_.iterations()));
      if (!ranks_.is_root()) continue;
      print_line(fmt::format("Iter #{}: {:.1f} img/sec per {}", iteration, rates.back() / ranks_.size(),
                             recorder_.record().layout.on_gpus() ? "GPU" : "CPU"));
    }
    recorder_.stop_timing();
    session_.replica().finish_steps();
    recorder_.finish(Status::completed);
    if (!ranks_.is_root()) return;
    print_peak_and_energy(recorder_.record());
    print_line("Record: " + recorder_.path().string());
    print_rate_per_rank(recorder_.record(), rates);
    print_total_rate(recorder_.record(), rates);
  }

 private:
  /// Returns the images per second of all ranks together.
  double time_iteration(bool is_last) {
    const int steps = options_.steps_per_iteration();
    double seconds = 0;
    for (int i = 0; i < steps; ++i) {
      const bool record_is_due = step(is_last && i + 1 == steps);
      seconds += recorder_.count_step();
      if (record_is_due) recorder_.publish();
    }
    return session_.replica().plan().split.images() * steps / seconds;
  }

  /// Returns whether the record is due. The last step of the warm-up and of the timing is like an epoch's:
  /// the ranks meet, whatever --average-every is, and leave nothing in flight.
  bool step(bool is_last) {
    Replica& replica = session_.replica();
    if (steps_left_ == 0) {
      steps_left_ =
          session_.resources().data.training ? replica.steps_from(0) : std::numeric_limits<int>::max();
      replica.start_epoch(epoch_++, 0, steps_left_);
    }
    --steps_left_;
    const StepResult result =
        replica.step().run(benchmark_rule, [&] { return Votes{.record = recorder_.is_due()}; }, is_last);
    if (auto& data = recorder_.record().data) data->skipped_images += result.skipped_images;
    return result.votes.record;
  }

  Session& session_;
  const BenchmarkOptions& options_;
  Communicator& ranks_;
  Recorder& recorder_;
  int epoch_ = 0;
  std::size_t steps_left_ = 0;
};

void plan_and_time_steps(Resources& resources) {
  const Config& config = resources.spec;
  const ModelCard& card = resources.card;
  const RunPlan plan = plan_run(resources, card, choose_split(resources, card));
  if (config.training.dry_run()) {
    const BenchmarkOptions& options = config.benchmark;
    return print_dry_run(resources, plan,
                         fmt::format("Steps: {} of warm-up, then {} x {} timed", options.warmup_steps(),
                                     options.iterations(), options.steps_per_iteration()));
  }
  Session session(resources, plan);
  session.recorder().run([&] {
    Parameters& parameters = session.replica().backend().parameters();
    parameters.write(Buffer::weights, initial_weights(plan.network(), config.training.seed()).data());
    session.tune();
    StepBenchmark(session).run();
  });
}

}  // namespace

ExitCode bench(const Config& flags, const Job& job) {
  Resources resources(flags, job);
  run_guarded(job, [&] { plan_and_time_steps(resources); });
  return ExitCode::done;
}

}  // namespace trainer
