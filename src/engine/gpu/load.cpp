#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "engine/gpu/gpu.hpp"
#include "support/error.hpp"

namespace trainer::gpu {
namespace {

/// A build folder and an install both have bin/ and lib/ side by side.
std::filesystem::path own_library_path() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() /
         "lib/libtrainer_cuda.so";
}

std::filesystem::path library_path() {
  const char* named = std::getenv("TRAINER_CUDA_LIBRARY");
  if (named != nullptr && *named != '\0') return named;
  const std::filesystem::path path = own_library_path();
  if (!std::filesystem::exists(path)) {
    throw Error("the CUDA back end was not built (there is no " + path.string() +
                "); build again with -DTRAINER_CUDA=ON, which says what is missing, or give --no-cuda");
  }
  return path;
}

}  // namespace

Library& load_library() {
  void* library = dlopen(library_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(std::string("cannot load the CUDA back end: ") + dlerror() +
                "; load the modules for the CUDA, cuDNN and NCCL that it was built with, or give --no-cuda");
  }
  const auto entry =
      reinterpret_cast<decltype(&trainer_gpu_library_for)>(dlsym(library, "trainer_gpu_library_for"));
  if (Library* const matching = entry == nullptr ? nullptr : entry(TRAINER_GPU_INTERFACE)) return *matching;
  throw Error(library_path().string() +
              " is from another version of trainer; build and install both together");
}

std::string describe_build() {
  const std::string versions = TRAINER_CUDA_VERSIONS;
  if (versions.empty()) return "not built; -DTRAINER_CUDA=ON says what it lacks";
  const std::filesystem::path path = own_library_path();
  return "built against " + versions +
         (std::filesystem::exists(path) ? "" : ", but " + path.string() + " is missing");
}

}  // namespace trainer::gpu
