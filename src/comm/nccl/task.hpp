// Implements a task's operations as NCCL calls and kernel launches on one stream.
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

inline ncclDataType_t datatype_of(comm::DataType type) {
  return type == comm::DataType::fp32 ? ncclFloat : (type == comm::DataType::fp16 ? ncclHalf : ncclBfloat16);
}

class NcclTask final : public comm::Task {
 public:
  NcclTask(ncclComm_t communicator, cuda::kernels::Queue queue)
      : communicator_(communicator), queue_(queue) {}

  /// There is only one lane, because collectives on two streams could start in different orders on different
  /// ranks and deadlock.
  int lane() const override { return 0; }

  void compute(const comm::Kernel& kernel) override {
    std::visit([&](const auto& kind) { cuda::kernels::run(queue_, kind); }, kernel);
  }

  void sum(comm::DeviceSpan values, void* /*scratch*/) override {
    allreduce(values.data, values.count, datatype_of(values.type), ncclSum);
  }
  void maximum(std::uint32_t* values, std::size_t count) override {
    allreduce(values, count, ncclUint32, ncclMax);
  }

  void scatter(const comm::RankGroup& group, comm::DeviceSpan values, void* recv_buffer) override {
    const std::size_t own = group.own_shard(values.count).size;
    const comm::DeviceSpan terms{recv_buffer, (group.size() - 1) * own, values.type};
    for_each_peer(group, [&](int member) {
      queue_transfer(group.members[member], values.part(group.shard(member, values.count)),
                     terms.part({group.slot_of(member) * own, own}));
    });
  }

  void gather(const comm::RankGroup& group, comm::DeviceSpan values) override {
    for_each_peer(group, [&](int member) {
      queue_transfer(group.members[member], values.part(group.own_shard(values.count)),
                     values.part(group.shard(member, values.count)));
    });
  }

  void send_receive(int peer, comm::DeviceSpan out, comm::DeviceSpan in) override {
    in_nccl_group([&] { queue_transfer(peer, out, in); });
  }

  void allreduce(void* values, std::size_t count, ncclDataType_t type, ncclRedOp_t operation) {
    check(ncclAllReduce(values, values, count, type, operation, communicator_, queue_.stream), "start a sum");
  }

 private:
  void queue_transfer(int peer, comm::DeviceSpan out, comm::DeviceSpan in) {
    if (out.count > 0) {
      check(ncclSend(out.data, out.bytes(), ncclChar, peer, communicator_, queue_.stream), "send to a rank");
    }
    if (in.count > 0) {
      check(ncclRecv(in.data, in.bytes(), ncclChar, peer, communicator_, queue_.stream),
            "receive from a rank");
    }
  }

  template <typename Transfers>
  void in_nccl_group(Transfers transfers) {
    check(ncclGroupStart(), "begin a group of transfers");
    transfers();
    check(ncclGroupEnd(), "start a group of transfers");
  }

  template <typename Transfer>
  void for_each_peer(const comm::RankGroup& group, Transfer transfer_with) {
    in_nccl_group([&] {
      for (int member = 0; member < group.size(); ++member) {
        if (member != group.self) transfer_with(member);
      }
    });
  }

  ncclComm_t communicator_;
  cuda::kernels::Queue queue_;
};

}  // namespace trainer::nccl
