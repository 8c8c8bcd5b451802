#pragma once

/// Marks a function that both the host's code and CUDA kernels call.
#ifdef __CUDACC__
#define TRAINER_HOST_DEVICE __host__ __device__
#else
#define TRAINER_HOST_DEVICE
#endif
