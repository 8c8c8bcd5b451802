#pragma once

#include <memory>
#include <string>

#include "backend/cuda/device.hpp"
#include "comm/fabric.hpp"
#include "comm/nccl/group.hpp"

namespace trainer::nccl {

std::string version();

/// Returns a value for Group::id. This process must stay alive until all ranks have joined.
std::string new_group_id();

/// Collectively connects the ranks and checks a first sum. The device must outlive the fabric.
std::unique_ptr<comm::Fabric> connect(const cuda::Device& device, const Group& group);

}  // namespace trainer::nccl
