// Stands in for the driver's libnvidia-ml.so.1. Every GPU draws a constant 250 W. With
// TRAINER_NVML_UNSUPPORTED set, it has no energy counter, like a GPU from before the V100.
#include <chrono>
#include <cstdlib>
#include <string_view>

namespace {

enum NvmlStatus { success = 0, uninitialized = 1, invalid_argument = 2, not_supported = 3, not_found = 6 };

constexpr double watts = 250;
int users = 0;
int the_gpu = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVML's.
extern "C" int nvmlInit_v2() {
  ++users;
  return success;
}

extern "C" int nvmlShutdown() { return users-- > 0 ? success : uninitialized; }

extern "C" int nvmlDeviceGetHandleByUUID(const char* uuid, void** device) {
  if (users == 0) return uninitialized;
  if (const std::string_view text = uuid; !text.starts_with("GPU-") || text.size() != 40) return not_found;
  *device = &the_gpu;
  return success;
}

extern "C" int nvmlDeviceGetTotalEnergyConsumption(void* device, unsigned long long* millijoules) {
  if (users == 0) return uninitialized;
  if (device != &the_gpu) return invalid_argument;
  if (std::getenv("TRAINER_NVML_UNSUPPORTED") != nullptr) return not_supported;
  const std::chrono::duration<double, std::milli> uptime =
      std::chrono::steady_clock::now().time_since_epoch();
  *millijoules = static_cast<unsigned long long>(watts * uptime.count());
  return success;
}
// NOLINTEND(readability-identifier-naming)
