#include "config/config.hpp"

#include "config/members.hpp"

namespace trainer {
namespace {

template <typename Declared, typename Options>
std::vector<Listed<Declared>> list_options(Options& options, Command command) {
  if (command == Command::accept) command = commands::accepting;
  std::vector<Listed<Declared>> listed;
  for_each_option(options, [&](const char* title, Declared& option) {
    if (contains(option.declaration().commands, command)) listed.push_back({title, &option});
  });
  return listed;
}

}  // namespace

Config::Config(Command command) : command(command) {}
Config::Config(const Config& other) = default;
Config& Config::operator=(const Config& other) = default;
Config::~Config() = default;

std::vector<Listed<AnyOption>> Config::options() {
  return list_options<AnyOption, AllOptions>(*this, command);
}

std::vector<Listed<const AnyOption>> Config::options() const {
  return list_options<const AnyOption, const AllOptions>(*this, command);
}

Settings settings_of(const Config& config) {
  Settings settings;
  for (const auto& [title, option] : config.options()) settings[option->key()] = option->setting();
  return settings;
}

std::vector<std::string> flags_for(Command command, const Config& config) {
  std::vector<std::string> flags;
  for (const auto& [title, option] : config.options()) {
    if (option->is_given() && contains(option->declaration().commands, command))
      flags.push_back(option->flag() + "=" + option->text());
  }
  return flags;
}

bool analyses_errors(const Config& config) {
  return !config.output.confusion_matrix().empty() || config.output.mistakes() > 0;
}

bool tunes_bucket_size(const Config& config) {
  return config.device.autotune() && !config.communication.fusion_threshold_mb.is_given();
}

}  // namespace trainer
