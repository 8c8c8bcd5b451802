#include "train/evaluate.hpp"

#include <array>
#include <cmath>

#include "comm/collective.hpp"
#include "support/progress.hpp"

namespace trainer {

std::optional<Evaluation> evaluate(Session& session, const std::function<bool()>& should_stop) {
  Communicator& ranks = session.job.ranks;
  Loader& loader = *session.validation_loader;
  const std::size_t batch_size = session.config.val_batch_size;
  const std::size_t all_batches = (session.data.validation.value().size() + batch_size - 1) / batch_size;
  const std::size_t batches = (all_batches + ranks.size() - 1 - ranks.rank()) / ranks.size();
  const std::size_t skipped_before = loader.skipped_images();

  std::size_t done = 0;
  session.watchdog.begin({"validation"});
  together(ranks, [&] {
    std::optional<Progress> progress;
    if (ranks.is_root()) progress.emplace("Validation", batches);
    loader.start({0, ranks.rank() * batch_size, ranks.size() * batch_size, batches});
    for (; done < batches && !should_stop(); ++done) {
      if (const Batch batch = loader.next(); batch.size > 0) {
        walk_forward(session.network, *session.backend, batch, {Mode::evaluation},
                     [&](int) { session.watchdog.beat(); });
      }
      if (progress) progress->show(done + 1);
    }
  });

  const Score score = session.backend->take_score();
  std::array tally{score.loss,
                   score.top1,
                   score.top5,
                   score.images,
                   static_cast<double>(loader.skipped_images() - skipped_before),
                   static_cast<double>(batches - done)};
  sum(ranks, tally);
  const auto [loss, top1, top5, images, skipped, batches_left] = tally;
  if (batches_left > 0) return std::nullopt;
  if (images == 0) {
    throw SharedError("no image in " + session.config.val_dir + " can be decoded; check that folder",
                      ExitCode::bad_input);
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
