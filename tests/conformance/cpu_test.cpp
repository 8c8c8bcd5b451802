#include "backend/cpu/cpu.hpp"

#include "conformance/expect.hpp"
#include "support/error.hpp"

namespace trainer::conformance {
namespace {

void expect_conformance(Precision precision, int threads,
                        ConvAlgorithm algorithm = ConvAlgorithm::automatic) {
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

void expect_conformance_on_one_thread(const Case& test_case) {
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    EXPECT_TRUE(
        conforms(check(test_case, precision, [](const Plan& plan) { return cpu::make_backend(plan, 1); })));
  }
}

TEST(LargeTensors, ConformWhenTheyBypassTheCache) {
  NetworkBuilder builder(184);
  const Activation first = builder.conv("a", "a.norm", builder.input(), {16});
  const Activation branch = builder.conv("b", "b.norm", first, {16});
  const Activation sum = builder.conv("sum", "sum.norm", branch, {16, 1, 1, true, first});
  const Activation last = builder.conv("c", "c.norm", sum, {16});
  expect_conformance_on_one_thread({"large", {builder.head("fc", last, 3), 4}});
}

/// The parameter is the side of Winograd's blocks. A map one pixel short of two blocks is computed with that
/// side, and has partial blocks.
class Blocks : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Cpu, Blocks, ::testing::Values(4, 5), ::testing::PrintToStringParamName());

TEST_P(Blocks, ConformOverSeveralStepsOfDepth) {
  NetworkBuilder builder(2 * GetParam() - 1);
  Activation x = builder.conv("a", "a.norm", builder.input(), {144});
  x = builder.conv("b", "b.norm", x, {272, 3});
  x = builder.conv("c", "c.norm", x, {530});
  x = builder.conv("d", "d.norm", x, {24, 3, 2});
  expect_conformance_on_one_thread({"deep", {builder.head("fc", x, 3), 3}});
}

// The case above has so few blocks that Winograd transforms its filter panel by panel.
TEST_P(Blocks, ConformWithAStoredWinogradFilterOfSeveralSteps) {
  NetworkBuilder builder(2 * GetParam() - 1);
  Activation x = builder.conv("a", "a.norm", builder.input(), {144});
  x = builder.conv("b", "b.norm", x, {136, 3});
  expect_conformance_on_one_thread({"many blocks", {builder.head("fc", x, 3), 34}});
}

TEST(DirectConvolutions, ConformInFp32) { expect_conformance(Precision::fp32, 3, ConvAlgorithm::direct); }

TEST(DirectConvolutions, ConformInBf16OrAreRefused) {
  try {
    expect_conformance(Precision::bf16, 3, ConvAlgorithm::direct);
  } catch (const InputError& error) {
    EXPECT_FALSE(cpu::has_bf16()) << error.what();
  }
}

}  // namespace
}  // namespace trainer::conformance
