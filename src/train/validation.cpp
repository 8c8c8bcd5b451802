#include "train/validation.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <exception>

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

}  // namespace

std::optional<ValidationResult> validate(Session& session, const std::function<bool()>& should_stop,
                                         const std::function<void()>& after_batch) {
  Resources& resources = session.resources();
  Communicator& ranks = resources.job.ranks;
  const RunPlan& plan = session.replica().plan();
  Compute& compute = session.replica().backend().compute();
  Loader& loader = session.replica().validation_loader();
  const std::size_t batch_size = plan.backend.evaluation_batch;
  const std::size_t all_batches = (resources.data.validation.value().size() + batch_size - 1) / batch_size;
  const std::size_t batches = (all_batches + ranks.size() - 1 - ranks.rank()) / ranks.size();
  const std::size_t skipped_before = loader.skipped_images();

  resources.watchdog.begin({"validation"});
  loader.start({0, ranks.rank() * batch_size, ranks.size() * batch_size, batches});
  const auto score_batch = [&](std::size_t index) {
    if (index >= batches) return;
    if (const Batch batch = loader.next(); batch.size > 0) {
      walk_forward(plan.network(), compute, batch, {Mode::evaluation},
                   [&](int) { resources.watchdog.heartbeat(); });
      if (after_batch) after_batch();
    }
  };
  const std::size_t rounds = (all_batches + ranks.size() - 1) / ranks.size();
  const bool finished = run_rounds(ranks, rounds, score_batch, should_stop);

  const Score score = compute.take_score();
  std::array totals{score.loss, score.top1, score.top5, score.images,
                    static_cast<double>(loader.skipped_images() - skipped_before)};
  sum(ranks, totals);
  const auto [loss, top1, top5, images, skipped] = totals;
  if (!finished) return std::nullopt;
  if (images == 0) {
    throw SharedError("no image in " + resources.config.data.val_dir() + " can be decoded; check that folder",
                      ExitCode::bad_input);
  }
  if (!std::isfinite(loss) && !plan.trains()) {
    throw SharedError(
        fmt::format("the loss with {} is NaN or infinite; check those weights, or give --precision fp32",
                    resources.config.evaluation.weights()));
  }
  if (!std::isfinite(loss)) {
    throw SharedError(
        "training has diverged: the validation loss is NaN or infinite; lower --base-lr or raise "
        "--warmup-epochs. Earlier checkpoints are whole");
  }
  return ValidationResult{{loss, top1, top5, images}, static_cast<std::size_t>(skipped)};
}

Accuracy accuracy_of(const Score& score) {
  return {score.loss / score.images, score.top1 / score.images, score.top5 / score.images,
          static_cast<std::size_t>(score.images)};
}

}  // namespace trainer
