// Checks every kind of reduction against its formula in fp64, on as many ranks as mpirun starts. It uses MPI,
// or NCCL if TRAINER_CUDA_LIBRARY is set. A Topology is only data, so one machine can simulate any layout of
// nodes.
#include "comm/exchange.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "comm/collective.hpp"
#include "engine/gpu/gpu.hpp"
#include "launch/world.hpp"
#include "support/checksum.hpp"
#include "support/environment.hpp"
#include "support/random.hpp"

namespace trainer::comm {
namespace {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

/// One filter has several chunks, and the last bucket has fewer groups of 16 than there may be ranks.
Network small_network() {
  NetworkBuilder builder(4);
  const Activation first = builder.conv("a", "a_norm", builder.input(), {5, 1});
  const Activation second = builder.conv("b", "b_norm", first, {70, 3});
  return builder.head("fc", builder.conv("c", "c_norm", second, {60, 3}), 7);
}

class Ranks : public ::testing::Test {
 public:
  static inline Communicator* ranks = nullptr;
  static inline Fabric* fabric = nullptr;

 protected:
  /// The gradients are correlated between ranks, as real ones are. The tensors' magnitudes go far beyond
  /// fp16's range at both ends, and one tensor is zero on rank 0.
  Floats gradients_of(int rank) const {
    Floats values(network.flat_size());
    Random shared{1}, own{2, static_cast<std::uint64_t>(rank)};
    constexpr std::array sizes{1e-12, 1.0, 3e9, 6e4};
    for (std::size_t index = 0; const Parameter& parameter : network.parameters) {
      const double size = rank == 0 && parameter.name == "b_norm.bias" ? 0 : sizes[index % sizes.size()];
      ++index;
      for (std::size_t i = parameter.range.offset; i < parameter.range.end(); ++i)
        values[i] = static_cast<float>(size * (shared.normal() + (1 + rank) * own.normal()));
    }
    return values;
  }

  std::vector<Doubles> terms_of(Range tensor) const {
    std::vector<Doubles> terms;
    terms.reserve(all.size());
    for (const Floats& values : all)
      terms.emplace_back(&values[tensor.offset], &values[tensor.offset] + tensor.size);
    return terms;
  }

  Doubles mean_of(Range tensor) const {
    Doubles mean(tensor.size);
    for (const Doubles& term : terms_of(tensor)) {
      for (std::size_t i = 0; i < mean.size(); ++i) mean[i] += term[i] / ranks->size();
    }
    return mean;
  }

