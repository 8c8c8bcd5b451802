#pragma once

#include <map>
#include <span>
#include <string>

#include "config/config.hpp"
#include "report/records/json_fields.hpp"

namespace trainer::report {

/// Returns the labels of the options in which `record` departs from the default and which change a step's
/// speed, such as "fp16 allreduce, LARS". Runs share a curve only if these are equal. An option that the
/// record lacks is at its default. The labels come from the declarations in config/options.hpp.
std::string describe_curve_options(const JsonFields& record, bool has_real_data);

/// Does the same for the given options, which must be at their defaults.
std::string describe_curve_options(const JsonFields& record, bool has_real_data,
                                   std::span<const Listed<const AnyOption>> options);

/// Returns the settings that can tell one training's accuracy from another's, by their flags without dashes.
std::map<std::string, std::string> read_training_settings(const JsonFields& record);

/// Returns a Config that lists the options of all commands, at their defaults.
const Config& default_config();

}  // namespace trainer::report
