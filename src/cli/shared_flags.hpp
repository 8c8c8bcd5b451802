#pragma once

#include "cli/flags.hpp"
#include "train/config.hpp"

namespace trainer {

std::vector<std::string> model_names();

/// --config. Every command takes a file that was written for `train`.
void add_config_flag(Flags& flags);

// The flags that several commands have, a group each. A command adds its own after the group's.
void add_data_flags(Flags& flags, Config& config);
/// Part of those, with no heading.
void add_loader_flags(Flags& flags, Config& config);
void add_model_flags(Flags& flags, Config& config);
void add_batch_flags(Flags& flags, Config& config);
void add_device_flags(Flags& flags, Config& config);
void add_communication_flags(Flags& flags, Config& config);
/// Part of those, with no heading.
void add_stall_flag(Flags& flags, Config& config);
/// Throws InputError for flags that exclude each other.
void check_communication_flags(const Config& config);
void add_output_flags(Flags& flags, Config& config);

// Of `train` alone.
void add_recipe_flags(Flags& flags, Config& config);
/// Drops a file's setting that an override has left without effect. Throws InputError for any other such
/// flag.
void drop_idle_recipe_flags(const Flags& flags, Config& config);

/// Fills in the defaults that depend on the environment, and refuses flags that do not go together.
void complete_shared_flags(Config& config);

}  // namespace trainer
