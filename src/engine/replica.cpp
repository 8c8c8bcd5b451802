#include "engine/replica.hpp"

#include <algorithm>
#include <utility>

#include "comm/collective.hpp"
#include "data/images/decode.hpp"
#include "engine/feature_cache.hpp"
#include "engine/memory_plan.hpp"
#include "engine/resident_data.hpp"

namespace trainer {
namespace {

/// Passes a step's progress on to the profiler, the watchdog and the timeline, which may be null.
class StepTracer final : public StepListener {
 public:
  StepTracer(Profiler& profiler, Watchdog& watchdog, Timeline* timeline)
      : profiler_(profiler), watchdog_(watchdog), timeline_(timeline) {}

  void begin_step() override {
    if (timeline_ != nullptr) timeline_->begin_step();
  }
  void enter(Phase phase, int bucket) override {
    static constexpr std::array<Activity, phase_count> activities{{
        {"the wait for data"},
        {"the forward pass"},
        {"the backward pass"},
        {"the gradient exchange", Activity::Kind::shared_work},
        {"the optimiser"},
        {"the work between steps"},
    }};
    profiler_.enter(phase);
    watchdog_.begin(activities.at(static_cast<std::size_t>(phase)));
    if (timeline_ != nullptr) timeline_->enter(phase, bucket);
  }
  void end_layer(int layer) override {
    watchdog_.heartbeat();
    if (timeline_ != nullptr) timeline_->end_layer(layer);
  }
  void end_step() override {
    if (timeline_ != nullptr) timeline_->end_step();
  }

 private:
  Profiler& profiler_;
  Watchdog& watchdog_;
  Timeline* timeline_;
};

}  // namespace

Replica::Replica(Resources& resources, RunPlan plan, const comm::SyncOptions& sync,
                 const std::string& timeline_path)
    : resources_(resources), plan_(std::move(plan)) {
  Communicator& ranks = resources.job.ranks;
  resources.watchdog.begin({"planning"});
  std::size_t spare_bytes = 0, spare_gpu_bytes = 0;
  run_collectively(ranks, [&] {
    require_usable_batches(resources, plan_);
    spare_bytes = require_plan_fits(resources, plan_);
    spare_gpu_bytes = require_plan_fits_gpu(resources, plan_);
  });
  if (plan_.trains())
    node_ = share_node(*resources.device, ranks, plan_.backend, sync, resources.thread_budget.threads);
  run_collectively(ranks, [&] {
    Plan with_node = plan_.backend;
    with_node.node_group = node_.get();
    backend_ = resources.device->open(with_node, [&resources] { resources.watchdog.heartbeat(); });
  });
  load_resident_data(resources, plan_, backend_->compute(), spare_gpu_bytes);
  if (!timeline_path.empty()) {
    timeline_ = std::make_unique<Timeline>(timeline_path, plan_.network(), backend_->profiler(),
                                           resources.device->fabric(), ranks);
  }
  run_collectively(ranks, [&] { open_loaders(spare_bytes); });
  if (!plan_.trains()) return;
  tracer_ = std::make_unique<StepTracer>(backend_->profiler(), resources.watchdog, timeline_.get());
  set_sync_options(sync);
}

std::vector<float> Replica::read(Buffer buffer) {
  std::vector<float> values(plan_.network().flat_size());
  backend_->parameters().read(buffer, values.data());
  return values;
}

HostState Replica::read_state() {
  HostState state;
  for (const StateEntry& entry : plan_.backend.state) state[entry.buffer] = read(entry.buffer);
  return state;
}

void Replica::broadcast(Buffer buffer, std::vector<float> values) {
  values.resize(plan_.network().flat_size());
  resources_.job.ranks.broadcast(std::as_writable_bytes(std::span(values)), 0);
  backend_->parameters().write(buffer, values.data());
}

bool Replica::has_moving_average() const {
  return std::ranges::count(plan_.backend.state, Buffer::moving_average, &StateEntry::buffer) > 0;
}

void Replica::broadcast_state(HostState state) {
  if (has_moving_average()) state.try_emplace(Buffer::moving_average, state[Buffer::weights]);
  for (const StateEntry& entry : plan_.backend.state) broadcast(entry.buffer, std::move(state[entry.buffer]));
}

void Replica::start_epoch(int epoch, std::size_t position, std::size_t steps) {
  const BatchSplit& split = plan_.split;
  const std::size_t batch = split.batch_size;
  training_loader().start(
      {epoch, position + resources_.job.ranks.rank() * batch, split.ranks * batch, steps * split.batches});
}

std::size_t Replica::steps_from(std::size_t position) const {
  const std::size_t images = resources_.data.training.value().size();
  return (images - std::min(position, images)) / plan_.split.images();
}

double Replica::use_cached_features(const std::function<bool()>& should_stop) {
  if (std::exchange(has_tried_caching_, true)) return 0;
  resources_.watchdog.begin({"computing the features"});
  const auto cache = [&](Mode mode) {
    return cache_features(resources_, plan_, backend_->compute(), mode, cache_bytes_, should_stop);
  };
  training_features_ = cache(Mode::training);
  validation_features_ = cache(Mode::evaluation);
  step_.emplace(step_parts(), training_loader(), plan_.split);
  return (plan_.network().training_flops() - flops_per_image()) * resources_.data.training.value().size();
}

void Replica::finish_steps() {
  sync_->flush();
  if (timeline_) timeline_->finish();
}

void Replica::set_sync_options(const comm::SyncOptions& options) {
  sync_options_ = options;
  sync_.reset();  // The memory plan has room for one exchange only.
  sync_ = comm::make_gradient_sync(sync_parts(), options);
  step_.emplace(step_parts(), training_loader(), plan_.split);
}

void Replica::open_loaders(std::size_t spare_bytes) {
  const Splits& data = resources_.data;
  const std::size_t more_decoding =
      std::min(spare_bytes, plan_.training_loader.threads * decoding_bytes(data.traits.costliest));
  cache_bytes_ = spare_bytes - more_decoding;
  const auto open = [&](const Dataset& dataset, Mode mode, LoaderOptions options) {
    options = with_resident_images(resources_, plan_, backend_->compute(), mode, options);
    options.decoding_bytes += more_decoding;
    // `eval` reads each file once, so it needs no cache.
    if (data.training) options.cache_bytes = cache_bytes_ / data.images() * dataset.size();
    if (timeline_ && mode == Mode::training)
      options.on_batch_loaded = [this](auto begin) { timeline_->note_loading(begin); };
    return make_loader(dataset, options);
  };
  if (data.training) {
    training_loader_ = open(*data.training, Mode::training, plan_.training_loader);
  } else if (plan_.trains()) {
    training_loader_ =
        make_random_loader(plan_.training_size(), plan_.split.batch_size, plan_.card.num_classes,
                           plan_.training_loader.seed + resources_.job.ranks.rank());
  }
  if (data.validation) validation_loader_ = open(*data.validation, Mode::evaluation, plan_.validation_loader);
}

comm::SyncParts Replica::sync_parts() {
  return {plan_.network(),
          plan_.backend.state,
          backend_->parameters(),
          resources_.device->fabric(),
          resources_.job.ranks,
          *tracer_,
          node_.get()};
}

}  // namespace trainer
