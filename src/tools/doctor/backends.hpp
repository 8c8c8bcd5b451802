// Checks the back ends for the doctor. Every rank runs them, since nodes may differ.
#pragma once

#include "engine/resources.hpp"
#include "tools/doctor/checklist.hpp"

namespace trainer {

/// Collective. Runs the conformance suite in each precision that all ranks' CPUs have.
void check_cpu(Resources& resources, Checklist& checklist);

/// Collective. Runs the suite on the GPUs, and checks NCCL and the plans of cuDNN that training would use.
void check_gpu(Resources& resources, Checklist& checklist);

}  // namespace trainer
