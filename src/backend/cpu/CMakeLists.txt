trainer_library(cpu
  SOURCES batch_norm.cpp convolution.cpp cpu.cpp direct.cpp head.cpp layout.cpp lowered.cpp max_pool.cpp
          optimizer.cpp pages.cpp patches.cpp product.cpp tiling.cpp winograd.cpp winograd_transforms.cpp
          workers.cpp
  PUBLIC trainer_backend OpenMP::OpenMP_CXX
  PRIVATE trainer_support DNNL::dnnl)
# Wide vectors cross only inlined calls, so the ABI warning about them does not apply.
target_compile_options(trainer_cpu PRIVATE -Wno-psabi -ffp-contract=fast)
