// These tests count the launches and the bytes of a step of ResNet50 at 224 pixels and batch 256.
//
// The launches, and the bytes of the libraries' calls, are those of the full-sized step. Running all threads
// of its kernels would take minutes, so their bytes come from a small step with the same launches. That shows
// how often each allocation is read and written, and the full-sized step says how large it is.
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "backend/cuda/fixture.hpp"
#include "comm/nccl/nccl.hpp"
#include "comm/sync/gradient_sync.hpp"

namespace trainer::cuda {
namespace {

constexpr int full_batch = 256;

enum class Sync { none, allreduce };

struct StepRecord {
  emulator::WorkCount work;
  std::vector<emulator::AllocationTraffic> allocations;
};

class IgnoredPhases final : public comm::PhaseListener {
  void enter(Phase /*phase*/, int /*bucket*/) override {}
};

/// Records the second step, which also applies the first one's late buckets. The images have the size of the
/// network's input, and buckets have their default size.
StepRecord record_step(Precision precision, Sync kind, int size, int batch, bool traces_kernels) {
  emulator::settings().last_block_only = 1;
  const Device device(0);
  const Plan plan{build_network(find_model("resnet50"), size, 1000), batch, 0, precision};
  const Network& network = plan.network;
  const auto backend = make_backend(device, plan, {.isolate_tensors = true, .accepts_wrong_plans = true});
  // A rank launches the same work however many others share NCCL's allreduce.
  const auto fabric = kind == Sync::allreduce ? nccl::connect(device, {nccl::new_group_id()}) : nullptr;
  const auto ranks = make_single_communicator();
  IgnoredPhases phases;
  const auto sync =
      comm::make_gradient_sync({network, plan.state, backend->parameters(), fabric.get(), *ranks, phases},
                               {.exchange = {.bucket_bytes = 16 << 20}});

  const std::vector<std::uint8_t> pixels(network.image().size());
  const std::vector<Sample> samples(batch, {0, size, size, size, size});
  const auto step = [&] {
    sync->begin_step(UpdateRule{0.1F, 0.9F});
    walk_forward(network, backend->compute(), {pixels.data(), samples.data(), batch}, {},
                 [&](int layer) { sync->after_forward(layer); });
    walk_backward(network, backend->compute(), {}, [&](int layer) { sync->after_backward(layer); });
    sync->finish_backward();
    sync->end_step();
    emulator::finish_all_streams();
  };
  step();
  emulator::work_count() = {};
  emulator::settings().traces_kernels = traces_kernels ? 1 : 0;
  step();
  emulator::settings().traces_kernels = 0;
  EXPECT_EQ(backend->parameters().loss_scale().skipped_steps, 0) << "a skipped update moves fewer bytes";
  return {emulator::work_count(), emulator::allocation_traffic()};
}

struct StepCost {
  int launches = 0;
  double megabytes_per_image = 0;
};

StepCost count_and_print(Precision precision, Sync kind) {
  const StepRecord full = record_step(precision, kind, 224, full_batch, false);
  const StepRecord small = record_step(precision, kind, 64, 2, true);
  EXPECT_EQ(small.work.kernels, full.work.kernels);
  // The oldest allocations are cuDNN's workspaces, which a step may not have and no kernel of ours touches.
  double kernel_bytes = 0;
  for (std::size_t i = 0; i < small.allocations.size(); ++i) {
    const auto [size, traced_bytes] = small.allocations[i];
    if (traced_bytes > 0) kernel_bytes += 1.0 * traced_bytes / size * full.allocations.at(i).size;
  }

  StepCost cost;
  const auto add = [&](const char* name, int launches, double bytes) {
    std::printf("  %-13s %4d launches %6.1f MB an image\n", name, launches, bytes / full_batch / 1e6);
    cost.launches += launches;
    cost.megabytes_per_image += bytes / full_batch / 1e6;
  };
  std::printf("%s, %s\n", std::string(name_of(precision)).c_str(),
              kind == Sync::none ? "one rank" : "allreduce");
  add("convolutions", full.work.convolutions, full.work.convolution_bytes);
  add("our kernels", full.work.kernels, kernel_bytes);
  add("NCCL", full.work.allreduces, full.work.allreduce_bytes);
  std::printf("  %-13s %4d launches %6.1f MB an image\n", "all", cost.launches, cost.megabytes_per_image);
  return cost;
}

void expect_cost_within(double megabytes_per_image, Precision precision, Sync kind) {
  const StepCost cost = count_and_print(precision, kind);
  EXPECT_LE(cost.launches, 400);
  EXPECT_LE(cost.megabytes_per_image, megabytes_per_image);
}

using StepCosts = Emulated;

TEST_F(StepCosts, OnOneRank) { expect_cost_within(315, Precision::bf16, Sync::none); }

TEST_F(StepCosts, WithAnAllreduce) { expect_cost_within(317, Precision::bf16, Sync::allreduce); }

}  // namespace
}  // namespace trainer::cuda
