#include "cli/flags.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <strings.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <numeric>
#include <set>

#include "cli/config_file.hpp"
#include "support/error.hpp"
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

/// CLI11 would take a word that it does not know, even True, for false.
std::string plain_toggle(const std::string& flag, const std::string& value) {
  const auto is = [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; };
  if (std::ranges::any_of(std::array{"true", "yes", "on", "1", ""}, is)) return flag;
  if (std::ranges::any_of(std::array{"false", "no", "off", "0"}, is)) return flag + "=false";
  throw InputError(fmt::format("{} cannot be '{}'; give true or false", flag, value));
}

/// What other trainers call our flags.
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

/// Removes each --config from `arguments`, and returns their values.
std::vector<std::string> take_config_files(std::vector<std::string>& arguments) {
  constexpr std::string_view joined = "--config=";
  std::vector<std::string> files, others;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (word->starts_with(joined)) {
      files.push_back(word->substr(joined.size()));
    } else if (*word != "--config") {
      others.push_back(*word);
    } else if (word + 1 == arguments.end() || word[1].starts_with("--")) {
      throw InputError("--config needs a value: a file, or the name of a recipe");
    } else {
      files.push_back(*++word);
    }
  }
  arguments = std::move(others);
  return files;
}

}  // namespace

template <typename Number>
std::optional<Number> parse_number(std::string_view text, double least, double most) {
  Number number{};
  const auto [next, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool valid =
      error == std::errc() && next == text.data() + text.size() && number >= least && number <= most;
  return valid ? std::optional(number) : std::nullopt;
}

template std::optional<int> parse_number(std::string_view, double, double);
template std::optional<double> parse_number(std::string_view, double, double);

struct Flags::Parser {
  CLI::App app;
  std::string command;
  std::string footer;  ///< Not CLI11's, which would break the examples' lines
  std::string group = "Options";
  std::vector<std::string> names;
  std::vector<std::string> passed_over;
  std::map<std::string, std::function<void()>> afterwards;
  int source = 0;  ///< Counts the --config files from 1, and then the command line
  std::map<std::string, int> last_source;
  std::set<std::string> turned_off;

  void given(const std::string& name) {
    last_source[name] = source;
    if (const auto found = afterwards.find(name); found != afterwards.end()) found->second();
  }

  CLI::Option* note(CLI::Option* option, const std::string& name) {
    if (name.starts_with("--")) {
      names.push_back(name);
      option->group(group)->trigger_on_parse()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    } else {
      option->required();
    }
    return option;
  }

  CLI::Option* add(const std::string& name, const std::function<void(const std::string&)>& set,
                   const std::string& kind, const std::string& initial, const std::string& help) {
    const std::string shown = initial.empty() ? help : fmt::format("{} [{}]", help, initial);
    const auto take = [=, this](const std::string& text) {
      set(text);
      given(name);
    };
    return note(app.add_option_function<std::string>(name, take, shown)->type_name(kind), name);
  }

  bool is_toggle(const std::string& flag) const {
    return std::ranges::count(names, flag) > 0 && app.get_option(flag)->get_expected_min() == 0;
  }

  /// Returns false if --help was asked for.
  bool parse(const std::vector<std::string>& words) {
    std::vector<std::string> arguments;
    for (const std::string& word : words) {
      const std::size_t equals = word.find('=');
      const std::string flag = word.substr(0, equals);
      if (equals != std::string::npos && is_toggle(flag)) {
        arguments.push_back(plain_toggle(flag, word.substr(equals + 1)));
      } else if (word == flag + "=" && std::ranges::count(names, flag) > 0) {
        arguments.insert(arguments.end(), {flag, ""});  // CLI11 would take the next word for the value
      } else {
        arguments.push_back(word);
      }
    }
    std::ranges::reverse(arguments);  // as CLI11 wants them
    try {
      app.parse(arguments);
    } catch (const CLI::CallForHelp&) {
      return false;
    } catch (const CLI::ParseError& error) {
      throw InputError(fmt::format("{}; see {} --help", error.what(), command));
    }
    if (const std::vector<std::string> extras = app.remaining(); !extras.empty()) refuse(extras.front());
    return true;
  }

  void apply(const ConfigLine& line) {
    std::string flag = "--" + line.name;
    use_dashes(flag);
    if (flag == "--config") throw InputError("one file cannot name another; give --config twice instead");
    if (std::ranges::count(names, flag) == 0) {
      if (std::ranges::count(passed_over, flag) == 0) refuse(flag);
      return;
    }
    if (is_toggle(flag)) {
      parse({line.value ? flag + "=" + *line.value : flag});
    } else if (line.value) {
      parse({flag, *line.value});
    } else {
      throw InputError(fmt::format("{0} needs a value, as in {0} = VALUE", line.name));
    }
  }

  [[noreturn]] void refuse(const std::string& argument) const {
    if (!argument.starts_with("-")) {
      throw InputError(
          fmt::format("'{}' is neither a command nor a flag's value; see {} --help", argument, command));
    }
    const std::string flag = argument.substr(0, argument.find('='));
    const auto distance = [&](const std::string& name) -> std::size_t {
      if (std::ranges::count(other_names, std::pair<std::string_view, std::string_view>(flag, name)) > 0)
        return 0;
      return name.starts_with(flag) ? 1 : edit_distance(flag, name);
    };
    const auto nearest = std::ranges::min_element(names, {}, distance);
    const bool is_near =
        nearest != names.end() && distance(*nearest) <= std::min<std::size_t>(3, flag.size() / 3);
    throw InputError(
        fmt::format("{} has no flag {}; {}", command, flag,
                    is_near ? fmt::format("did you mean {}?", *nearest) : "--help lists those it has"));
  }
};

Flags::Flags(const std::string& command, const std::string& description, const std::string& footer)
    : parser_(std::make_unique<Parser>()) {
  parser_->command = command;
  parser_->footer = footer;
  parser_->app.name(command)->description(description)->allow_extras();
  parser_->app.get_help_ptr()->group(parser_->group);
  parser_->app.get_formatter()->column_width(36);
}

Flags::~Flags() = default;

void Flags::group(const std::string& title) { parser_->group = title; }

void Flags::text(const std::string& name, std::string& value, const std::string& kind,
                 const std::string& help) {
  const auto set = [&value, name](const std::string& given) {
    // What an unset shell variable leaves behind.
    if (given.starts_with("--"))
      throw InputError(fmt::format("{} needs a value, but {} follows it", name, given));
    value = given;
  };
  parser_->add(name, set, kind, value, help);
}

void Flags::choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
                   const std::string& help) {
  const auto set = [&value, name, choices](const std::string& given) {
    if (std::ranges::count(choices, given) == 0) {
      throw InputError(
          fmt::format("{} cannot be '{}'; give one of {}", name, given, fmt::join(choices, ", ")));
    }
    value = given;
  };
  parser_->add(name, set, fmt::format("{}", fmt::join(choices, "|")), value, help);
}

