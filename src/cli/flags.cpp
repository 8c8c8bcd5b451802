#include "cli/flags.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <numeric>

#include "support/error.hpp"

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

}  // namespace

struct Flags::Parser {
  CLI::App app;
  std::string command;
  std::string group = "Options";
  CLI::Option* last = nullptr;
  std::vector<std::string> names;

  CLI::Option* note(CLI::Option* option, const std::string& name) {
    if (name.starts_with("--")) {
      names.push_back(name);
      option->group(group)->trigger_on_parse()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    } else {
      option->required();
    }
    return last = option;
  }

  CLI::Option* add(const std::string& name, const std::function<void(const std::string&)>& set,
                   const std::string& kind, const std::string& initial, const std::string& help) {
    const std::string shown = initial.empty() ? help : fmt::format("{} [{}]", help, initial);
    return note(app.add_option_function<std::string>(name, set, shown)->type_name(kind), name);
  }

  [[noreturn]] void refuse(const std::string& argument) const {
    if (!argument.starts_with("-")) {
      throw InputError(
          fmt::format("'{}' is neither a command nor a flag's value; see {} --help", argument, command));
    }
    const std::string flag = argument.substr(0, argument.find('='));
    const auto distance = [&](const std::string& name) {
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
  parser_->app.name(command)->description(description)->allow_extras()->footer(footer);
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

template <typename Number>
void Flags::number(const std::string& name, Number& value, double least, double most,
                   const std::string& help) {
  constexpr bool whole = std::is_integral_v<Number>;
  const auto allowed = [=](Number number) { return number >= least && number <= most; };
  const auto set = [=, &value](const std::string& given) {
    const char* const end = given.data() + given.size();
    const auto [next, error] = std::from_chars(given.data(), end, value);
    if (error != std::errc() || next != end || !allowed(value)) {
      throw InputError(fmt::format("{} cannot be '{}'; give a {}number from {} to {}", name, given,
                                   whole ? "whole " : "", least, most));
    }
  };
  parser_->add(name, set, whole ? "N" : "X", allowed(value) ? fmt::format("{}", value) : "", help);
}

template void Flags::number(const std::string&, int&, double, double, const std::string&);
template void Flags::number(const std::string&, long&, double, double, const std::string&);
template void Flags::number(const std::string&, double&, double, double, const std::string&);

void Flags::toggle(const std::string& name, bool& value, const std::string& help) {
  parser_->note(
      parser_->app.add_flag_function(name, [&value](std::int64_t count) { value = count > 0; }, help), name);
}

void Flags::action(const std::string& name, const std::function<void()>& act, const std::string& help) {
  parser_->note(parser_->app.add_flag_callback(name, act, help), name);
}

void Flags::then(const std::function<void()>& act) {
  parser_->last->each([act](const std::string&) { act(); });
}

bool Flags::parse(std::vector<std::string> arguments) {
  std::ranges::for_each(arguments, use_dashes);
  std::ranges::reverse(arguments);  // as CLI11 wants them
  try {
    parser_->app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return false;
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; see {} --help", error.what(), parser_->command));
  }
  if (const std::vector<std::string> extras = parser_->app.remaining(); !extras.empty())
    parser_->refuse(extras.front());
  return true;
}

std::string Flags::help() const { return parser_->app.help(); }

}  // namespace trainer
