#pragma once

#include <cstdio>
#include <functional>
#include <string>

#include "engine/gpu/gpu.hpp"
#include "support/error.hpp"

namespace trainer::gpu {

/// Throws InputError if the name is unknown or the GPU lacks that precision.
inline Precision precision_named(const Gpu& gpu, const std::string& name) {
  for (const Precision precision : every_precision) {
    if (name == name_of(precision) && gpu.identity().supports(precision)) return precision;
  }
  throw InputError("the " + gpu.identity().model + " has no precision '" + name + "'; try fp16");
}

/// Opens the first visible GPU for `body`, and turns what either throws into a message and an exit code.
inline int run_on_first_gpu(const std::function<void(Library&, Gpu&)>& body) {
  // Output is line-buffered, so that a program which is killed at its time limit has shown what it had.
  static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ));
  try {
    Library& library = load_library();
    if (library.count_gpus() == 0) throw Error("there is no GPU; see that CUDA_VISIBLE_DEVICES names one");
    const std::unique_ptr<Gpu> gpu = library.open(0);
    std::printf("%s, sm_%d\n", gpu->identity().model.c_str(), gpu->identity().capability);
    body(library, *gpu);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    const auto* ours = dynamic_cast<const Error*>(&error);
    return static_cast<int>(ours != nullptr ? ours->code() : ExitCode::failed);
  }
}

}  // namespace trainer::gpu
