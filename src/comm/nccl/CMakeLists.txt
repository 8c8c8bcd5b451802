target_sources(trainer_cuda_host PRIVATE deadline.cpp nccl.cpp)
target_sources(trainer_cuda_kernels PRIVATE kernels.cu)
