#pragma once

#include "backend/cuda/kernels/kernels.hpp"
#include "comm/kernels.hpp"

namespace trainer::cuda::kernels {

void run(Queue queue, const comm::FindPeaks& kernel);
void run(Queue queue, const comm::Pack& kernel);
void run(Queue queue, const comm::Unpack& kernel);
void run(Queue queue, const comm::Add& kernel);
void run(Queue queue, const comm::FindDots& kernel);
void run(Queue queue, const comm::AddDots& kernel);
void run(Queue queue, const comm::Merge& kernel);

}  // namespace trainer::cuda::kernels
