// loader_benchmark SPLIT: images/s from files to the network's input, on one core.
#include "data/loader.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <iostream>
#include <vector>

#include "data/dataset.hpp"
#include "model/resample.hpp"
#include "process_memory.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

/// Yields training batches for any number of epochs.
class Stream {
 public:
  Stream(const Dataset& dataset, int image_size, int threads, std::size_t cache_bytes = 0)
      : sequence_{.stride = std::min<std::size_t>(32, dataset.size())} {
    sequence_.batches = dataset.size() / sequence_.stride;
    loader_ = make_loader(dataset, {.image_size = image_size,
                                    .batch_size = static_cast<int>(sequence_.stride),
                                    .transform = Transform::random_crop,
                                    .shuffle = true,
                                    .threads = threads,
                                    .cache_bytes = cache_bytes});
  }

  Batch next() {
    if (taken_++ % sequence_.batches == 0) {
      ++sequence_.epoch;
      loader_->start(sequence_);
    }
    return loader_->next();
  }

 private:
  BatchSequence sequence_;
  std::unique_ptr<Loader> loader_;
  std::size_t taken_ = 0;
};

/// Times reading, decoding and cropping, which is all that the CPU does when a GPU trains.
void load(benchmark::State& state, const Dataset& dataset) {
  Stream stream(dataset, state.range(0), 0);
  std::int64_t images = 0;
  for ([[maybe_unused]] auto iteration : state) images += stream.next().size;
  state.SetItemsProcessed(images);
}

/// Adds the back end's resize, flip and normalisation, to match the work of torchvision's pipeline.
void load_and_normalize(benchmark::State& state, const Dataset& dataset) {
  const int size = state.range(0);
  const std::size_t image_floats = 3 * size * size;
  Stream stream(dataset, size, 0);
  Resampler resampler(size);
  std::vector<float> input(stream.next().size * image_floats);
  std::int64_t images = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const Batch batch = stream.next();
    for (int i = 0; i < batch.size; ++i) {
      resampler.normalize(batch.samples[i], batch.pixels, 0, size, &input[i * image_floats]);
    }
    benchmark::DoNotOptimize(input.data());
    images += batch.size;
  }
  state.SetItemsProcessed(images);
}

/// Reports resident memory after a tenth of a long run with threads and a cache, and at its end.
void long_run(benchmark::State& state, const Dataset& dataset) {
  Stream stream(dataset, 224, 2, 4 << 20);
  std::int64_t images = 0;
  std::int64_t batches = 0;
  for ([[maybe_unused]] auto iteration : state) {
    images += stream.next().size;
    if (++batches == state.max_iterations / 10) state.counters["early_mb"] = memory_mb("VmRSS:");
  }
  state.counters["final_mb"] = memory_mb("VmRSS:");
  state.SetItemsProcessed(images);
}

}  // namespace
}  // namespace trainer

int main(int argc, char** argv) {
  using namespace trainer;
  benchmark::Initialize(&argc, argv);
  benchmark::SetDefaultTimeUnit(benchmark::kMillisecond);
  try {
    if (argc != 2)
      throw InputError("usage: loader_benchmark [--benchmark_...] SPLIT; make-demo-data makes one");
    const Dataset dataset = Dataset::open(argv[1]);
    const auto add = [&](const char* name, auto function) {
      return benchmark::RegisterBenchmark(name, function, std::cref(dataset))->UseRealTime();
    };
    add("load", load)->Arg(64)->Arg(224);
    add("load_and_normalize", load_and_normalize)->Arg(64)->Arg(224);
    add("long_run", long_run)->Iterations(20'000);
    benchmark::RunSpecifiedBenchmarks();
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return static_cast<int>(error.code());
  }
}
