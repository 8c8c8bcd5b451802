#include "report/records/measurements.hpp"

#include "support/error.hpp"

namespace trainer::report {
namespace {

// These are far beyond any machine, yet keep every product and quotient finite.
constexpr double least_amount = 1e-12;
constexpr double greatest_amount = 1e15;

std::optional<double> positive_at(const JsonFields& fields, std::string_view path) {
  return fields.number(path, least_amount, greatest_amount);
}

double amount_at(const JsonFields& fields, std::string_view path) {
  return fields.number(path, 0, greatest_amount).value_or(0);
}

NodeResult read_node(const JsonFields& node) {
  if (node.text("host").empty() || node.text("verdict").empty())
    throw InputError("a node lacks its host or its verdict");
  return {.host = node.text("host"),
          .hardware = node.text("hardware"),
          .verdict = node.text("verdict"),
          .reason = node.text("reason"),
          .images_per_second = amount_at(node, "images_per_second"),
          .against_peers = positive_at(node, "against_peers"),
          .end_over_start = positive_at(node, "end_over_start"),
          .link_bytes_per_second = positive_at(node, "link_bytes_per_second"),
          .mean_watts = positive_at(node, "mean_watts"),
          .images_per_second_over_time = node.numbers("images_per_second_over_time", 0, greatest_amount)};
}

}  // namespace

void ScreenResult::add(std::string_view list, const JsonFields& element) {
  if (list == "nodes") {
    nodes.push_back(read_node(element));
  } else if (list == "screen.notes") {
    notes.push_back(element.text(""));
  } else if (list == "screen.hardware") {
    if (const auto speed = positive_at(element, "images_per_second_per_rank"))
      images_per_second_per_rank[element.text("name")] = *speed;
  }
}

std::optional<RunEnergy> read_energy(const JsonFields& fields) {
  const std::optional<double> watts = positive_at(fields, "energy.mean_watts");
  if (!watts) return std::nullopt;
  return RunEnergy{fields.text("energy.source"), fields.text("energy.covers"), *watts,
                   positive_at(fields, "energy.joules_per_image"),
                   positive_at(fields, "energy.kwh_to_solution")};
}

std::optional<ShareOfPeak> read_share_of_peak(const JsonFields& fields) {
  if (fields.find("throughput.share_of_peak") == nullptr) return std::nullopt;
  return ShareOfPeak{amount_at(fields, "throughput.share_of_peak"), fields.text("throughput.peak_source")};
}

std::optional<IoResult> read_io(const JsonFields& fields) {
  const std::optional<double> speed = positive_at(fields, "io.images_per_second");
  if (!speed) return std::nullopt;
  return IoResult{*speed,
                  amount_at(fields, "io.megabytes_per_second"),
                  amount_at(fields, "io.reading_alone.megabytes_per_second"),
                  amount_at(fields, "io.read_seconds.median"),
                  amount_at(fields, "io.read_seconds.p99"),
                  fields.text("io.bound_by")};
}

ScreenResult complete_screen(ScreenResult screen, const JsonFields& fields) {
  screen.link_bytes_per_second = positive_at(fields, "screen.link_bytes_per_second");
  screen.seconds = amount_at(fields, "config.duration");
  return screen;
}

}  // namespace trainer::report
