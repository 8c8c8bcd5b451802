#include "config/run_spec.hpp"

#include <array>

namespace trainer {
namespace {

struct IdentityPart {
  const char* name;  ///< Checkpoints hold it.
  Omissible<std::string> RunIdentity::* value;
  bool follows_previous = false;  ///< A change in the part before brings one in this, which then goes unsaid.
};

constexpr std::array identity_parts{
    IdentityPart{"the training set's fingerprint", &RunIdentity::training_images},
    IdentityPart{"the checksum of the training set's images", &RunIdentity::training_sample, true},
    IdentityPart{"the checksum of all training images", &RunIdentity::training_contents, true},
    IdentityPart{"the checksum of the training files' sizes and times", &RunIdentity::training_times, true},
    IdentityPart{"the validation set's fingerprint", &RunIdentity::validation_images},
    IdentityPart{"the checksum of the validation set's images", &RunIdentity::validation_sample, true},
    IdentityPart{"the checksum of all validation images", &RunIdentity::validation_contents, true},
    IdentityPart{"the checksum of the validation files' sizes and times", &RunIdentity::validation_times,
                 true},
    IdentityPart{"the checksum of the classes", &RunIdentity::classes},
    IdentityPart{"the first weights", &RunIdentity::first_weights}};

bool has_identity(Aspect aspect) { return overlap(aspect, Aspect::result | Aspect::score); }

std::vector<const AnyOption*> options_in(Aspect aspect) {
  static const Config defaults(commands::all);
  std::vector<const AnyOption*> options;
  for (const auto& [title, option] : defaults.options()) {
    if (option->declaration().effect.touches(aspect)) options.push_back(option);
  }
  return options;
}

std::string value_in(const RunDescription& description, const std::string& name,
                     const std::string& otherwise = {}) {
  const auto found = description.find(name);
  return found == description.end() ? otherwise : found->second;
}

}  // namespace

RunDescription describe(const RunIdentity& identity, Aspect aspect) {
  RunDescription description;
  for (const IdentityPart& part : identity_parts) {
    const std::string& value = identity.*part.value;
    if (has_identity(aspect) && !value.empty()) description[part.name] = value;
  }
  return description;
}

RunDescription describe(const Config& config, const RunIdentity& identity, Aspect aspect) {
  RunDescription description = describe(identity, aspect);
  for (const auto& [title, option] : config.options()) {
    const AnyOption::Declaration& declared = option->declaration();
    if (!declared.effect.touches(aspect)) continue;
    std::string& value = description[option->flag()] = option->text();
    if (aspect != Aspect::agreement) continue;
    if (declared.path_use == PathUse::output_file && !value.empty()) value = declared.placeholder;
    if (option == &config.communication.fusion_threshold_mb && tunes_bucket_size(config))
      value = "left to --autotune";
  }
  return description;
}

RunDescription describe(const Settings& recorded, const RunIdentity& identity, Aspect aspect) {
  RunDescription description = describe(identity, aspect);
  for (const AnyOption* option : options_in(aspect)) {
    const auto found = recorded.find(option->key());
    const bool is_default = found == recorded.end() || to_text(found->second) == to_text(option->setting());
    description[option->flag()] = is_default ? option->text() : to_text(found->second);
  }
  return description;
}

std::vector<Difference> differences(const RunDescription& before, const RunDescription& now, Aspect aspect) {
  std::vector<Difference> found;
  const auto add = [&](const std::string& name, const AnyOption* option) {
    const std::string otherwise = option != nullptr ? option->text() : "";
    Difference difference{name, value_in(before, name, otherwise), value_in(now, name, otherwise), option};
    const bool is_known = option != nullptr || (!difference.before.empty() && !difference.now.empty());
    if (!is_known || difference.before == difference.now) return false;
    found.push_back(std::move(difference));
    return true;
  };
  if (aspect == Aspect::agreement) {
    for (const char* name : {"version", "trainer"}) add(name, nullptr);
  }
  for (const AnyOption* option : options_in(aspect)) add(option->flag(), option);
  bool has_changed = false;
  for (const IdentityPart& part : identity_parts) {
    if (has_identity(aspect) && !(has_changed && part.follows_previous))
      has_changed = add(part.name, nullptr);
  }
  return found;
}

}  // namespace trainer
