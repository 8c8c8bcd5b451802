#include "backend/cpu/cpu.hpp"

#include "conformance/expect.hpp"

namespace trainer::conformance {
namespace {

class CpuBackend : public ::testing::TestWithParam<int> {};

TEST_P(CpuBackend, Conforms) {
  const auto make = [](const Plan& plan) { return cpu::make_backend(plan, GetParam()); };
  for (const Case& test_case : cases()) EXPECT_TRUE(conforms(check(test_case, Precision::fp32, make)));
}

TEST(CpuBackendWithDirectConvolutions, Conforms) {
  const auto make = [](const Plan& plan) { return cpu::make_backend(plan, 3, cpu::ConvAlgorithm::direct); };
  for (const Case& test_case : cases()) EXPECT_TRUE(conforms(check(test_case, Precision::fp32, make)));
}

INSTANTIATE_TEST_SUITE_P(Threads, CpuBackend, ::testing::Values(1, 2, 7, 48, 192),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace trainer::conformance
