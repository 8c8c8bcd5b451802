#include "backend/cpu/cpu.hpp"

#include "conformance/expect.hpp"
#include "support/error.hpp"

namespace trainer::conformance {
namespace {

void expect_conformance(Precision precision, int threads,
                        cpu::ConvAlgorithm algorithm = cpu::ConvAlgorithm::automatic) {
  const auto make = [&](const Plan& plan) { return cpu::make_backend(plan, threads, algorithm); };
  for (const Case& test_case : cases()) EXPECT_TRUE(conforms(check(test_case, precision, make)));
}

class Threads : public ::testing::TestWithParam<int> {};

TEST_P(Threads, Conform) { expect_conformance(Precision::fp32, GetParam()); }
INSTANTIATE_TEST_SUITE_P(Cpu, Threads, ::testing::Values(1, 2, 7, 48, 192),
                         ::testing::PrintToStringParamName());

TEST(Kernels, ConformInFp32) { expect_conformance(Precision::fp32, 3); }
// Highway emulates the instructions where the CPU lacks them.
TEST(Kernels, ConformInBf16) { expect_conformance(Precision::bf16, 3); }
TEST(Bf16, ConformsOnManyThreads) { expect_conformance(Precision::bf16, 48); }

TEST(DirectConvolutions, ConformInFp32) {
  expect_conformance(Precision::fp32, 3, cpu::ConvAlgorithm::direct);
}

TEST(DirectConvolutions, ConformInBf16OrAreRefused) {
  try {
    expect_conformance(Precision::bf16, 3, cpu::ConvAlgorithm::direct);
  } catch (const InputError& error) {
    EXPECT_FALSE(cpu::has_bf16()) << error.what();
  }
}

}  // namespace
}  // namespace trainer::conformance
