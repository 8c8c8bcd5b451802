#include "config/config_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <toml++/toml.h>
#include <filesystem>
#include <set>

#include "config/loose_toml.hpp"
#include "support/error.hpp"
#include "support/paths.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

fs::path locate(const std::string& file) {
  std::error_code error;
  // A folder does not count: the data set may well be called as its recipe is.
  if (fs::exists(file, error) && !fs::is_directory(file, error)) return file;
  const fs::path folder = install_prefix() / "share/trainer/recipes";
  std::set<std::string> names;
  for (const fs::directory_entry& recipe : fs::directory_iterator(folder, error)) {
    if (recipe.path().stem() == file || recipe.path().filename() == file) return recipe.path();
    names.insert(recipe.path().stem());
  }
  throw InputError(fmt::format("--config '{}' is neither a file nor a recipe in {} ({}); check the path",
                               file, folder.string(), fmt::join(names, ", ")));
}

/// Returns nothing for the empty table that stands for a name without a value.
std::optional<std::string> text_of(const toml::node& node) {
  if (const auto* const text = node.as_string()) return restore_bytes(text->get());
  const toml::array* const list = node.as_array();
  if (list == nullptr) return std::nullopt;
  std::vector<std::string> elements;
  for (const toml::node& element : *list) {
    if (!element.is_integer() && !element.is_string()) throw InputError("a list holds whole numbers");
    elements.push_back(element.is_string() ? text_of(element).value_or("")
                                           : std::to_string(element.value_or(0L)));
  }
  return fmt::format("{}", fmt::join(elements, ","));
}

ConfigEntry entry_of(const StrictToml::Setting& setting, const toml::node& node) {
  std::optional<std::string> value = text_of(node);
  if (value && value->find('$') != std::string::npos && !setting.is_single_quoted)
    throw InputError(
        "variables are not expanded here; give this one as a flag, or put it in 'single quotes'");
  return {setting.name, value};
}

toml::table parse_flat(const StrictToml& strict) {
  try {
    toml::table table = toml::parse(strict.text);
    for (const auto& [key, node] : table) {
      if (!strict.has_key(key.str()))
        throw LineError(node.source().begin.line,
                        "write each setting as NAME = VALUE, with no sections or braces");
    }
    return table;
  } catch (const toml::parse_error& error) {
    throw LineError(
        error.source().begin.line,
        fmt::format("{}. Write NAME = VALUE with one setting on a line, and look for a quote or a "
                    "list that is not closed",
                    error.description()));
  }
}

}  // namespace

std::string read_config_file(const std::string& file, const std::function<void(const ConfigEntry&)>& apply) {
  const fs::path path = locate(expand_home(file));
  const std::vector<std::string> lines = read_lines(path);
  std::size_t line = 0;
  try {
    const StrictToml strict = make_strict(lines);
    const toml::table table = parse_flat(strict);
    for (const StrictToml::Setting& setting : strict.settings) {
      line = setting.line;
      apply(entry_of(setting, table.at(setting.key())));
    }
  } catch (const LineError& error) {
    throw InputError(fmt::format("{}, line {}: {}", path.string(), error.line(), error.what()));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}, line {}: {}", path.string(), line, error.what()));
  }
  if (line == 0)
    throw InputError(fmt::format("{} holds no setting; fill it in, or drop --config", path.string()));
  return path;
}

}  // namespace trainer
