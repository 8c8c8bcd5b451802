#include "cli/config_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t npos = std::string_view::npos;

fs::path locate(const std::string& file) {
  std::error_code error;
  // A folder does not count: the data set may well be called as its recipe is.
  if (fs::exists(file, error) && !fs::is_directory(file, error)) return file;
  const fs::path folder =
      fs::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "share/trainer/recipes";
  std::set<std::string> names;
  for (const fs::directory_entry& recipe : fs::directory_iterator(folder, error)) {
    if (recipe.path().stem() == file || recipe.path().filename() == file) return recipe.path();
    names.insert(recipe.path().stem());
  }
  throw InputError(fmt::format("--config '{}' is neither a file nor a recipe in {} ({}); check the path",
                               file, folder.string(), fmt::join(names, ", ")));
}

/// `text` is trimmed, and may end in a comment.
std::optional<std::string> parse_value(std::string_view text) {
  if (text.empty() || text.starts_with('#')) return std::nullopt;
  if (text.starts_with("“") || text.starts_with("‘")) throw InputError("use plain quotes, \" or '");
  if (text.starts_with('"') || text.starts_with('\'')) {
    const std::size_t close = text.find(text[0], 1);
    if (close == npos) throw InputError("its quote is not closed");
    const std::string_view rest = trim(text.substr(close + 1));
    if (!rest.empty() && !rest.starts_with('#'))
      throw InputError("more follows its value; put one setting on a line");
    return std::string(text.substr(1, close - 1));
  }
  text = trim(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
  if (text.find(" --") != npos || text.ends_with('\\'))
    throw InputError("more follows its value; put one setting on a line");
  return std::string(text);
}

ConfigLine parse_line(std::string_view text) {
  if (text.starts_with("--")) text.remove_prefix(2);
  const std::string_view name = text.substr(0, text.find_first_of(" \t=:"));
  if (name.empty() || name.find_first_of("[{\"") != npos)
    throw InputError("write each setting as NAME = VALUE, with no sections or braces");
  text = trim(text.substr(name.size()));
  if (text.starts_with('=') || text.starts_with(':')) text = trim(text.substr(1));

  std::optional<std::string> value = parse_value(text);
  if (value && value->find('$') != npos && !text.starts_with('\''))
    throw InputError(
        "variables are not expanded here; give this one as a flag, or put it in 'single quotes'");
  if (value && value->starts_with("~/")) value->replace(0, 1, environment("HOME").value_or("~"));
  return {std::string(name), value};
}

}  // namespace

void read_config_file(const std::string& file, const std::function<void(const ConfigLine&)>& apply) {
  const fs::path path = locate(file);
  bool has_settings = false;
  for (int number = 0; const std::string& line : read_lines(path)) {
    ++number;
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    has_settings = true;
    try {
      apply(parse_line(line));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}, line {}: {}", path.string(), number, error.what()));
    }
  }
  if (!has_settings)
    throw InputError(fmt::format("{} holds no setting; fill it in, or drop --config", path.string()));
}

}  // namespace trainer
