#pragma once

#include "backend/cuda/kernels/kernels.hpp"
#include "comm/kernels.hpp"

namespace trainer::cuda::kernels {

void run(Queue queue, const comm::FindAbsMax& kernel);
void run(Queue queue, const comm::PackTensors& kernel);
void run(Queue queue, const comm::UnpackTensors& kernel);
void run(Queue queue, const comm::AddTerms& kernel);
void run(Queue queue, const comm::AddScaled& kernel);
void run(Queue queue, const comm::ComputeDots& kernel);
void run(Queue queue, const comm::AddDots& kernel);
void run(Queue queue, const comm::AdasumMerge& kernel);

}  // namespace trainer::cuda::kernels
