#include "config/flag_parser.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "config/config_file.hpp"
#include "config/syntax.hpp"
#include "support/error.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

void use_dashes(std::string& argument) {
  if (argument.starts_with("--")) std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
}

/// These are the names that other trainers have for our flags.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> other_names{{
    {"--weight-decay", "--wd"},
    {"--learning-rate", "--lr"},
    {"--lr-warmup-epochs", "--warmup-epochs"},
    {"--lr-warmup-decay", "--warmup-start"},
    {"--arch", "--model"},
    {"--pretrained", "--init-weights"},
    {"--workers", "--num-workers"},
    {"--amp", "--mixed-precision"},
}};

/// Removes each `flag` from `arguments`, and returns their values. `expected` describes a value.
std::vector<std::string> take_values(std::vector<std::string>& arguments, const std::string& flag,
                                     const char* expected) {
  std::vector<std::string> values, others;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (word->starts_with(flag + "=")) {
      values.push_back(word->substr(flag.size() + 1));
    } else if (*word != flag) {
      others.push_back(*word);
    } else if (word + 1 == arguments.end() || word[1].starts_with("--")) {
      throw InputError(fmt::format("{} needs a value: {}", flag, expected));
    } else {
      values.push_back(*++word);
    }
  }
  arguments = std::move(others);
  return values;
}

}  // namespace

class FlagParser::Implementation {
 public:
  Implementation(const std::string& command, const std::string& description, const std::string& footer)
      : help_{.command = command, .description = description, .footer = footer} {
    app_.name(command)->description(description)->allow_extras();
    app_.get_help_ptr()->group("Options");
    app_.get_formatter()->column_width(36);
    help_.flags.push_back({"Options", "--help", "-h", "", app_.get_help_ptr()->get_description()});
  }

  void add(const std::string& title, AnyOption& option, const std::string& help) {
    options_[option.flag()] = &option;
    add_action(title, option.flag(), option.declaration().placeholder, help,
               [this, &option](const std::string& text, Source source) {
                 option.parse(text, source);
                 const bool is_turned_off = option.is_toggle() && !std::get<bool>(option.setting());
                 const char* const cancelled = option.declaration().cancels;
                 if (cancelled != nullptr && !is_turned_off && options_.contains(cancelled))
                   options_.at(cancelled)->reset();
               });
  }

  void add_action(const std::string& title, const std::string& flag, const std::string& placeholder,
                  const std::string& help, const Action& act) {
    const auto take = [act](const std::string& text) { act(text, {Source::Kind::command_line}); };
    if (!flag.starts_with("-")) {
      app_.add_option_function<std::string>(flag, take, help)->type_name("")->required();
      help_.positionals.push_back({flag, help});
      return;
    }
    const std::size_t long_name = flag.find("--");
    flags_.push_back({flag.substr(long_name), placeholder.empty(), act});
    if (!title.empty())
      list_in_group({title, flags_.back().name, long_name > 0 ? flag.substr(0, 2) : "", placeholder, help});
    const auto take_count = [take](std::int64_t count) { take(count > 0 ? "true" : "false"); };
    // A list of choices that is wider than the terminal goes into the text, which wraps.
    const bool is_long = placeholder.size() > 60;
    const std::string description =
        is_long ? help + ". One of " + replace_all(placeholder, {{"|", ", "}}) : help;
    CLI::Option* const option = placeholder.empty()
                                    ? app_.add_flag_function(flag, take_count, help)
                                    : app_.add_option_function<std::string>(flag, take, description)
                                          ->type_name(is_long ? "NAME" : placeholder);
    option->group(title)->trigger_on_parse()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }

  void add_repeated_positional(const std::string& name, const std::string& help, const Action& act) {
    const auto take = [act](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) act(text, {Source::Kind::command_line});
    };
    app_.add_option_function<std::vector<std::string>>(name, take, help)->type_name("");
    help_.positionals.push_back({name, help, true});
  }

  void accept_config_files(std::vector<std::string> ignored) {
    ignored_ = std::move(ignored);
    // parse() takes these two off the command line first, so only a file or a --default can reach the action.
    const auto refuse_nesting = [](const std::string& /*text*/, Source /*source*/) {
      throw InputError("one file cannot name another; give --config twice instead");
    };
    add_action("Options", "--config", "FILE",
               "A TOML file of NAME = VALUE, which flags override; or a recipe: reference, quick, "
               "tiny-imagenet, tiny-imagenet-fast, tiny-imagenet-long, imagenet-fast, mlperf",
               refuse_nesting);
    add_action("Options", "--default", "NAME=VALUE",
               "A setting that --config files and flags override, such as a site's; may be repeated",
               refuse_nesting);
  }

  void follow_getopt() { follows_getopt_ = true; }

  bool parse(std::vector<std::string> arguments) {
    if (follows_getopt_) arguments = spell_out(arguments);
    std::ranges::for_each(arguments, use_dashes);
    if (find("--config") != nullptr) {
      for (const std::string& setting : take_values(arguments, "--default", "NAME=VALUE"))
        apply_default(setting);
      Source source{Source::Kind::config_file};
      for (const std::string& file : take_values(arguments, "--config", "a file, or the name of a recipe")) {
        ++source.file;
        config_files_.push_back(
            read_config_file(file, [&](const ConfigEntry& entry) { apply(entry, source); }));
      }
    }
    return parse_command_line(arguments);
  }

  bool has_default(const std::string& flag) const { return defaults_.contains(flag); }
  const std::vector<std::string>& config_files() const { return config_files_; }

  Help help() const {
    Help help = help_;
    // The footer is not CLI11's, which would break the examples' lines.
    help.text = fmt::format("{}\n\n{}", trim(app_.help(), "\n"), help.footer);
    return help;
  }

 private:
  struct Flag {
    std::string name;
    bool is_toggle = false;
    Action act;
  };

  const Flag* find(const std::string& name) const {
    const auto found = std::ranges::find(flags_, name, &Flag::name);
    return found == flags_.end() ? nullptr : &*found;
  }

  void list_in_group(const FlagHelp& flag) {
    std::vector<FlagHelp>& flags = help_.flags;
    const auto last = std::ranges::find(flags.rbegin(), flags.rend(), flag.group, &FlagHelp::group);
    flags.insert(last == flags.rend() ? flags.end() : last.base(), flag);
  }

  /// Returns the flag that `typed` is or abbreviates. It returns `typed` itself if there is none.
  std::string expand_abbreviation(const std::string& typed) const {
    if (typed.size() <= 2 || find(typed) != nullptr) return typed;
    std::set<std::string> matches{"--help"};
    for (const Flag& flag : flags_) matches.insert(flag.name);
    std::erase_if(matches, [&](const std::string& name) { return !name.starts_with(typed); });
    if (matches.size() > 1)
      throw InputError(fmt::format("{} is ambiguous; write {}", typed, fmt::join(matches, " or ")));
    return matches.empty() ? typed : *matches.begin();
  }

  /// Returns the arguments with each flag in full, and joined to its value by `=`.
  std::vector<std::string> spell_out(const std::vector<std::string>& words) const {
    std::vector<std::string> arguments;
    auto word = words.begin();
    for (; word != words.end() && *word != "--"; ++word) {
      std::string argument = *word;
      use_dashes(argument);
      const std::size_t name_length = std::min(argument.find('='), argument.size());
      argument.replace(0, name_length, expand_abbreviation(argument.substr(0, name_length)));
      const Flag* const flag = find(argument);
      if (flag != nullptr && !flag->is_toggle && word + 1 != words.end())
        argument.append("=").append(*++word);
      arguments.push_back(argument);
    }
    arguments.insert(arguments.end(), word, words.end());
    return arguments;
  }

  void apply_default(const std::string& setting) {
    const std::size_t equals = setting.find('=');
    ConfigEntry entry{setting.substr(0, equals)};
    if (equals != std::string::npos) entry.value = setting.substr(equals + 1);
    defaults_.insert(apply(entry, {Source::Kind::default_flag}));
  }

  /// Returns the flag that the entry names.
  std::string apply(const ConfigEntry& entry, Source source) const {
    std::string name = "--" + entry.name;
    use_dashes(name);
    const Flag* const flag = find(name);
    if (flag == nullptr) {
      if (std::ranges::count(ignored_, name) == 0) refuse_unknown(name);
    } else if (flag->is_toggle) {
      flag->act(syntax::toggle().parse(name, entry.value.value_or("")) ? "true" : "false", source);
    } else if (entry.is_yes_or_no && options_.contains(name) &&
               options_.at(name)->declaration().path_use != PathUse::none) {
      throw InputError(fmt::format("{} takes a path, not {}; give one, or leave the line out", entry.name,
                                   entry.value.value_or("")));
    } else if (entry.value) {
      flag->act(*entry.value, source);
    } else {
      throw InputError(fmt::format("{0} needs a value, as in {0} = VALUE", entry.name));
    }
    return name;
  }

  bool parse_command_line(const std::vector<std::string>& words) {
    std::vector<std::string> arguments;
    for (const std::string& word : words) {
      const std::size_t equals = word.find('=');
      const Flag* const flag = equals == std::string::npos ? nullptr : find(word.substr(0, equals));
      if (flag != nullptr && flag->is_toggle) {
        // CLI11 would take a word that it does not know, even True, for false.
        const bool is_on = syntax::toggle().parse(flag->name, word.substr(equals + 1));
        arguments.push_back(is_on ? flag->name : flag->name + "=false");
      } else if (flag != nullptr && equals + 1 == word.size()) {
        // CLI11 would take the next word for the value.
        arguments.insert(arguments.end(), {flag->name, ""});
      } else {
        arguments.push_back(word);
      }
    }
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    try {
      app_.parse(arguments);
    } catch (const CLI::CallForHelp&) {
      return false;
    } catch (const CLI::ParseError& error) {
      throw InputError(fmt::format("{}; see {} --help", error.what(), help_.command));
    }
    std::vector<std::string> extras = app_.remaining();
    // CLI11 lists the "--" that ends the flags among the extras.
    if (!help_.positionals.empty()) std::erase(extras, "--");
    if (!extras.empty()) refuse_unknown(extras.front());
    return true;
  }

  [[noreturn]] void refuse_unknown(const std::string& argument) const {
    if (!argument.starts_with("-")) {
      throw InputError(fmt::format("'{}' is neither a command nor a flag's value; see {} --help", argument,
                                   help_.command));
    }
    const std::string typed = argument.substr(0, argument.find('='));
    const auto distance = [&](const Flag& flag) -> std::size_t {
      if (std::ranges::count(other_names, std::pair<std::string_view, std::string_view>(typed, flag.name)) >
          0)
        return 0;
      return flag.name.starts_with(typed) ? 1 : edit_distance(typed, flag.name);
    };
    const auto nearest = std::ranges::min_element(flags_, {}, distance);
    const bool is_near =
        nearest != flags_.end() && distance(*nearest) <= std::min<std::size_t>(3, typed.size() / 3);
    throw InputError(
        fmt::format("{} has no flag {}; {}", help_.command, typed,
                    is_near ? fmt::format("did you mean {}?", nearest->name) : "--help lists those it has"));
  }

  CLI::App app_;
  Help help_;  ///< It lacks its text, which CLI11 writes.
  std::vector<Flag> flags_;
  std::map<std::string, AnyOption*> options_;  ///< By flag.
  std::vector<std::string> ignored_;
  std::vector<std::string> config_files_;
  std::set<std::string> defaults_;  ///< The flags that a --default has set.
  bool follows_getopt_ = false;
};