void Flags::value(const std::string& name, const std::function<void(const std::string&)>& set,
                  const std::string& kind, const std::string& initial, const std::string& help) {
  parser_->add(name, set, kind, initial, help);
}

template <typename Number>
void Flags::number(const std::string& name, Number& value, double least, double most,
                   const std::string& help) {
  constexpr bool whole = std::is_integral_v<Number>;
  const auto set = [=, &value](const std::string& given) {
    const std::optional<Number> number = parse_number<Number>(given, least, most);
    if (!number) {
      throw InputError(fmt::format("{} cannot be '{}'; give a {}number from {} to {}", name, given,
                                   whole ? "whole " : "", least, most));
    }
    value = *number;
  };
  parser_->add(name, set, whole ? "N" : "X", value >= least && value <= most ? fmt::format("{}", value) : "",
               help);
}

template void Flags::number(const std::string&, int&, double, double, const std::string&);
template void Flags::number(const std::string&, long&, double, double, const std::string&);
template void Flags::number(const std::string&, double&, double, double, const std::string&);

void Flags::toggle(const std::string& name, bool& value, const std::string& help) {
  const auto set = [&value, name, this](std::int64_t count) {
    value = count > 0;
    if (value) {
      parser_->given(name);
    } else {
      parser_->turned_off.insert(name);
    }
  };
  parser_->note(parser_->app.add_flag_function(name, set, help), name);
}

void Flags::action(const std::string& name, const std::function<void()>& act, const std::string& help) {
  parser_->note(parser_->app.add_flag_callback(name, act, help), name);
}

void Flags::then(const std::function<void()>& act) { parser_->afterwards[parser_->names.back()] = act; }

void Flags::config_file(std::vector<std::string> passed_over) {
  parser_->passed_over = std::move(passed_over);
  parser_->add(
      "--config", [](const std::string&) {}, "FILE", "",
      "Lines of NAME = VALUE, which flags override; or a recipe: reference, tiny-imagenet");
}

bool Flags::parse(std::vector<std::string> arguments) {
  std::ranges::for_each(arguments, use_dashes);
  if (std::ranges::count(parser_->names, "--config") > 0) {
    for (const std::string& file : take_config_files(arguments)) {
      ++parser_->source;
      read_config_file(file, [this](const ConfigLine& line) { parser_->apply(line); });
    }
  }
  ++parser_->source;
  return parser_->parse(arguments);
}

bool Flags::overrides(const std::string& flag, const std::string& other) const {
  return parser_->last_source[flag] > parser_->last_source[other];
}

bool Flags::was_given(const std::string& flag) const {
  return parser_->last_source[flag] > 0 || parser_->turned_off.contains(flag);
}

std::string Flags::help() const {
  return fmt::format("{}\n\n{}", trim(parser_->app.help(), "\n"), parser_->footer);
}

}  // namespace trainer
