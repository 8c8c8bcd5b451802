#include "config/run_spec.hpp"

#include <array>

namespace trainer {
namespace {

struct IdentityPart {
  const char* name;  ///< Checkpoints hold it.
  Omissible<std::string> RunIdentity::* value;
  Aspect aspects;
  bool follows_previous = false;  ///< A change in the part before brings one in this, which then goes unsaid.
};

constexpr Aspect training = Aspect::result | Aspect::score;
constexpr std::array identity_parts{
    IdentityPart{"the training set's fingerprint", &RunIdentity::training_images, training},
    IdentityPart{"the checksum of the training set's images", &RunIdentity::training_sample, training, true},
    IdentityPart{"the checksum of the training set's pack", &RunIdentity::training_pack, training, true},
    IdentityPart{"the validation set's fingerprint", &RunIdentity::validation_images, Aspect::score},
    IdentityPart{"the checksum of the classes", &RunIdentity::classes, Aspect::score},
    IdentityPart{"the first weights", &RunIdentity::first_weights, Aspect::score}};

std::vector<const AnyOption*> options_in(Aspect aspect) {
  static const Config defaults(commands::all);
  std::vector<const AnyOption*> options;
  for (const auto& [title, option] : defaults.options()) {
    if (option->declaration().effect.touches(aspect)) options.push_back(option);
  }
  return options;
}

RunDescription describe(const RunIdentity& identity, Aspect aspect) {
  RunDescription description;
  for (const IdentityPart& part : identity_parts) {
    const std::string& value = identity.*part.value;
    if (overlap(part.aspects, aspect) && !value.empty()) description[part.name] = value;
  }
  return description;
}

std::string value_in(const RunDescription& description, const std::string& name,
                     const std::string& otherwise = {}) {
  const auto found = description.find(name);
  return found == description.end() ? otherwise : found->second;
}

/// With steps in the rate and one image size, more epochs only add to a run.
bool is_paced_by_epochs(const RunDescription& run) {
  return run.contains("--epochs") &&
         (value_in(run, "--lr-schedule", "step") != "step" || !value_in(run, "--start-image-size").empty());
}

}  // namespace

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
  if (aspect == Aspect::result && is_paced_by_epochs(before) && is_paced_by_epochs(now))
    add("--epochs", nullptr);
  bool has_changed = false;
  for (const IdentityPart& part : identity_parts) {
    if (overlap(part.aspects, aspect) && !(has_changed && part.follows_previous))
      has_changed = add(part.name, nullptr);
  }
  return found;
}

}  // namespace trainer
