#include "measure/energy_counters.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <memory>

#include "support/environment.hpp"

namespace trainer {
namespace {

std::optional<double> read_first_number(const std::filesystem::path& file, double unit) {
  double value = 0;
  return std::ifstream(file) >> value ? std::optional(value * unit) : std::nullopt;
}

/// The zones "core" and "uncore" are parts of a package, and "psys" contains the packages, so only packages
/// and memory add up. "intel-rapl-mmio" repeats a package. AMD's zones are called "intel-rapl" too.
void add_rapl_zone(const std::filesystem::path& zone, std::vector<EnergyCounter>& counters) {
  constexpr double microjoule = 1e-6;
  std::string name;
  std::ifstream(zone / "name") >> name;
  const bool is_package = name.starts_with("package");
  if (!zone.filename().string().starts_with("intel-rapl:") || (!is_package && name != "dram")) return;
  counters.push_back({is_package ? &EnergyReading::rapl_package : &EnergyReading::rapl_memory,
                      [file = zone / "energy_uj"] { return read_first_number(file, microjoule); },
                      read_first_number(zone / "max_energy_range_uj", microjoule)});
}

/// NVML comes with the driver and not with the toolkit, so it is loaded by name. Its calls return 0 on
/// success.
class Nvml {
 public:
  using Device = void*;

  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE), dlclose) {
    is_started_ = library_ != nullptr && call("nvmlInit_v2");
  }
  ~Nvml() {
    if (is_started_) call("nvmlShutdown");
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  std::optional<Device> find(const std::string& uuid) const {
    Device device = nullptr;
    const bool found = is_started_ && call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &device);
    return found ? std::optional(device) : std::nullopt;
  }

  std::optional<double> joules(Device device) const {
    unsigned long long millijoules = 0;
    if (!call("nvmlDeviceGetTotalEnergyConsumption", device, &millijoules)) return std::nullopt;
    return millijoules / 1e3;
  }

 private:
  template <typename... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_.get(), name));
    return function != nullptr && function(arguments...) == 0;
  }

  std::unique_ptr<void, int (*)(void*)> library_;
  bool is_started_ = false;
};

}  // namespace

std::vector<EnergyCounter> find_node_counters() {
  const std::filesystem::path sysfs = environment("TRAINER_SYSFS").value_or("/sys");
  std::vector<EnergyCounter> counters;
  std::error_code missing;
  if (const auto file = sysfs / "cray/pm_counters/energy"; std::filesystem::exists(file, missing))
    counters.push_back({&EnergyReading::cray, [file] { return read_first_number(file, 1); }});
  for (const auto& zone : std::filesystem::directory_iterator(sysfs / "class/powercap", missing))
    add_rapl_zone(zone, counters);
  return counters;
}

std::optional<EnergyCounter> find_gpu_counter(const std::string& uuid) {
  const auto nvml = std::make_shared<const Nvml>();
  const std::optional<Nvml::Device> device = nvml->find(uuid);
  if (!device) return std::nullopt;
  return EnergyCounter{&EnergyReading::nvml, [nvml, device] { return nvml->joules(*device); }};
}

}  // namespace trainer
