// In these tests two ranks, each a process with an emulated GPU, sum gradients through NCCL.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "backend/cuda/fixture.hpp"
#include "comm/nccl/nccl.hpp"
#include "model/initialize.hpp"

namespace trainer::cuda {
namespace {

using Floats = std::vector<float>;

/// Runs one rank's share of a job, with a bucket for each layer.
class Rank {
 public:
  Rank(const nccl::Group& group, Precision precision)
      : plan(tiny_plan(precision)),
        number(group.rank),
        device(group.rank),
        fabric(nccl::connect(device, group)),
        backend(make_backend(device, plan)) {
    backend->parameters().write(Buffer::weights, initial_weights(plan.network, 1).data());
  }

  void step(int index) {
    const UpdateRule rule{0.1F, 0.9F, 0, 0.5F};
    std::vector<Range> buckets;
    forward_and_backward(plan, *backend, 2 * index + number, [&](int layer) {
      const std::vector<std::size_t>& boundaries = plan.network.boundaries;
      const Range bucket{boundaries[layer], boundaries[layer + 1] - boundaries[layer]};
      if (bucket.size == 0) return;
      const comm::DeviceSpan gradients{backend->parameters().gradients() + bucket.offset, bucket.size};
      fabric->start({}, [&](comm::Task& task) { task.sum(gradients, nullptr); });
      buckets.push_back(bucket);
    });
    for (const Range bucket : buckets) {
      fabric->wait();
      backend->parameters().update(bucket, rule);
    }
    backend->parameters().finish_update(rule);
  }

  Floats weights() { return read(plan, *backend, Buffer::weights); }

  Plan plan;
  int number;
  Device device;
  std::unique_ptr<comm::Fabric> fabric;
  std::unique_ptr<Backend> backend;
};

/// Returns what each rank's `job` returned, or nothing for a rank that failed.
std::array<Floats, 2> on_two_ranks(Precision precision, const std::function<Floats(Rank&)>& job) {
  nccl::Group group{nccl::new_group_id(), 0, 2, 60};
  std::array<std::FILE*, 2> files{std::tmpfile(), std::tmpfile()};
  std::array<pid_t, 2> children{};
  for (; group.rank < 2; ++group.rank) {
    children[group.rank] = fork();
    if (children[group.rank] != 0) continue;
    {
      Rank rank(group, precision);
      const Floats values = job(rank);
      std::fwrite(values.data(), sizeof(float), values.size(), files[group.rank]);
      std::fflush(files[group.rank]);
    }
    _exit(0);
  }
  std::array<Floats, 2> results;
  for (int rank = 0; rank < 2; ++rank) {
    int status = -1;
    waitpid(children[rank], &status, 0);
    EXPECT_EQ(status, 0) << "rank " << rank;
    std::fseek(files[rank], 0, SEEK_SET);
    for (float value = 0; std::fread(&value, sizeof(value), 1, files[rank]) == 1;)
      results[rank].push_back(value);
    std::fclose(files[rank]);
  }
  return results;
}

Floats three_steps(Rank& rank) {
  for (int step = 0; step < 3; ++step) rank.step(step);
  return rank.weights();
}

/// Trains on the same batches on one rank, which adds them up in the same order.
Floats three_accumulated_steps() {
  const Device device(0);
  const Plan plan = tiny_plan(Precision::fp32);
  const auto backend = make_backend(device, plan);
  backend->parameters().write(Buffer::weights, initial_weights(plan.network, 1).data());
  for (int batch = 0; batch < 6; ++batch) {
    const Pass pass{Mode::training, batch % 2 == 1};
    walk_forward(plan.network, backend->compute(), conformance::RandomBatch(plan.network, 4, batch).view(),
                 pass);
    walk_backward(plan.network, backend->compute(), pass);
    if (pass.accumulate) backend->parameters().update({0, plan.network.flat_size()}, {0.1F, 0.9F, 0, 0.5F});
  }
  return read(plan, *backend, Buffer::weights);
}

// A Rank makes its streams in this order, and then the upload's.
constexpr int compute_stream = 0;
constexpr int sum_stream = 1;

TEST_F(Emulated, TwoRanksMatchOneThatAccumulatesUnderEveryOrder) {
  const Floats expected = three_accumulated_steps();
  for (gpu.first_stream = -1; gpu.first_stream < 3; ++gpu.first_stream) {
    for (gpu.thread_order = 0; gpu.thread_order < 3; ++gpu.thread_order) {
      for (const Floats& weights : on_two_ranks(Precision::fp32, three_steps)) {
        EXPECT_TRUE(weights == expected)
            << "first stream " << gpu.first_stream << ", thread order " << gpu.thread_order;
      }
    }
  }
}

TEST_F(Emulated, AMissingWaitAroundASumIsCaught) {
  const Floats expected = three_accumulated_steps();
  const auto weights_without_wait = [&](int lost_wait, int first_stream) {
    return on_two_ranks(Precision::fp32, [&](Rank& rank) {
      gpu.lost_wait = lost_wait;
      gpu.first_stream = first_stream;
      return three_steps(rank);
    })[0];
  };
  // The sum does not wait for backward.
  EXPECT_FALSE(weights_without_wait(sum_stream, sum_stream) == expected);
  // The update does not wait for the sum. Uploads go first, so that their lost wait does no harm.
  EXPECT_FALSE(weights_without_wait(compute_stream, 2) == expected);
}

TEST_F(Emulated, AnOverflowOnOneRankMakesBothSkipTheStep) {
  const auto results = on_two_ranks(Precision::fp16, [](Rank& rank) {
    rank.backend->parameters().set_loss_scale({rank.number == 1 ? 0x1p40F : 64});
    rank.step(0);
    Floats seen = rank.weights();
    seen.push_back(rank.backend->parameters().loss_scale().skipped_steps);
    rank.backend->parameters().set_loss_scale({64});
    rank.step(1);
    const Floats moved = rank.weights();
    seen.insert(seen.end(), moved.begin(), moved.end());
    return seen;
  });
  const Floats initial = initial_weights(tiny_plan(Precision::fp16).network, 1);
  ASSERT_EQ(results[0].size(), 2 * initial.size() + 1);
  EXPECT_TRUE(results[0] == results[1]);
  EXPECT_TRUE(std::equal(initial.begin(), initial.end(), results[0].begin()));
  EXPECT_EQ(results[0][initial.size()], 1);
  EXPECT_FALSE(std::equal(initial.rbegin(), initial.rend(), results[0].rbegin()));
}

using DeadlineDeathTest = Emulated;

TEST_F(DeadlineDeathTest, EndsARankWhosePeerHasDied) {
  const auto outlive_peer = [] {
    nccl::Group group{nccl::new_group_id(), 0, 2, 2};
    group.rank = fork() == 0 ? 1 : 0;
    Rank rank(group, Precision::fp32);
    if (group.rank == 1) _exit(0);
    three_steps(rank);
  };
  EXPECT_EXIT(outlive_peer(), ::testing::ExitedWithCode(1), "rank 0: NCCL has waited 2 s for another rank");
}

}  // namespace
}  // namespace trainer::cuda
