#include "train/validation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <numeric>

#include "backend/walker.hpp"
#include "comm/collective.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

/// Returns false if a rank wanted to stop before the last round. Its wish, or its failure, travels while the
/// next round runs, so that the others neither wait for news nor work on in vain.
bool run_rounds(Communicator& ranks, std::size_t rounds, const std::function<void(std::size_t)>& work,
                const std::function<bool()>& should_stop) {
  std::optional<Progress> progress;
  if (ranks.is_root()) progress.emplace("Validation", rounds);
  std::exception_ptr failure;
  std::size_t done = 0;
  for (std::array<double, 1> stop_requests{}; done < rounds && stop_requests[0] == 0; ++done) {
    stop_requests[0] = failure || should_stop() ? 1 : 0;
    ranks.start_sum(stop_requests);
    try {
      if (!failure) work(done);
    } catch (...) {
      failure = std::current_exception();
    }
    ranks.wait_for_sum();
    if (progress) progress->show(done + 1);
  }
  run_collectively(ranks, [&] {
    if (failure) std::rethrow_exception(failure);
  });
  return done == rounds;
}

/// Scores one image as a back end does.
Score score_logits(std::span<const float> logits, int label) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  int classes_ahead = 0;
  for (int c = 0; c < std::ssize(logits); ++c) {
    sum += std::exp(logits[c] - largest);
    if (logits[c] > logits[label] || (logits[c] == logits[label] && c < label)) ++classes_ahead;
  }
  return {std::log(sum) + largest - logits[label], classes_ahead < 1 ? 1.0 : 0, classes_ahead < 5 ? 1.0 : 0,
          1};
}

/// Runs the network on validation batches, and keeps their score.
class BatchScorer {
 public:
  BatchScorer(Replica& replica, Watchdog& watchdog, bool wants_features)
      : network_(replica.plan().backend.network_in(Mode::evaluation)),
        flips_(replica.plan().card.validation.flips),
        wants_features_(wants_features),
        compute_(replica.backend().compute()),
        watchdog_(watchdog) {}

  /// Without `wants_outputs` it may return none, and then does not wait for the device.
  BatchOutputs add(const Batch& batch, bool wants_outputs) {
    forward(batch);
    if (!flips_ && !wants_outputs) return {};
    BatchOutputs outputs = read_outputs();
    if (flips_) add_mirror_images(batch, outputs);
    return outputs;
  }

  Score take_score() {
    const Score of_single_passes = compute_.take_score();
    return flips_ ? with_flips_ : of_single_passes;
  }

 private:
  void forward(const Batch& batch) {
    walk_forward(network_, compute_, batch, {Mode::evaluation}, [&](int) { watchdog_.heartbeat(); });
  }

  BatchOutputs read_outputs() {
    return {
        compute_.read_activation(network_.head().output, Mode::evaluation),
        wants_features_ ? compute_.read_features(network_.head(), Mode::evaluation) : std::vector<float>()};
  }

  void add_mirror_images(Batch batch, BatchOutputs& outputs) {
    std::vector<Sample> mirrored(batch.samples, batch.samples + batch.size);
    for (Sample& sample : mirrored) sample.flip = !sample.flip;
    batch.samples = mirrored.data();
    batch.features = batch.mirrored_features;
    forward(batch);
    const BatchOutputs others = read_outputs();
    const auto mean = [](float a, float b) { return std::midpoint(a, b); };
    std::ranges::transform(outputs.logits, others.logits, outputs.logits.begin(), mean);
    std::ranges::transform(outputs.features, others.features, outputs.features.begin(), mean);
    const std::size_t classes = network_.head().classes();
    for (int image = 0; image < batch.size; ++image)
      with_flips_ += score_logits(std::span(outputs.logits).subspan(image * classes, classes),
                                  mirrored[image].target.label);
  }

  const Network& network_;
  bool flips_;
  bool wants_features_;
  Compute& compute_;
  Watchdog& watchdog_;
  Score with_flips_;
};

/// Counts each class's images, and those of them that were classified correctly.
class ClassTally {
 public:
  explicit ClassTally(std::size_t classes) : classes_(classes), counts_(2 * classes) {}

  void add(const Batch& batch, std::span<const float> logits) {
    for (int image = 0; image < batch.size; ++image) {
      const int label = batch.samples[image].target.label;
      counts_[label] += 1;
      counts_[classes_ + label] += score_logits(logits.subspan(image * classes_, classes_), label).top1;
    }
  }

  /// Collective. Returns the mean accuracy of the classes that have images.
  double mean_over_ranks(Communicator& ranks) {
    sum(ranks, counts_);
    double accuracies = 0, present = 0;
    for (std::size_t label = 0; label < classes_; ++label) {
      if (counts_[label] == 0) continue;
      accuracies += counts_[classes_ + label] / counts_[label];
      ++present;
    }
    return accuracies / present;
  }

 private:
  std::size_t classes_;
  std::vector<double> counts_;
};

}  // namespace

std::optional<ValidationResult> validate(Session& session, const std::function<bool()>& should_stop,
                                         const BatchListener& listener) {
  Resources& resources = session.resources();
  Communicator& ranks = resources.job.ranks;
  const RunPlan& plan = session.replica().plan();
  BatchScorer scorer(session.replica(), resources.watchdog, !resources.spec.output.features().empty());
  std::optional<ClassTally> tally;
  if (resources.spec.training.best_by() == BestBy::class_mean || analyses_errors(resources.spec))
    tally.emplace(plan.card.num_classes);
  Loader& loader = session.replica().validation_loader();
  const std::size_t batch_size = plan.backend.evaluation_batch;
  const std::size_t split_size = resources.data.validation.value().size();
  const BatchSequence own = batches_of_rank(split_size, batch_size, ranks);
  const std::size_t skipped_before = loader.skipped_images();

  resources.watchdog.begin({"validation"});
  loader.start(own);
  const auto score_batch = [&](std::size_t index) {
    if (index >= own.batches) return;
    if (const Batch batch = loader.next(); batch.size > 0) {
      const BatchOutputs outputs = scorer.add(batch, listener || tally);
      if (listener) listener(loader.last_images(), outputs);
      if (tally) tally->add(batch, outputs.logits);
    }
  };
  const std::size_t rounds = (split_size + own.stride - 1) / own.stride;
  const bool finished = run_rounds(ranks, rounds, score_batch, should_stop);

  const Score score = scorer.take_score();
  std::array totals{score.loss, score.top1, score.top5, score.images,
                    static_cast<double>(loader.skipped_images() - skipped_before)};
  sum(ranks, totals);
  const auto [loss, top1, top5, images, skipped] = totals;
  if (!finished) return std::nullopt;
  if (images == 0) {
    throw SharedError(
        "no image in " + resources.data.validation->path().string() + " can be decoded; check that folder",
        ExitCode::bad_input);
  }
  if (!std::isfinite(loss) && !plan.trains()) {
    throw SharedError(
        fmt::format("the loss with {} is NaN or infinite; check those weights, or give --precision fp32",
                    resources.spec.evaluation.weights()));
  }
  if (!std::isfinite(loss)) {
    throw SharedError(
        "training has diverged: the validation loss is NaN or infinite; lower --base-lr or raise "
        "--warmup-epochs. Earlier checkpoints are whole");
  }
  return ValidationResult{{loss, top1, top5, images},
                          static_cast<std::size_t>(skipped),
                          tally ? std::optional(tally->mean_over_ranks(ranks)) : std::nullopt};
}

}  // namespace trainer
