#include "comm/exchange_check.hpp"

#include "comm/sum_pattern.hpp"

namespace trainer::comm {

std::size_t count_wrong_sums(Fabric& fabric, const Topology& topology, const CheckedExchange& kind) {
  NetworkBuilder builder(1);
  const Activation features = builder.conv("conv", "norm", builder.input(), {512, 1, 1, true, {}});
  const Network network = builder.head("fc", features, 512);
  Exchange exchange(fabric, topology, network, {.algorithm = kind.algorithm, .wire = kind.wire});

  const SumPattern pattern(topology.rank, topology.size(), 0);
  std::vector<float> values(network.flat_size());
  pattern.fill(values);
  const std::size_t bytes = values.size() * sizeof(float);
  const std::shared_ptr<void> flat = fabric.allocate(bytes);
  fabric.copy(flat.get(), values.data(), bytes);
  for (std::size_t i = 0; i < exchange.buckets().size(); ++i)
    exchange.start(i, static_cast<float*>(flat.get()));
  for (std::size_t i = 0; i < exchange.buckets().size(); ++i) exchange.wait();
  fabric.copy(values.data(), flat.get(), bytes);
  return pattern.count_wrong(values, {0, values.size()});
}

}  // namespace trainer::comm
