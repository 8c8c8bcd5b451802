#include "report/analysis/measurements.hpp"

#include <algorithm>

#include "report/analysis/number_format.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

void add_screen(const Run& run, Measurements& all) {
  // The hardware's name says all of this for its own nodes, even if a screen had several kinds.
  Workload workload = run.workload;
  workload.processor = workload.instruction_set = workload.precision = "";
  for (const auto& [hardware, speed] : run.record.screen->hardware)
    all[{{{workload, false, static_cast<double>(run.batch)}, hardware, "images/s a rank"}}].push_back(
        {speed, &run, run.record.number("tolerance")});
  if (const std::optional<double> rate = run.record.screen->link_bytes_per_second) {
    const Workload links{.command = workload.command, .cluster = workload.cluster, .set = workload.set};
    all[{{{links}, describe_split(run.layout), "link GB/s"}}].push_back(
        {*rate / 1e9, &run, run.record.number("link_tolerance")});
  }
}

}  // namespace

std::string BenchmarkKey::description() const {
  const Workload& workload = key.workload;
  if (is_training()) return describe_scaling(key) + "; " + describe_workload(workload);
  const std::string pixels = workload.image_size > 0 ? std::to_string(workload.image_size) + " px" : "";
  const std::string task =
      join({"trainer " + workload.command, workload.model, pixels, workload.options, workload.data}, ", ");
  const std::string hardware = workload.command != "screen" ? describe_hardware(workload)
                               : workload.cluster.empty()   ? ""
                                                            : "cluster " + workload.cluster;
  return join({workload.set, join({task, detail, hardware}, "; ")}, ": ");
}

std::vector<std::string> BenchmarkKey::differences_from(const BenchmarkKey& reference) const {
  std::vector<std::string> differences = differences_between(key, reference.key);
  if (detail != reference.detail) differences.push_back(detail + " instead of " + reference.detail);
  return differences;
}

Measurements collect_measurements(const RecordSet& records) {
  Measurements all;
  for (const Curve& curve : make_curves(records.runs)) {
    for (const Point& point : curve.points) {
      std::vector<Measurement>& repeats =
          all[{{curve.key, "", "images/s"}, point.compute_units, point.layout}];
      for (const Run* run : point.runs) repeats.push_back({*run->images_per_second, run});
    }
  }
  const auto add = [&](const Run& run, const std::string& detail, const char* unit, double value) {
    all[{{{run.workload}, detail, unit}, run.compute_units, run.layout}].push_back({value, &run});
  };
  for (const Run* run : records.all_runs()) {
    if (run->outcome != RunOutcome::measured) continue;
    const std::string& command = run->workload.command;
    const std::vector<AllreduceTiming>& sums = run->record.allreduce;
    if (command == "allreduce" && sums.back().bus_bytes_per_second > 0)
      add(*run, format_number(sums.back().bytes / 1e6) + " MB", "bus GB/s",
          sums.back().bus_bytes_per_second / 1e9);
    if (command == "io") add(*run, "", "loaded images/s", run->record.io->images_per_second);
    if (command == "screen") add_screen(*run, all);
  }
  return all;
}

double median_value(const std::vector<Measurement>& measurements) {
  std::vector<double> values;
  values.reserve(measurements.size());
  for (const Measurement& measurement : measurements) values.push_back(measurement.value);
  return median_of(std::move(values));
}

Range range_of(const std::vector<Measurement>& measurements) {
  const auto [least, most] = std::ranges::minmax(measurements, {}, &Measurement::value);
  return {least.value, most.value};
}

const BenchmarkKey* closest_work(const BenchmarkKey& work, const std::vector<BenchmarkKey>& candidates) {
  const BenchmarkKey* closest = nullptr;
  std::size_t fewest = 0;
  for (const BenchmarkKey& candidate : candidates) {
    if (candidate.unit != work.unit) continue;
    const std::size_t differences = work.differences_from(candidate).size();
    if (closest != nullptr && differences >= fewest) continue;
    closest = &candidate;
    fewest = differences;
  }
  return closest;
}

std::vector<BenchmarkKey> works_of(const Measurements& measurements) {
  std::vector<BenchmarkKey> works;
  for (const auto& [point, repeats] : measurements) {
    if (works.empty() || works.back() != point.work) works.push_back(point.work);
  }
  return works;
}

}  // namespace trainer::report
