#include "engine/resources.hpp"

#include <fmt/format.h>
#include <omp.h>

#include "comm/json_messages.hpp"
#include "support/checksum.hpp"
#include "weights/weights_file.hpp"

namespace trainer {
namespace {

/// Collective.
Config take_from_weights(Config config, const std::optional<ModelCard>& on_rank_0, Communicator& ranks) {
  if (on_all(ranks, !on_rank_0)) return config;
  const ModelCard card = on_rank_0.value_or(ModelCard());
  const auto take = [&](AnyOption& option, const Setting& value) {
    const std::string text = broadcast_text(ranks, to_text(value));
    if (!option.is_given() && !text.empty()) option.parse(text, {});
  };
  take(config.model.name, card.model);
  take(config.model.stem, to_setting(card.stem));
  take(config.model.num_classes, card.num_classes > 0 ? Setting(card.num_classes) : Setting(""));
  take(config.pixels.decode, to_setting(card.decode));
  take(config.pixels.mean, to_setting(card.preprocessing.mean));
  take(config.pixels.deviation, to_setting(card.preprocessing.deviation));
  take(config.pixels.interpolation, to_setting(card.preprocessing.interpolation));
  if (!contains(commands::inference, config.command)) return config;

  take(config.data.image_size, card.image_size);
  take(config.data.augment, to_setting(card.augment));
  if (!config.data.image_size.is_given()) take(config.validation.image_size, card.validation.image_size);
  if (!config.data.augment.is_given()) take(config.validation.crop, card.validation.crop);
  take(config.pixels.grey_range, to_setting(card.grey_range));
  take(config.validation.test_flip, card.validation.flips);
  if (scores_holdout(config)) {
    take(config.data.val_fraction, card.seen.holdout.value_or(Holdout()).fraction);
    config.data.val_dir.set(config.data.train_dir());
  }
  config.data.train_dir.reset();
  return config;
}

ThreadBudget set_up_threads(const DeviceOptions& options, const World& world) {
  ThreadBudget budget = choose_threads(options.threads(), world.cpus(), world.cpu_sharers());
  omp_set_num_threads(budget.threads);
  return budget;
}

/// Returns as many as are of use, up to --num-workers.
int decoding_threads(const DataOptions& options, const Resources& resources) {
  // On CPUs one loader thread keeps up with dozens that compute, and sleeps the rest of the time.
  const ThreadBudget& budget = resources.thread_budget;
  const int useful = resources.device->gpu() != nullptr ? budget.cores : (budget.threads + 15) / 16;
  return std::min(options.num_workers().value_or(useful), useful);
}

/// Returns --io-threads, or else enough to hide about 10 ms a file.
int reading_threads(const DataOptions& options, const Resources& resources) {
  const int num_workers = options.num_workers().value_or(decoding_threads(options, resources));
  if (options.io_threads() || num_workers == 0) return options.io_threads().value_or(0);
  // A rank on each of 192 cores must stay within ulimit -u, which is often 4096.
  const std::size_t share_of_node = 512 / resources.job.world.identity().local_size;
  // Training's and validation's threads together take at most a tenth of what ulimit -d or -v leaves.
  const std::size_t affordable =
      process_memory_limit().bytes / 20 / (thread_stack_bytes() + thread_heap_bytes());
  const std::size_t enough = resources.device->gpu() != nullptr ? 64 : 32;
  return std::max(num_workers, static_cast<int>(std::min({enough, share_of_node, affordable})));
}

RunIdentity identify_inputs(const Config& config, const Splits& data) {
  RunIdentity identity;
  if (data.training) {
    identity.training_images = hexadecimal(data.training->fingerprint());
    identity.training_sample = hexadecimal(data.training_checksum);
  }
  if (config.command == Command::train) identity.validation_images = "none";
  if (data.validation) {
    identity.validation_images = hexadecimal(data.validation->fingerprint());
    identity.validation_sample = hexadecimal(data.validation_checksum);
  }
  if (data.images() > 0 && data.first().index().has_labels())
    identity.classes = hexadecimal(checksum(to_json_text(data.first().classes())));
  if (config.command == Command::train) identity.first_weights = identify_first_weights(config.model);
  return identity;
}

/// Collective. Of `resources` it reads only the members before the spec.
RunSpec resolve(const Config& flags, const Resources& resources) {
  const Splits& data = resources.data;
  RunSpec spec{flags};
  spec.device.backend.set(resources.device->kind());
  spec.device.precision.set(resources.device->precision());
  spec.device.threads.set(resources.thread_budget.threads);

  const int decoders = decoding_threads(flags.data, resources);
  int readers = data.images() > 0 ? data.reads.threads : 0;
  if (!flags.data.io_threads())
    readers = std::max(affordable_reads(readers, data.traits.mean_file_bytes), std::min(readers, decoders));
  spec.data.num_workers.set(decoders);
  spec.data.io_threads.set(readers);

  const int found = data.training ? static_cast<int>(data.training->classes().size()) : 0;
  spec.model.num_classes.set(
      flags.model.num_classes().value_or(found > 0 ? found : ModelOptions::random_data_classes));
  if (spec.model.num_classes() < found) {
    throw SharedError(fmt::format("--num-classes is {}, but {} has {} classes; raise it or leave it out",
                                  spec.model.num_classes.text(), flags.data.train_dir(), found),
                      ExitCode::bad_input);
  }
  if (const std::optional<GreyRange>& found_range = data.traits.grey_range;
      found_range && !flags.pixels.grey_range())
    spec.pixels.grey_range.set(found_range->front() < found_range->back() ? *found_range : GreyRange{0, 1});
  const ValidationInput usual = default_validation_input(flags.data.image_size(), flags.data.augment());
  spec.validation.image_size.set(flags.validation.image_size().value_or(usual.image_size));
  spec.validation.crop.set(flags.validation.crop().value_or(usual.crop));

  on_root(resources.job.ranks, [&] { spec.identity = identify_inputs(flags, data); });
  spec.identity = broadcast_json(resources.job.ranks, spec.identity);
  return spec;
}

ModelCard describe_model(const RunSpec& spec, const Splits& data) {
  const ValidationOptions& validation = spec.validation;
  ModelCard card{spec.model.name(), spec.model.stem(), spec.data.image_size(), spec.data.augment(),
                 spec.model.num_classes().value()};
  if (data.training) card.classes = data.training->classes();
  card.validation = {validation.image_size().value(), validation.crop().value(), validation.test_flip()};
  card.decode = spec.pixels.decode();
  card.preprocessing = {spec.pixels.mean(), spec.pixels.deviation(), spec.pixels.interpolation()};
  card.grey_range = spec.pixels.grey_range();
  card.seen = data.seen;
  return card;
}

}  // namespace

Resources::Resources(const Config& flags, const Job& job, const ResolveOptions& options)
    : Resources(job, options, take_from_weights(flags, options.card, job.ranks)) {}

Resources::Resources(const Job& job, const ResolveOptions& options, const Config& with_weights)
    : job(job),
      watchdog(job.ranks, job.world,
               options.stall_timeout.value_or(with_weights.communication.stall_timeout())),
      thread_budget(set_up_threads(with_weights.device, job.world)),
      device(choose_device(with_weights, job, thread_budget.threads)),
      data(open_splits({with_weights,
                        {.threads = reading_threads(with_weights.data, *this),
                         .on_thread_start = [cpus = job.world.cpus()] { cpus.bind_this_thread(); }},
                        job,
                        watchdog},
                       options.head, options.earlier)),
      spec(resolve(with_weights, *this)),
      card(describe_model(spec, data)) {}

}  // namespace trainer
