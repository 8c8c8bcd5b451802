// ResNet50 as it is really run, at batch 256 and 224 pixels: cuDNN's plans, the kernels' indexing, and the
// memory.
#include <gmock/gmock.h>

#include <set>

#include "backend/cuda/layout.hpp"
#include "cuda/fixture.hpp"
#include "support/error.hpp"

namespace trainer::cuda {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Plan resnet50(Precision precision, int training_batch = 256, int evaluation_batch = 256) {
  return {build_network(find_model("resnet50"), 224, 1000), training_batch, evaluation_batch, precision};
}

class CudnnPlans : public Emulated, public ::testing::WithParamInterface<int> {};

TEST_P(CudnnPlans, ExistForEveryConvolutionAndUseTensorCoresWhereAllowed) {
  gpu.capability = GetParam();
  const Device device(0);
  for (const Precision precision : every_precision) {
    const Layout layout(resnet50(precision), device.queue());
    std::set<std::string> planned;
    for (const Convolution& convolution : layout.convolutions()) {
      if (!planned.insert(convolution.description()).second) continue;
      const std::optional<ConvPlan> plan = PlanSearch(device.cudnn(), convolution).next();
      ASSERT_TRUE(plan) << convolution.description();
      EXPECT_EQ(plan->uses_tensor_cores, precision != Precision::fp32) << convolution.description();
    }
    // 23 shapes and the classifier in three directions, but no gradient for the image.
    EXPECT_GE(planned.size(), 24 * 3 - 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Sm, CudnnPlans, ::testing::Values(80, 90), ::testing::PrintToStringParamName());

/// The emulator aborts on an overflowing index, an overrun, or a launch outside CUDA's limits.
TEST_F(Emulated, AFullSizedStepStaysWithinItsTensors) {
  gpu.last_block_only = 1;
  const Device device(0);
  for (const Precision precision : {Precision::tf32, Precision::fp16}) {
    const Plan plan = resnet50(precision, 256, 0);
    const auto backend = make_backend(device, plan, {.isolate_tensors = true});
    walk_both_ways(plan, *backend, 0);
    backend->update({0, plan.network.flat_size()}, {});
    backend->finish_update({});
    device.stream().synchronize();
    EXPECT_EQ(backend->take_score().images, 256);
  }
}

TEST_F(Emulated, TheRecordedMemoryIsWhatWasAllocatedAndFitsA16GigabyteGpu) {
  gpu.last_block_only = 1;
  gpu.memory_mb = 15500;
  const Device device(0);
  const auto backend = make_backend(device, resnet50(Precision::fp16));
  EXPECT_NEAR(backend->info().memory_bytes, emulator::allocated_bytes(), 4096);
  RecordProperty("memory_mb", static_cast<int>(backend->info().memory_bytes >> 20));
}

TEST_F(Emulated, ABatchThatDoesNotFitIsRefusedWithTheLargestThatDoes) {
  gpu.memory_mb = 15500;
  const Device device(0);
  const auto making = [&](int training_batch, int evaluation_batch) {
    return
        [=, &device] { make_backend(device, resnet50(Precision::tf32, training_batch, evaluation_batch)); };
  };
  const auto advised = [](const std::string& flag, const auto& make) {
    try {
      make();
    } catch (const InputError& error) {
      const std::string message = error.what();
      const std::string advice = "the largest that fits is " + flag + " ";
      EXPECT_THAT(message, AllOf(HasSubstr(" needs "), HasSubstr(advice)));
      return std::stoi(message.substr(message.find(advice) + advice.size()));
    }
    return 0;
  };
  const int training = advised("--batch-size", making(512, 32));
  EXPECT_GE(training, 128);
  EXPECT_EQ(advised("--batch-size", making(training + 1, 32)), training);
  const int evaluation = advised("--val-batch-size", making(32, 2048));
  EXPECT_GE(evaluation, 512);
  EXPECT_EQ(advised("--val-batch-size", making(32, evaluation + 1)), evaluation);
  EXPECT_THAT(making(4096, 32), ThrowsMessage<InputError>(HasSubstr("too large for cuDNN to index")));
  gpu.memory_mb = 1000;
  EXPECT_THAT(making(32, 32), ThrowsMessage<InputError>(HasSubstr("no batch fits")));
}

}  // namespace
}  // namespace trainer::cuda
