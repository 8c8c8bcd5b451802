// A build with neither MPI nor oneDNN runs on one GPU, and takes each CPU for a core.
#include "launch/cores.hpp"

namespace trainer {

CpuPlace locate_cpu(int cpu) { return {cpu}; }

}  // namespace trainer
