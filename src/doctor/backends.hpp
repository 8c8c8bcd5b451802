// The doctor's checks of what computes. Every rank runs them, since nodes may differ.
#pragma once

#include "doctor/checklist.hpp"
#include "train/session.hpp"

namespace trainer {

/// Collective. The conformance suite, in each precision that all ranks' CPUs have.
void check_cpu(Session& session, Checklist& checklist);

/// Collective. The same on the session's GPUs; the plans of cuDNN that its training would use; and NCCL.
void check_gpu(Session& session, Checklist& checklist);

}  // namespace trainer
