#pragma once

#include <gtest/gtest.h>
#include <omp.h>

#include "backend/conformance/random_batch.hpp"
#include "backend/cuda/cuda.hpp"
#include "backend/cuda/emulator/emulator.hpp"
#include "backend/walker.hpp"
#include "model/resnet.hpp"

namespace trainer::cuda {

/// Each test starts from the emulator's default settings.
class Emulated : public ::testing::Test {
 protected:
  Emulated() {
    gpu = {};
    omp_set_num_threads(1);  // OpenMP's threads would not survive the tests' forks
  }

  emulator::Settings& gpu = emulator::settings();
};

inline Plan tiny_plan(Precision precision) {
  return {build_network(find_model("tiny"), 16, 10), 4, 0, precision};
}

inline void forward_and_backward(const Plan& plan, Backend& backend, std::uint64_t seed,
                                 const AfterLayer& after_backward = {}) {
  walk_forward(plan.network, backend.compute(),
               conformance::RandomBatch(plan.network, plan.training_batch, seed).view(), {});
  walk_backward(plan.network, backend.compute(), {}, after_backward);
}

inline std::vector<float> read(const Plan& plan, Backend& backend, Buffer buffer) {
  std::vector<float> values(plan.network.flat_size());
  backend.parameters().read(buffer, values.data());
  return values;
}

}  // namespace trainer::cuda