FlagParser::FlagParser(const std::string& command, const std::string& description, const std::string& footer)
    : implementation_(std::make_unique<Implementation>(command, description, footer)) {}

FlagParser::~FlagParser() = default;
FlagParser::FlagParser(FlagParser&&) noexcept = default;
FlagParser& FlagParser::operator=(FlagParser&&) noexcept = default;

void FlagParser::add(const std::string& title, AnyOption& option) {
  const std::string initial = option.is_toggle() ? "" : option.text();
  const std::string help = option.declaration().help;
  add(title, option, initial.empty() ? help : fmt::format("{} [{}]", help, initial));
}

void FlagParser::add(const std::string& title, AnyOption& option, const std::string& help) {
  implementation_->add(title, option, help);
}

void FlagParser::add_action(const std::string& title, const std::string& flag, const std::string& placeholder,
                            const std::string& help, const Action& act) {
  implementation_->add_action(title, flag, placeholder, help, act);
}

void FlagParser::add_repeated_positional(const std::string& name, const std::string& help,
                                         const Action& act) {
  implementation_->add_repeated_positional(name, help, act);
}

void FlagParser::accept_config_files(std::vector<std::string> ignored) {
  implementation_->accept_config_files(std::move(ignored));
}

void FlagParser::follow_getopt() { implementation_->follow_getopt(); }

bool FlagParser::parse(std::vector<std::string> arguments) {
  return implementation_->parse(std::move(arguments));
}
bool FlagParser::has_default(const std::string& flag) const { return implementation_->has_default(flag); }
std::vector<std::string> FlagParser::config_files() const { return implementation_->config_files(); }
Help FlagParser::help() const { return implementation_->help(); }

}  // namespace trainer
