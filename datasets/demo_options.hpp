// The command line of make-demo-data.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "config/help.hpp"

namespace trainer::demo {

struct DemoOptions {
  long images() const { return classes * (long{train_per_class} + val_per_class); }

  std::filesystem::path folder;
  int classes = 10;
  int train_per_class = 100;
  int val_per_class = 20;
};

/// Prints the help and returns nothing if that was asked for. Throws InputError.
std::optional<DemoOptions> parse_options(const std::vector<std::string>& arguments);

Help help();

}  // namespace trainer::demo
