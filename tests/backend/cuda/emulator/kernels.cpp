// This file compiles the back end's kernels for the CPU. Blocks run one at a time, so a static variable
// serves as a block's shared memory.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <climits>
#include <cmath>

#include "backend/cuda/emulator/emulator.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-suspicious-include)
#undef __shared__
#undef __launch_bounds__
#define __shared__ static
#define __launch_bounds__(...)
#define __syncthreads() emulator::synchronize_threads()
#define __threadfence emulator::fence
#define __stcg emulator::store_for_other_blocks
#define __ldcg emulator::load_from_other_blocks
#define atomicInc emulator::atomic_increment
#define threadIdx emulator::coordinates.thread
#define blockIdx emulator::coordinates.block
#define blockDim emulator::coordinates.block_size
#define gridDim emulator::coordinates.grid_size

#include "backend/cuda/kernels/batch_norm_backward.cu"
#include "backend/cuda/kernels/batch_norm_forward.cu"
#include "backend/cuda/kernels/input.cu"
#include "backend/cuda/kernels/loss.cu"
#include "backend/cuda/kernels/optimizer.cu"
#include "backend/cuda/kernels/pack.cu"
#include "backend/cuda/kernels/pool.cu"
#include "comm/nccl/kernels.cu"
// NOLINTEND(bugprone-reserved-identifier,bugprone-suspicious-include)
