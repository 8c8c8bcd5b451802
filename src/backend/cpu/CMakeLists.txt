if(NOT TRAINER_ONEDNN)
  trainer_library(cpu SOURCES no_onednn.cpp PUBLIC trainer_backend)
  return()
endif()

trainer_library(cpu
  SOURCES batch_norm.cpp blend.cpp convolution.cpp copy.cpp cpu.cpp direct.cpp filter.cpp filter_cut.cpp
          filter_pass.cpp head.cpp image_patches.cpp instruction_set.cpp layout.cpp max_pool.cpp optimizer.cpp
          packed_filter.cpp pages.cpp partials.cpp product.cpp program.cpp pump.cpp store.cpp streams.cpp
          tensor_pass.cpp tiling.cpp winograd.cpp winograd_blocks.cpp winograd_filter.cpp winograd_transforms.cpp
          wiring.cpp workers.cpp
  PUBLIC trainer_backend OpenMP::OpenMP_CXX
  PRIVATE trainer_launch DNNL::dnnl hwy::hwy)
# Highway compiles a file again for each instruction set, by including it.
set_target_properties(trainer_cpu PROPERTIES UNITY_BUILD OFF)
