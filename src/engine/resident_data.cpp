#include "engine/resident_data.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "comm/collective.hpp"
#include "support/checksum.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

using Place = ResidentImages::Place;

/// Only a sample of the images has been seen, so each is given the room of the largest in it.
std::size_t bytes_for(const Splits& data, const Dataset& split) {
  return split.size() * 3 * data.traits.costliest.width * data.traits.costliest.height;
}

/// Returns the options that decode whole images in order, for the run's full image size.
LoaderOptions whole_images(const Resources& resources, const RunPlan& plan, Mode mode) {
  LoaderOptions options = plan_loader(resources, plan.card, mode, plan.backend.batch_in(mode));
  options.transform = Transform::none;
  options.augmentation = {};
  options.shuffle = options.balance_classes = options.skip_bad_images = false;
  options.allocate_pinned = nullptr;
  return options;
}

/// Collective. Throws SharedError if an image is bad or too large, or if memory runs out.
std::shared_ptr<const ResidentImages> load_split(Resources& resources, const Dataset& split,
                                                 const LoaderOptions& options, Compute& compute) {
  Communicator& ranks = resources.job.ranks;
  const std::size_t capacity = bytes_for(resources.data, split), size = options.batch_size;
  const std::size_t batches = (split.size() + size - 1) / size;
  const auto images = std::make_shared<ResidentImages>();
  images->places.resize(split.size());
  std::unique_ptr<Loader> loader;
  run_collectively(ranks, [&] {
    images->pixels = resources.device->gpu()->allocate(capacity);
    loader = make_loader(split, options);
    loader->start(batches_of_rank(split.size(), size, ranks));
  });

  std::optional<Progress> progress;
  if (ranks.is_root()) progress.emplace("Loading the images onto the GPU", batches);
  std::vector<std::uint8_t> pixels;
  Batch own;
  for (std::size_t batch = 0, used = 0; batch < batches; ++batch, used += pixels.size()) {
    const int sender = static_cast<int>(batch % ranks.size());
    if (sender == 0) {
      run_collectively(ranks, [&] {
        if (batch + ranks.rank() < batches) own = loader->next();
      });
    }
    const auto places =
        std::span(images->places).subspan(batch * size, std::min(size, split.size() - batch * size));
    for (std::size_t i = 0; sender == ranks.rank() && i < places.size(); ++i)
      places[i] = {used + own.samples[i].offset, own.samples[i].width, own.samples[i].height};
    ranks.broadcast(std::as_writable_bytes(places), sender);

    pixels.resize(std::ranges::max(places, {}, &Place::offset).end() - used);
    if (used + pixels.size() > capacity) throw SharedError("they are larger than a sample of them was");
    if (sender == ranks.rank()) std::copy_n(own.pixels, pixels.size(), pixels.data());
    ranks.broadcast(std::as_writable_bytes(std::span(pixels)), sender);
    compute.copy(images->pixels.get() + used, pixels.data(), pixels.size());
    resources.watchdog.heartbeat();
    if (progress) progress->show(batch + 1);
  }
  return images;
}

/// Returns the checksum of the network's input for the last whole batch of an epoch.
std::uint64_t input_checksum(const Dataset& split, const LoaderOptions& options, const Network& network,
                             Compute& compute, Mode mode) {
  const std::unique_ptr<Loader> loader = make_loader(split, options);
  loader->start(
      {.first = split.size() - std::min<std::size_t>(options.batch_size, split.size()), .batches = 1});
  const auto& layer = std::get<InputLayer>(network.layers.front());
  compute.forward(layer, loader->next(), {mode});
  const std::vector<float> input = compute.read_activation(layer.output, mode);
  return checksum(std::as_bytes(std::span(input)));
}

}  // namespace

std::size_t resident_bytes(const Resources& resources, const RunPlan& plan, std::size_t spare_bytes) {
  const Splits& data = resources.data;
  if (resources.device->gpu() == nullptr || resources.spec.device.no_resident_data() || !data.training)
    return 0;
  LoaderOptions at_full_size = plan.training_loader;
  at_full_size.image_size = plan.card.image_size;
  if (!is_left_to_back_end(at_full_size, data.traits.costliest.width, data.traits.costliest.height)) return 0;
  const std::size_t bytes =
      bytes_for(data, *data.training) + (data.validation ? bytes_for(data, *data.validation) : 0);
  return bytes <= spare_bytes ? bytes : 0;
}

void load_resident_data(Resources& resources, const RunPlan& plan, Compute& compute,
                        std::size_t spare_bytes) {
  if (resources.resident) return;
  ResidentData& resident = resources.resident.emplace();
  const std::size_t bytes = resident_bytes(resources, plan, spare_bytes);
  if (resources.device->gpu() == nullptr || !on_all(resources.job.ranks, bytes > 0)) return;
  resources.watchdog.begin({"loading the images onto the GPU"});
  const auto load = [&](const std::optional<Dataset>& split, Mode mode) {
    return split ? load_split(resources, *split, whole_images(resources, plan, mode), compute) : nullptr;
  };
  try {
    const auto training = load(resources.data.training, Mode::training);
    resident = {training, load(resources.data.validation, Mode::evaluation), bytes};
  } catch (const SharedError& error) {
    // The run goes on, so the error's advice is left out.
    const std::string message = error.what();
    if (resources.job.ranks.is_root())
      resources.device->notes.push_back("the images do not stay on the GPU: " +
                                        message.substr(0, message.rfind("; ")));
  }
}

LoaderOptions with_resident_images(Resources& resources, const RunPlan& plan, Compute& compute, Mode mode,
                                   LoaderOptions options) {
  ResidentData& resident = resources.resident.value();
  const bool trains = mode == Mode::training;
  std::shared_ptr<const ResidentImages>& images = trains ? resident.training : resident.validation;
  const auto suits = [&](const Place& place) {
    return is_left_to_back_end(options, place.width, place.height);
  };
  if (!images || !std::ranges::all_of(images->places, suits)) return options;

  LoaderOptions from_gpu = options;
  from_gpu.resident = images;
  from_gpu.threads = from_gpu.io_threads = 0;
  const Dataset& split = (trains ? resources.data.training : resources.data.validation).value();
  const auto input_of = [&](const LoaderOptions& tried) {
    return input_checksum(split, tried, plan.backend.network_in(mode), compute, mode);
  };
  if (input_of(from_gpu) == input_of(options)) return from_gpu;
  images.reset();
  resources.device->notes.push_back(
      fmt::format("the {} images on the GPU gave another input than their files, and are not used",
                  trains ? "training" : "validation"));
  return options;
}

}  // namespace trainer