  Doubles adasum_of(Range tensor) const {
    const auto dot = [](const Doubles& a, const Doubles& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    std::vector<Doubles> level = terms_of(tensor);
    while (level.size() > 1) {
      const std::size_t extra = level.size() - std::bit_floor(level.size());
      const std::size_t pairs = extra > 0 ? extra : level.size() / 2;
      for (std::size_t pair = 0; pair < pairs; ++pair) {
        Doubles &a = level[pair], &b = level[pair + 1];
        const double of_a = dot(a, a) > 0 ? 1 - dot(a, b) / (2 * dot(a, a)) : 1;
        const double of_b = dot(b, b) > 0 ? 1 - dot(a, b) / (2 * dot(b, b)) : 1;
        for (std::size_t i = 0; i < a.size(); ++i) a[i] = of_a * a[i] + of_b * b[i];
        level.erase(level.begin() + pair + 1);
      }
    }
    return level[0];
  }

  /// Returns the reduced and scaled values, as the optimiser would see them.
  Floats reduce(Floats values, const Topology& topology, const ExchangeOptions& options) const {
    const std::size_t bytes = values.size() * sizeof(float);
    const std::shared_ptr<void> flat = fabric->allocate(bytes);
    Exchange exchange(*fabric, topology, network, options);
    fabric->copy(flat.get(), values.data(), bytes);
    for (std::size_t i = 0; i < exchange.buckets().size(); ++i)
      exchange.start(i, static_cast<float*>(flat.get()));
    for (std::size_t i = 0; i < exchange.buckets().size(); ++i) exchange.wait();
    fabric->copy(values.data(), flat.get(), bytes);
    EXPECT_TRUE(all_equal(*ranks, checksum(std::as_bytes(std::span(values)))));
    for (float& value : values) value *= exchange.scale();
    return values;
  }

  void check(const Topology& topology, const ExchangeOptions& options) const {
    const Floats result = reduce(all[ranks->rank()], topology, options);
    // The tolerance allows half a unit in the last place for each term and each sum.
    const double rounding =
        options.wire == DataType::fp16 ? 0x1p-11 : (options.wire == DataType::bf16 ? 0x1p-8 : 0x1p-22);
    for (const Parameter& parameter : network.parameters) {
      const bool is_learned = !is_statistic(parameter.role);
      const Doubles expected =
          options.adasum && is_learned ? adasum_of(parameter.range) : mean_of(parameter.range);
      double error = 0, norm = 0;
      for (std::size_t i = 0; i < expected.size(); ++i) {
        error += std::pow(result[parameter.range.offset + i] - expected[i], 2);
        norm += std::pow(expected[i], 2);
      }
      EXPECT_LE(std::sqrt(error / norm), 3 * (is_learned ? rounding : 0x1p-22))
          << parameter.name << ", wire " << static_cast<int>(options.wire) << ", algorithm "
          << static_cast<int>(options.algorithm) << ", nodes " << ::testing::PrintToString(topology.nodes);
    }
  }

  void SetUp() override {
    for (int rank = 0; rank < ranks->size(); ++rank) all.push_back(gradients_of(rank));
  }

  const Network network = small_network();
  std::vector<Floats> all;
};

constexpr std::array every_type{DataType::fp32, DataType::fp16, DataType::bf16};

TEST_F(Ranks, TheHierarchicalSumIsRightOnAnyNodes) {
  const int last = ranks->size() - 1;
  const std::vector<std::function<int(int)>> layouts{
      [](int) { return 0; }, [](int rank) { return rank; }, [](int rank) { return rank / 2; },
      [](int rank) { return rank % 2; }, [=](int rank) { return rank / last; }};
  for (const auto& node_of : layouts) {
    Topology topology{ranks->rank(), {}};
    for (int rank = 0; rank <= last; ++rank) topology.nodes.push_back(node_of(rank));
    for (const DataType wire : every_type) check(topology, {0, AllreduceAlgorithm::hierarchical, wire});
  }
}

TEST_F(Ranks, TheLibrarysSumIsRight) {
  for (const DataType wire : every_type)
    check(ranks->topology(), {1 << 20, AllreduceAlgorithm::library, wire});
}

TEST_F(Ranks, PredividingChangesNothingButKeepsASumInRange) {
  for (const DataType wire : every_type)
    check(ranks->topology(), {0, AllreduceAlgorithm::automatic, wire, 7});

  const Floats huge(network.flat_size(), 0x1p127F);
  EXPECT_TRUE(std::isinf(reduce(huge, ranks->topology(), {})[0]));
  EXPECT_FLOAT_EQ(reduce(huge, ranks->topology(), {.predivide = 16})[0], 0x1p127F);
}

TEST_F(Ranks, AdasumMatchesItsFormula) {
  for (const DataType wire : every_type) {
    for (const std::size_t bucket_bytes : {0, 1 << 20})
      check(ranks->topology(), {bucket_bytes, AllreduceAlgorithm::automatic, wire, 1, true});
  }
}

TEST_F(Ranks, TheLargestFp16OnEveryRankDoesNotOverflow) {
  const Floats largest(network.flat_size(), largest_fp16);
  for (const AllreduceAlgorithm algorithm : {AllreduceAlgorithm::hierarchical, AllreduceAlgorithm::library}) {
    EXPECT_NEAR(reduce(largest, ranks->topology(), {0, algorithm, DataType::fp16})[0], largest_fp16, 100);
  }
}

// Loss scaling depends on it.
TEST_F(Ranks, AnOverflowOnOneRankReachesAll) {
  for (const float bad : {std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN()}) {
    Floats values = all[ranks->rank()];
    if (ranks->rank() == 1) values[3] = bad;
    for (const DataType wire : every_type) {
      for (const bool adasum : {false, true}) {
        EXPECT_FALSE(std::isfinite(
            reduce(values, ranks->topology(), {0, AllreduceAlgorithm::automatic, wire, 1, adasum})[3]));
      }
    }
  }
}

}  // namespace
}  // namespace trainer::comm

int main(int argc, char** argv) {
  using namespace trainer;
  ::testing::InitGoogleTest(&argc, argv);
  const World world;
  const auto ranks = make_mpi_communicator(world);
  std::unique_ptr<gpu::Gpu> gpu;
  std::unique_ptr<comm::Fabric> fabric;
  if (environment("TRAINER_CUDA_LIBRARY")) {
    gpu = gpu::load_library().open(0);
    const std::string id = broadcast_text(*ranks, ranks->is_root() ? gpu::load_library().new_group_id() : "");
    fabric = gpu->connect({id, ranks->rank(), ranks->size(), 120});
  } else {
    fabric = ranks->make_fabric();
  }
  comm::Ranks::ranks = ranks.get();
  comm::Ranks::fabric = fabric.get();
  return RUN_ALL_TESTS();
}
