#include "engine/feature_cache.hpp"

#include <algorithm>

#include "backend/walker.hpp"
#include "comm/collective.hpp"
#include "data/image_order.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

/// It has the features of all images as [image][channel], and then any of their mirror images.
using Views = std::vector<std::vector<float>>;

class FeatureLoader final : public Loader {
 public:
  FeatureLoader(const Dataset& split, const LoaderOptions& options, Views views)
      : split_(split),
        order_(split.index(), options),
        batch_size_(options.batch_size),
        views_(std::move(views)),
        batch_views_(views_.size()) {}

  void start(const BatchSequence& sequence) override { rest_ = sequence; }

  Batch next() override {
    const std::size_t size = std::min(batch_size_, split_.size() - rest_.first);
    const std::size_t channels = views_.front().size() / split_.size();
    images_.resize(size);
    samples_.resize(size);
    for (std::vector<float>& view : batch_views_) view.resize(size * channels);
    for (std::size_t i = 0; i < size; ++i) {
      images_[i] = order_.at(rest_.epoch, rest_.first + i);
      samples_[i].target = {split_.label(images_[i])};
      for (std::size_t view = 0; view < views_.size(); ++view)
        std::copy_n(&views_[view][images_[i] * channels], channels, &batch_views_[view][i * channels]);
    }
    rest_.first += rest_.stride;
    return {.samples = samples_.data(),
            .size = static_cast<int>(size),
            .features = batch_views_.front().data(),
            .mirrored_features = batch_views_.back().data()};
  }

  std::size_t skipped_images() const override { return 0; }
  std::span<const std::size_t> last_images() const override { return images_; }

 private:
  const Dataset& split_;
  ImageOrder order_;
  std::size_t batch_size_;
  Views views_, batch_views_;
  BatchSequence rest_;
  std::vector<std::size_t> images_;
  std::vector<Sample> samples_;
};

bool is_augmented(const LoaderOptions& options) {
  const auto [trivial, erasing, mixup, cutmix] = options.augmentation;
  return options.transform == Transform::random_crop || options.transform == Transform::pad_crop || trivial ||
         erasing > 0 || mixup > 0 || cutmix > 0;
}

/// Stores the features of a batch that begins at image `first`.
void compute_views(const Plan& plan, Compute& compute, Mode mode, Batch batch, std::size_t first,
                   Views& views, Watchdog& watchdog) {
  const Network& network = plan.network_in(mode);
  const std::size_t channels = network.head().input.shape.channels, count = batch.size * channels;
  std::vector<Sample> samples(batch.samples, batch.samples + batch.size);
  if (mode == Mode::training) samples.resize(plan.training_batch, samples.back());
  batch.samples = samples.data();
  batch.size = static_cast<int>(samples.size());
  for (std::vector<float>& view : views) {
    walk_forward(network, compute, batch, {mode}, [&](int) { watchdog.heartbeat(); });
    std::copy_n(compute.read_features(network.head(), mode).begin(), count, &view[first * channels]);
    for (Sample& sample : samples) sample.flip = !sample.flip;
  }
  compute.take_score();
}

}  // namespace

std::unique_ptr<Loader> cache_features(Resources& resources, const RunPlan& plan, Compute& compute, Mode mode,
                                       std::size_t& spare_bytes, const std::function<bool()>& should_stop) {
  Communicator& ranks = resources.job.ranks;
  const bool trains = mode == Mode::training;
  const std::optional<Dataset>& split = trains ? resources.data.training : resources.data.validation;
  const LoaderOptions& options = trains ? plan.training_loader : plan.validation_loader;
  if (!split || !plan.network().has_frozen_backbone() || is_augmented(options)) return nullptr;
  const std::size_t channels = plan.network().head().input.shape.channels, size = options.batch_size;
  Views views(!trains && plan.card.validation.flips ? 2 : 1);
  const std::size_t bytes = views.size() * split->size() * channels * sizeof(float);
  if (!on_all(ranks, bytes + loader_memory(options) + options.decoding_bytes <= spare_bytes)) return nullptr;

  const std::size_t batches = (split->size() + size - 1) / size;
  const auto images_in = [&](std::size_t batch) { return std::min(size, split->size() - batch * size); };
  std::unique_ptr<Loader> loader;
  run_collectively(ranks, [&] {
    for (std::vector<float>& view : views) view.resize(split->size() * channels);
    LoaderOptions in_order = options;
    in_order.shuffle = in_order.balance_classes = false;
    loader = make_loader(*split, in_order);
    loader->start(batches_of_rank(split->size(), size, ranks));
  });
  std::optional<Progress> progress;
  if (ranks.is_root())
    progress.emplace(
        trains ? "Computing the training images' features" : "Computing the validation images' features",
        batches);
  for (std::size_t first = 0; first < batches; first += ranks.size()) {
    run_collectively(ranks, [&] {
      const std::size_t own = first + ranks.rank();
      if (own >= batches) return;
      const Batch batch = loader->next();
      if (loader->skipped_images() == 0)
        compute_views(plan.backend, compute, mode, batch, own * size, views, resources.watchdog);
    });
    if (!on_all(ranks, loader->skipped_images() == 0 && !should_stop())) return nullptr;
    const std::size_t end = std::min(first + ranks.size(), batches);
    for (std::size_t batch = first; batch < end; ++batch) {
      for (std::vector<float>& view : views) {
        const auto features = std::span(view).subspan(batch * size * channels, images_in(batch) * channels);
        ranks.broadcast(std::as_writable_bytes(features), static_cast<int>(batch - first));
      }
    }
    if (progress) progress->show(end);
  }
  spare_bytes -= bytes;
  return std::make_unique<FeatureLoader>(*split, options, std::move(views));
}

}  // namespace trainer
