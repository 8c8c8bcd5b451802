target_sources(trainer_cuda_host PRIVATE deadline.cpp nccl.cpp)
