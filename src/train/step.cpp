#include "train/step.hpp"

#include <array>
#include <cmath>

#include "comm/collective.hpp"

namespace trainer {
namespace {

constexpr std::array<Activity, phase_count> activities{{
    {"the wait for data"},
    {"the forward pass"},
    {"the backward pass"},
    {"the gradient exchange", Activity::Kind::shared_work},
    {"the optimiser"},
    {"the work between steps"},
}};

}  // namespace

Step::Step(Parts parts, int batches, std::size_t bucket_bytes)
    : parts_(parts), batches_(batches), buckets_(plan_buckets(parts.network, bucket_bytes)) {}

StepResult Step::run(Sgd sgd, const std::function<Votes()>& vote) {
  const std::size_t skipped_before = parts_.loader.skipped_images();
  std::exception_ptr failure;
  compute_gradients(failure);

  enter(Phase::communication);
  const Score score = parts_.backend.take_score();
  Votes votes;
  try {
    if (vote) votes = vote();
  } catch (...) {
    failure = std::current_exception();
  }
  const auto count = [](auto value) { return static_cast<double>(value); };
  std::array tally{score.loss,
                   score.top1,
                   score.top5,
                   score.images,
                   count(parts_.loader.skipped_images() - skipped_before),
                   count(votes.stop),
                   count(votes.checkpoint),
                   count(votes.record),
                   count(failure != nullptr)};
  parts_.ranks.start_sum(tally);

  sgd.gradient_scale = 1.0F / (batches_ * parts_.ranks.size());
  apply_gradients(sgd);
  enter(Phase::communication);
  parts_.ranks.wait_for_sum();
  enter(Phase::other);

  const auto [loss, top1, top5, images, skipped, stop, checkpoint, record, failures] = tally;
  if (failures > 0) {
    together(parts_.ranks, [&] {
      if (failure) std::rethrow_exception(failure);
    });
  }
  if (!std::isfinite(loss)) {
    throw SharedError(
        "training has diverged: the loss is NaN or infinite; lower --base-lr or raise "
        "--warmup-epochs. Earlier checkpoints are whole");
  }
  return {
      {loss, top1, top5, images}, static_cast<std::size_t>(skipped), {stop > 0, checkpoint > 0, record > 0}};
}

void Step::enter(Phase phase) {
  parts_.backend.enter(phase);
  parts_.watchdog.begin(activities.at(static_cast<std::size_t>(phase)));
}

void Step::compute_gradients(std::exception_ptr& failure) {
  const AfterLayer beat = [this](int) { parts_.watchdog.beat(); };
  const AfterLayer reduce = [this](int layer) { start_buckets(layer); };
  started_ = 0;
  for (int index = 0; index < batches_; ++index) {
    enter(Phase::data_wait);
    Batch batch;
    try {
      batch = parts_.loader.next();
    } catch (...) {
      // The others are waiting for this rank's buckets, and must get them to hear of the failure.
      failure = std::current_exception();
      start_buckets(0);
      return;
    }
    const Pass pass{Mode::training, index > 0};
    enter(Phase::forward);
    walk_forward(parts_.network, parts_.backend, batch, pass, beat);
    enter(Phase::backward);
    walk_backward(parts_.network, parts_.backend, pass, index + 1 == batches_ ? reduce : beat);
  }
}

void Step::start_buckets(int layer) {
  parts_.watchdog.beat();
  for (; started_ < buckets_.size() && buckets_[started_].first_layer >= layer; ++started_) {
    const Range range = buckets_[started_].range;
    parts_.reducer.start(parts_.backend.gradients() + range.offset, range.size);
  }
}

void Step::apply_gradients(const Sgd& sgd) {
  for (const Bucket& bucket : buckets_) {
    enter(Phase::communication);
    parts_.reducer.wait();
    enter(Phase::optimizer);
    parts_.backend.update(bucket.range, sgd);
  }
  parts_.backend.finish_update(sgd);
}

}  // namespace trainer
