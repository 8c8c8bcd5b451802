#include "train/evaluate.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <exception>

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
  for (std::array<double, 1> objections{}; done < rounds && objections[0] == 0; ++done) {
    objections[0] = failure || should_stop() ? 1 : 0;
    ranks.start_sum(objections);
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

std::optional<Evaluation> evaluate(Session& session, const std::function<bool()>& should_stop,
                                   const std::function<void()>& after_batch) {
  Communicator& ranks = session.job.ranks;
  Loader& loader = *session.validation_loader;
  const std::size_t batch_size = session.config.val_batch_size;
  const std::size_t all_batches = (session.data.validation.value().size() + batch_size - 1) / batch_size;
  const std::size_t batches = (all_batches + ranks.size() - 1 - ranks.rank()) / ranks.size();
  const std::size_t skipped_before = loader.skipped_images();

  session.watchdog.begin({"validation"});
  loader.start({0, ranks.rank() * batch_size, ranks.size() * batch_size, batches});
  const auto score_batch = [&](std::size_t index) {
    if (index >= batches) return;
    if (const Batch batch = loader.next(); batch.size > 0) {
      walk_forward(session.network, *session.backend, batch, {Mode::evaluation},
                   [&](int) { session.watchdog.beat(); });
      if (after_batch) after_batch();
    }
  };
  const std::size_t rounds = (all_batches + ranks.size() - 1) / ranks.size();
  const bool finished = run_rounds(ranks, rounds, score_batch, should_stop);

  const Score score = session.backend->take_score();
  std::array tally{score.loss, score.top1, score.top5, score.images,
                   static_cast<double>(loader.skipped_images() - skipped_before)};
  sum(ranks, tally);
  const auto [loss, top1, top5, images, skipped] = tally;
  if (!finished) return std::nullopt;
  if (images == 0) {
    throw SharedError("no image in " + session.config.val_dir + " can be decoded; check that folder",
                      ExitCode::bad_input);
  }
  if (!std::isfinite(loss) && !session.trains()) {
    throw SharedError(
        fmt::format("the loss with {} is NaN or infinite; check those weights, or give --precision fp32",
                    session.config.weights));
  }
  if (!std::isfinite(loss)) {
    throw SharedError(
        "training has diverged: the validation loss is NaN or infinite; lower --base-lr or raise "
        "--warmup-epochs. Earlier checkpoints are whole");
  }
  return Evaluation{{loss, top1, top5, images}, static_cast<std::size_t>(skipped)};
}

Accuracy accuracy_of(const Score& score) {
  return {score.loss / score.images, score.top1 / score.images, score.top5 / score.images,
          static_cast<std::size_t>(score.images)};
}

}  // namespace trainer
