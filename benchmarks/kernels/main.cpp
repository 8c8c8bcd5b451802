#include <benchmark/benchmark.h>

#include "backend/cpu/runtime/instruction_set.hpp"

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  trainer::cpu::select_kernels();
  benchmark::AddCustomContext("instruction set", trainer::cpu::instruction_set());
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
