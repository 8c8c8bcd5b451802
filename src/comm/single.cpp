// With one rank, every value already is its own sum.
#include <cstdlib>

#include "comm/communicator.hpp"

namespace trainer {
namespace {

class SingleCommunicator final : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  comm::Topology topology() const override { return {}; }
  void broadcast(std::span<std::byte> /*bytes*/, int /*root*/) override {}
  std::vector<std::string> gather(const std::string& text) override { return {text}; }
  void minimum(std::span<double> /*values*/) override {}
  void start_sum(std::span<double> /*values*/) override {}
  void wait_for_sum() override {}
  std::unique_ptr<comm::Fabric> make_fabric() override { return nullptr; }
  bool is_waiting() const override { return false; }
  std::optional<int> silent_neighbor(double /*patience_seconds*/) override { return std::nullopt; }
  [[noreturn]] void abort(ExitCode code) override { std::_Exit(static_cast<int>(code)); }
};

}  // namespace

std::unique_ptr<Communicator> make_single_communicator() { return std::make_unique<SingleCommunicator>(); }

}  // namespace trainer
