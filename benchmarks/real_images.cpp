// real_images_benchmark SPLIT IMAGE_SIZE measures what real images cost a CPU step, against random ones. The
// two take turns step by step in one process, which resolves a difference that a drifting machine hides
// between whole runs.
#include <fmt/format.h>
#include <omp.h>

#include <algorithm>

#include "backend/cpu/cpu.hpp"
#include "backend/walker.hpp"
#include "data/dataset.hpp"
#include "data/loader.hpp"
#include "model/initialize.hpp"
#include "model/resnet.hpp"
#include "support/clock.hpp"

int main(int argc, char** argv) {
  using namespace trainer;
  constexpr int batch = 32, pairs = 60;
  if (argc != 3) {
    fmt::print(stderr, "usage: real_images_benchmark SPLIT IMAGE_SIZE\n");
    return 2;
  }
  const Dataset split = Dataset::open(argv[1]);
  const int size = std::stoi(argv[2]);
  const int classes = static_cast<int>(split.classes().size());
  const Network network = build_network(find_model("resnet50"), size, classes);
  const auto backend = cpu::make_backend({network, batch}, omp_get_max_threads());
  backend->parameters().write(Buffer::weights, initial_weights(network, 0).data());

  const auto random = make_random_loader(size, batch, classes, 0);
  const auto real = make_loader(
      split, {.image_size = size, .batch_size = batch, .transform = Transform::random_crop, .shuffle = true});
  const std::size_t steps = std::min<std::size_t>(pairs, split.size() / batch);
  if (steps == 0) {
    fmt::print(stderr, "{} has fewer than {} images\n", argv[1], batch);
    return 2;
  }
  for (Loader* loader : {random.get(), real.get()}) loader->start({.stride = batch, .batches = steps});

  // Taking a batch wakes the loader, so its work falls within the step that pays for it.
  const auto time_step = [&](Loader& loader) {
    const Stopwatch stopwatch;
    walk_forward(network, backend->compute(), loader.next(), {});
    walk_backward(network, backend->compute(), {});
    backend->parameters().update({0, network.flat_size()}, {.rate = 1e-4F, .momentum = 0.9F});
    return stopwatch.seconds();
  };
  std::vector<double> ratios(steps);
  for (double& ratio : ratios) {
    const double on_random = time_step(*random);
    ratio = on_random / time_step(*real);
  }
  std::ranges::sort(ratios);
  fmt::print("Real images run at {:.1f}% of random ones' speed (quartiles {:.1f}% and {:.1f}%, {} pairs)\n",
             100 * ratios[steps / 2], 100 * ratios[steps / 4], 100 * ratios[3 * steps / 4], steps);
}
