#pragma once

#include <malloc.h>

#include <fstream>
#include <stdexcept>
#include <string>

namespace trainer {

/// A field of /proc/self/status, such as "VmRSS:", in MB.
inline double memory_mb(const std::string& field) {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == field && status >> kibibytes) return kibibytes * 1024 / 1e6;
  }
  throw std::runtime_error("/proc/self/status has no " + field);
}

/// Makes "VmHWM:" start again from the memory that is in use now.
inline void reset_peak_memory() {
  malloc_trim(0);
  if (!(std::ofstream("/proc/self/clear_refs") << "5").flush()) {
    throw std::runtime_error("cannot write /proc/self/clear_refs");
  }
}

}  // namespace trainer
