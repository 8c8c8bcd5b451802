// traffic_benchmark [IMAGE_SIZE BATCH THREADS] counts the memory traffic and the parallel regions of a CPU
// step on a large node. It computes nothing, so any machine can run it.
#include <fmt/format.h>

#include <cmath>
#include <string>

#include "step_count.hpp"

int main(int argc, char** argv) {
  using namespace trainer;
  cpu::CountedStep step;
  if (argc == 4) step = {std::stoi(argv[1]), std::stoi(argv[2]), std::stoi(argv[3])};
  if ((argc != 1 && argc != 4) || step.image_size < 1 || step.batch < 1 || step.threads < 1) {
    fmt::print(stderr, "usage: traffic_benchmark [IMAGE_SIZE BATCH THREADS], with positive numbers\n");
    return 2;
  }
  fmt::print("{} px, batch {}, {} threads\n\n", step.image_size, step.batch, step.threads);
  fmt::print("| | Parallel regions | MB an image, caches pooled | Caches separate |\n|---|---|---|---|\n");
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    step.precision = precision;
    const auto pooled = cpu::count_step(step, cpu::Caches::pooled),
               separate = cpu::count_step(step, cpu::Caches::separate);
    fmt::print("| {} | {} | {:.0f} | {:.0f} |\n", name_of(precision), pooled.regions,
               std::ldexp(pooled.bytes / step.batch, -20), std::ldexp(separate.bytes / step.batch, -20));
  }
}
