// A task's operations as calls of NCCL and launches of kernels on one stream.
#pragma once

#include <nccl.h>

#include <algorithm>
#include <string>

#include "comm/fabric.hpp"
#include "comm/nccl/kernels.hpp"
#include "support/error.hpp"

namespace trainer::nccl {

inline void check(ncclResult_t result, const char* action) {
  if (result == ncclSuccess) return;
  std::string detail = ncclGetLastError(nullptr);
  std::replace(detail.begin(), detail.end(), '\n', ' ');
  throw Error(
      std::string("NCCL could not ") + action + ": " + ncclGetErrorString(result) +
      (detail.empty() ? "" : " (" + detail + ")") +
      "; run again with NCCL_DEBUG=INFO, and see that NCCL_SOCKET_IFNAME names an interface of the node");
}

inline ncclDataType_t datatype_of(comm::Number type) {
  return type == comm::Number::fp32 ? ncclFloat : (type == comm::Number::fp16 ? ncclHalf : ncclBfloat16);
}

class NcclTask final : public comm::Task {
 public:
  NcclTask(ncclComm_t communicator, cuda::kernels::Queue queue)
      : communicator_(communicator), queue_(queue) {}

  /// One stream is one lane. Collectives on two could start in another order on another rank, and deadlock.
  int lane() const override { return 0; }

  void compute(const comm::Kernel& kernel) override {
    std::visit([&](const auto& kind) { cuda::kernels::run(queue_, kind); }, kernel);
  }

  void sum(comm::Values values, void* /*scratch*/) override {
    allreduce(values.data, values.count, datatype_of(values.type), ncclSum);
  }
  void maximum(std::uint32_t* values, std::size_t count) override {
    allreduce(values, count, ncclUint32, ncclMax);
  }

  void scatter(const comm::RankGroup& team, comm::Values values, void* inbox) override {
    const std::size_t own = team.own_share(values.count).size;
    const comm::Values terms{inbox, (team.size() - 1) * own, values.type};
    with_each(team, [&](int member) {
      trade(team.members[member], values.part(team.share(member, values.count)),
            terms.part({team.slot_of(member) * own, own}));
    });
  }

  void gather(const comm::RankGroup& team, comm::Values values) override {
    with_each(team, [&](int member) {
      trade(team.members[member], values.part(team.own_share(values.count)),
            values.part(team.share(member, values.count)));
    });
  }

  void swap(int peer, comm::Values out, comm::Values in) override {
    at_once([&] { trade(peer, out, in); });
  }

  void allreduce(void* values, std::size_t count, ncclDataType_t type, ncclRedOp_t operation) {
    check(ncclAllReduce(values, values, count, type, operation, communicator_, queue_.stream), "start a sum");
  }

 private:
  void trade(int peer, comm::Values out, comm::Values in) {
    if (out.count > 0) {
      check(ncclSend(out.data, out.bytes(), ncclChar, peer, communicator_, queue_.stream), "send to a rank");
    }
    if (in.count > 0) {
      check(ncclRecv(in.data, in.bytes(), ncclChar, peer, communicator_, queue_.stream),
            "receive from a rank");
    }
  }

  template <typename Trades>
  void at_once(Trades trades) {
    check(ncclGroupStart(), "begin a group of transfers");
    trades();
    check(ncclGroupEnd(), "start a group of transfers");
  }

  template <typename Trade>
  void with_each(const comm::RankGroup& team, Trade trade_with) {
    at_once([&] {
      for (int member = 0; member < team.size(); ++member) {
        if (member != team.self) trade_with(member);
      }
    });
  }

  ncclComm_t communicator_;
  cuda::kernels::Queue queue_;
};

}  // namespace trainer::nccl
