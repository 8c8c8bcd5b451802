#pragma once

#include <array>

#include "comm/exchange.hpp"

namespace trainer::comm {

/// What --autotune and --fp16-allreduce use beyond the library's own sum in fp32: sends, receives and our
/// kernels.
struct CheckedExchange {
  const char* name;
  AllreduceAlgorithm algorithm;
  Number wire;
};

inline constexpr std::array<CheckedExchange, 3> checked_exchanges{{
    {"hierarchical in fp32", AllreduceAlgorithm::hierarchical, Number::fp32},
    {"hierarchical in fp16", AllreduceAlgorithm::hierarchical, Number::fp16},
    {"library in fp16", AllreduceAlgorithm::library, Number::fp16},
}};

/// Collective. Exchanges 1 MB of gradients, and returns how many of the sums are wrong.
std::size_t count_wrong_sums(Fabric& fabric, const Topology& topology, const CheckedExchange& kind);

}  // namespace trainer::comm
