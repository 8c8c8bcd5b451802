// Measures the cost of opening a split of up to ImageNet's size. The trees are hard links in $TMPDIR, which
// needs 1 GB; point it at the file system of interest.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <filesystem>

#include "data/dataset.hpp"
#include "data/images/decode.hpp"
#include "data/pack.hpp"
#include "process_memory.hpp"
#include "support/clock.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// Class folders of 1,000 images with names as long as ImageNet's, and their pack.
class LinkedSplit {
 public:
  explicit LinkedSplit(int images) {
    const std::string jpeg = encode_jpeg({8, 8, std::vector<std::uint8_t>(3 * 8 * 8)}, {.greyscale = true});
    for (int label = 0; label < images / 1000; ++label) {
      const auto path = [&](int i) {
        return tree() / fmt::format("n{0:08}/n{0:08}_{1}.JPEG", label, 10'000 + i);
      };
      write_file(path(0), jpeg);
      for (int i = 1; i < 1000; ++i) fs::create_hard_link(path(0), path(i));
    }
    write_pack(DatasetSource(Dataset::open(tree())), pack(), {.bad_images = BadImages::keep});
  }
  ~LinkedSplit() {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
  }
  LinkedSplit(const LinkedSplit&) = delete;
  LinkedSplit& operator=(const LinkedSplit&) = delete;

  fs::path tree() const { return root_ / "train"; }
  fs::path pack() const { return root_ / "train.pack"; }

 private:
  fs::path root_ = fs::temp_directory_path() / fmt::format("trainer-startup-{}", getpid());
};

double seconds_to_open(const fs::path& path) {
  const Stopwatch watch;
  benchmark::DoNotOptimize(Dataset::open(path).size());
  return watch.seconds();
}

/// The time is rank 0's listing of the tree and another rank's reading of its index.
void open_split(benchmark::State& state) {
  const LinkedSplit split(state.range(0));
  reset_peak_memory();
  const double before = memory_mb("VmRSS:");
  for ([[maybe_unused]] auto iteration : state) {
    const std::string shared = Dataset::open(split.tree()).serialize();
    benchmark::DoNotOptimize(Dataset::deserialize(shared).fingerprint());
    state.counters["index_mb"] = shared.size() / 1e6;
  }
  state.counters["peak_mb"] = memory_mb("VmHWM:") - before;

  if (posix_fadvise(FileDescriptor(split.pack(), O_RDONLY).get(), 0, 0, POSIX_FADV_DONTNEED) == 0) {
    state.counters["pack_uncached_s"] = seconds_to_open(split.pack());
  }
  state.counters["pack_cached_s"] = seconds_to_open(split.pack());
}

BENCHMARK(open_split)->Arg(100'000)->Arg(400'000)->Arg(1'300'000)->Iterations(1)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace trainer

BENCHMARK_MAIN();
