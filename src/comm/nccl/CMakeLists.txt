target_sources(trainer_cuda_host PRIVATE nccl.cpp stall_monitor.cpp)
target_sources(trainer_cuda_kernels PRIVATE kernels.cu)
