// The parts of a record that only some runs have: energy, the share of peak, and the results of io and
// screen.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/records/json_fields.hpp"

namespace trainer::report {

struct RunEnergy {
  std::string source;
  std::string covers;
  double mean_watts = 0;
  std::optional<double> joules_per_image, kwh_to_solution;
};

struct ShareOfPeak {
  double share = 0;
  std::string source;
};

struct IoResult {
  double images_per_second = 0, megabytes_per_second = 0;
  double megabytes_per_second_alone = 0;  ///< This is without decoding.
  double median_read_seconds = 0, p99_read_seconds = 0;
  std::string bound_by;
};

struct NodeResult {
  bool is_ok() const { return verdict == "ok"; }

  std::string host, hardware, verdict, reason;
  double images_per_second = 0;
  std::optional<double> against_peers, end_over_start, link_bytes_per_second, mean_watts;
  std::vector<double> images_per_second_over_time;
};

struct ScreenResult {
  /// Takes an element of any of the record's arrays, and ignores those that are not a screen's.
  void add(std::string_view list, const JsonFields& element);
  std::size_t size() const { return nodes.size() + notes.size() + images_per_second_per_rank.size(); }

  std::vector<NodeResult> nodes;
  std::vector<std::string> notes;
  std::map<std::string, double> images_per_second_per_rank;  ///< The key is the hardware's name.
  std::optional<double> link_bytes_per_second;
  double seconds = 0;
};

// These throw InputError on a value that is out of range.
std::optional<RunEnergy> read_energy(const JsonFields& fields);
std::optional<ShareOfPeak> read_share_of_peak(const JsonFields& fields);
std::optional<IoResult> read_io(const JsonFields& fields);
/// Adds what is outside the record's arrays.
ScreenResult complete_screen(ScreenResult screen, const JsonFields& fields);

}  // namespace trainer::report
