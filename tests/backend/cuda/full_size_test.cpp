// These tests check cuDNN's plans, the kernels' indexing and the memory of ResNet50 as it is really run, at
// batch 256 and 224 pixels.
#include <gmock/gmock.h>

#include <set>

#include "backend/cuda/fixture.hpp"
#include "backend/cuda/tensor_arena.hpp"
#include "support/error.hpp"

namespace trainer::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Plan resnet50(Precision precision, int training_batch = 256, int evaluation_batch = 256) {
  return {build_network(find_model("resnet50"), 224, 1000), training_batch, evaluation_batch, precision};
}

/// Returns how many different convolutions there were.
std::size_t expect_plans(const Device& device, const Plan& plan, int least_kernel_on_tensor_cores = 1) {
  const TensorArena arena(plan, device.queue());
  std::set<std::string> planned;
  for (const Convolution& convolution : arena.convolutions()) {
    if (!planned.insert(convolution.description()).second) continue;
    const std::optional<ConvPlan> found = PlanSearch(device.cudnn(), convolution).next();
    if (!found) {
      ADD_FAILURE() << "no plan for the " << convolution.description();
    } else if (plan.precision == Precision::fp32 ||
               convolution.filter.shape.width >= least_kernel_on_tensor_cores) {
      EXPECT_EQ(found->uses_tensor_cores, plan.precision != Precision::fp32) << convolution.description();
    }
  }
  return planned.size();
}

class CudnnPlans : public Emulated, public ::testing::WithParamInterface<int> {};

TEST_P(CudnnPlans, ExistForEveryConvolutionAndUseTensorCoresWhereAllowed) {
  gpu.capability = GetParam();
  const Device device(0);
  for (const Precision precision : every_precision) {
    // There are 23 shapes and the classifier in three directions, but the image has no gradient.
    EXPECT_GE(expect_plans(device, resnet50(precision)), 24 * 3 - 1);
  }
}

TEST_P(CudnnPlans, ExistForBasicBlocksAndTheSmallStem) {
  gpu.capability = GetParam();
  const Device device(0);
  for (const Network& network : {build_network(find_model("resnet18"), 224, 1000),
                                 build_network(find_model("resnet18"), 64, 200, Stem::small)}) {
    // For a few of the 1x1 convolutions, cuDNN's heuristics prefer plans without tensor cores.
    for (const Precision precision : every_precision) expect_plans(device, {network, 256, 0, precision}, 3);
  }
}

INSTANTIATE_TEST_SUITE_P(Sm, CudnnPlans, ::testing::Values(80, 90), ::testing::PrintToStringParamName());

/// tests/integration/gpu/test_cuda.py runs this test again with cuDNN 9.10, the last for the V100.
TEST_F(Emulated, AV100HasPlansOrIsRefused) {
  gpu.capability = 70;
  if (cudnnGetVersion() >= 91100) {
    EXPECT_THAT([] { const Device device(0); }, ThrowsMessage<Error>(HasSubstr("cuDNN 9.10 or older")));
    return;
  }
  RecordProperty("v100", "planned");
  const Device device(0);
  EXPECT_GE(expect_plans(device, resnet50(Precision::fp32)), 24 * 3 - 1);
  EXPECT_GE(expect_plans(device, resnet50(Precision::fp16)), 24 * 3 - 1);
  const TensorArena arena(resnet50(Precision::fp32, 256, 0), device.queue());
  for (const Convolution& convolution : arena.convolutions()) {
    const Determinism determinism =
        convolution.direction == Direction::forward ? Determinism::required : Determinism::optional;
    EXPECT_EQ(PlanSearch(device.cudnn(), convolution, determinism).next().value().heuristic_rank, 0)
        << convolution.description();
  }
}

/// The emulator aborts on an overflowing index, an overrun, or a launch outside CUDA's limits.
TEST_F(Emulated, AFullSizedStepStaysWithinItsTensors) {
  gpu.last_block_only = 1;
  const Device device(0);
  const UpdateRule lars{.lars_trust = 0.001F};
  for (const Precision precision : {Precision::tf32, Precision::fp16}) {
    const Plan plan = resnet50(precision, 256, 0);
    const auto backend = make_backend(device, plan, {.isolate_tensors = true, .accepts_wrong_plans = true});
    forward_and_backward(plan, *backend, 0);
    backend->parameters().update({0, plan.network.flat_size()}, lars);
    backend->parameters().finish_update(lars);
    backend->parameters().rescale(Buffer::weights, 0.5F);
    device.stream().synchronize();
    EXPECT_EQ(backend->compute().take_score().images, 256);
  }
}

TEST_F(Emulated, TheRecordedMemoryIsWhatWasAllocatedAndFitsA16GigabyteGpu) {
  gpu.last_block_only = 1;
  gpu.memory_mb = 15500;
  const Device device(0);
  const auto backend = make_backend(device, resnet50(Precision::fp16), {.accepts_wrong_plans = true});
  EXPECT_NEAR(backend->info().memory_bytes, emulator::allocated_bytes(), 4096);
  RecordProperty("memory_mb", static_cast<int>(backend->info().memory_bytes >> 20));
}

TEST_F(Emulated, MuonOnAllOfResNet50StaysWithinItsRecordedMemory) {
  gpu.last_block_only = 1;
  const Device device(0);
  Plan plan = resnet50(Precision::bf16, 2, 0);
  plan.state.push_back(second_moment_entry);
  plan.uses_muon = true;
  const auto backend = make_backend(device, plan, {.accepts_wrong_plans = true});
  EXPECT_NEAR(backend->info().memory_bytes, emulator::allocated_bytes(), 4096);
  device.stream().synchronize();
  const int before = emulator::work_count().convolutions;
  backend->parameters().finish_update({.adam_step = 1});
  device.stream().synchronize();
  EXPECT_EQ(emulator::work_count().convolutions - before, 53 * 11) << "the emulator's count of products";
}

TEST_F(Emulated, ABatchTooLargeToIndexIsRefused) {
  const Device device(0);
  EXPECT_THAT([&] { make_backend(device, resnet50(Precision::tf32, 4096, 32)); },
              ThrowsMessage<InputError>(HasSubstr("too large for cuDNN to index")));
}

TEST_F(Emulated, AFailedAllocationNamesItsFixAndLeavesNothingAllocated) {
  gpu.last_block_only = 1;
  gpu.memory_mb = 64;
  const Device device(0);
  const Plan plan{build_network(find_model("tiny"), 224, 10), 24};
  EXPECT_THAT([&] { make_backend(device, plan, {.accepts_wrong_plans = true}); },
              ThrowsMessage<Error>(HasSubstr("out of memory; lower --batch-size")));
  EXPECT_EQ(emulator::allocated_bytes(), 0);
}

}  // namespace
}  // namespace trainer::cuda
