#pragma once

#include <array>

#include "comm/exchange.hpp"

namespace trainer::comm {

/// An exchange that exercises what --autotune and --fp16-allreduce need beyond the library's fp32 sum: sends,
/// receives and the packing kernels.
struct CheckedExchange {
  const char* name;
  AllreduceAlgorithm algorithm;
  DataType wire;
};

inline constexpr std::array<CheckedExchange, 3> checked_exchanges{{
    {"hierarchical in fp32", AllreduceAlgorithm::hierarchical, DataType::fp32},
    {"hierarchical in fp16", AllreduceAlgorithm::hierarchical, DataType::fp16},
    {"library in fp16", AllreduceAlgorithm::library, DataType::fp16},
}};

/// Exchanges 1 MB of gradients collectively, and returns how many of the sums are wrong.
std::size_t count_wrong_sums(Fabric& fabric, const Topology& topology, const CheckedExchange& kind);

}  // namespace trainer::comm
