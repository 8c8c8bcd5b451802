#include "config/config_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <strings.h>

#include <toml++/toml.h>
#include <algorithm>
#include <cctype>
#include <filesystem>
#include <iomanip>
#include <set>
#include <sstream>

#include "support/error.hpp"
#include "support/paths.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

/// Bad input on one line of a file. Lines count from 1.
class LineError : public InputError {
 public:
  LineError(std::size_t line, const std::string& message) : InputError(message), line_(line) {}
  std::size_t line() const { return line_; }

 private:
  std::size_t line_;
};

struct StrictToml {
  struct Setting {
    std::size_t line = 0;
    std::string name;
    bool is_single_quoted = false;
    bool is_yes_or_no = false;

    /// The key in `text` is not the name, since a name may come twice, and the later one then counts.
    std::string key() const { return "line-" + std::to_string(line); }
  };

  /// Every value is a string, a list, or an empty table where the line gave none.
  std::string text;
  std::vector<Setting> settings;
};

constexpr std::size_t npos = std::string_view::npos;

// The byte B becomes U+F700 + B, which in UTF-8 is EF, then 9E or 9F, then B's low six bits.
std::string hide_bytes(std::string_view text) {
  std::string hidden;
  for (const unsigned char byte : text) {
    if (byte < 0x80) {
      hidden += static_cast<char>(byte);
    } else {
      hidden += {'\xef', static_cast<char>(0x9c | byte >> 6), static_cast<char>(byte & 0xbf)};
    }
  }
  return hidden;
}

/// A backslash that begins none of TOML's escapes stands for itself.
std::string with_stray_backslashes_doubled(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    result += text[at];
    if (text[at] != '\\') continue;
    const std::string_view next = text.substr(at + 1, 5);
    const bool is_code_point = next.size() == 5 && next.find_first_of("uU") == 0 &&
                               next.find_first_not_of("0123456789abcdefABCDEF", 1) == npos;
    result += is_code_point || next.find_first_of("btnfr\"\\") == 0 ? text[++at] : '\\';
  }
  return result;
}

/// A # within an unquoted word belongs to it, unless what comes before is one of TOML's own unquoted values.
std::string_view without_comment(std::string_view value) {
  const std::string_view before = value.substr(0, value.find('#'));
  if (before == "true" || before == "false" || before.find_first_not_of("0123456789+-_.eE[], \t") == npos)
    return trim(before);
  return trim(value.substr(0, std::min(value.find(" #"), value.find("\t#"))));
}

bool contains(std::string_view text, std::string_view part) { return text.find(part) != npos; }

bool is_one_of(std::string_view word, std::initializer_list<const char*> words) {
  return std::ranges::any_of(
      words, [&](const char* known) { return strcasecmp(std::string(word).c_str(), known) == 0; });
}

std::string strict_value(std::string_view value, std::size_t line) {
  if (value.starts_with("“") || value.starts_with("‘")) throw LineError(line, "use plain quotes, \" or '");
  if (value.starts_with('\'') || value.starts_with("\"\"\"")) return std::string(value);
  if (value.starts_with('"')) return with_stray_backslashes_doubled(value);

  const std::string_view word = without_comment(value);
  if (word.empty()) return "{}";
  if (word.starts_with('[') && word.find(']') == npos) return std::string(value);  // The list goes on below.
  if (word == "None" || word == "~" || is_one_of(word, {"null", "nil", "nan", ".nan", "<na>", "na"}))
    throw LineError(line, fmt::format("{} is no value; leave the line out, or put the word in quotes", word));
  if (word.find_first_of("|>&*!{") == 0)
    throw LineError(
        line,
        "YAML's blocks, anchors, tags and braces are not read; write the value itself, or put it in quotes");
  if (contains(word, " --") || contains(word, " ;") || contains(word, " //") || word.ends_with(';') ||
      word.ends_with(',') || word.ends_with('\\'))
    throw LineError(line, "more follows its value; put one setting on a line");
  std::ostringstream quoted;
  quoted << std::quoted(word);
  return quoted.str();
}

/// `lines` are trimmed. Throws LineError.
StrictToml make_strict(const std::vector<std::string>& lines) {
  StrictToml strict;
  std::string text;
  std::string_view open_quote;  // It is empty outside a string of several lines.
  for (std::size_t number = 0; const std::string_view line : lines) {
    ++number;
    const std::string_view start = line.substr(std::min(line.find_first_not_of("-\"'"), line.size()));
    if (!open_quote.empty() || start.empty() || std::isalpha(static_cast<unsigned char>(start[0])) == 0) {
      // This is no setting's first line, so it is the library's to judge.
      if (!open_quote.empty() || (line.find_first_of("#;") != 0 && line != "---")) text += line;
      if (contains(line, open_quote)) open_quote = {};
    } else {
      const std::string_view name = start.substr(0, start.find_first_of(" \t=:"));
      std::string_view value = trim(start.substr(name.size()));
      if (value.starts_with('=') || value.starts_with(':')) {
        value = trim(value.substr(1));
        // To YAML this is null, whereas a bare name turns a toggle on.
        if (value.empty() || value.starts_with('#'))
          throw LineError(number, fmt::format("{0} needs a value, as in {0} = VALUE", name));
      }
      strict.settings.push_back(
          {number, std::string(trim(name, "\"'")), value.starts_with('\''),
           is_one_of(without_comment(value), {"true", "false", "yes", "no", "on", "off", "none", "[]"})});
      text += strict.settings.back().key() + " = " + strict_value(value, number);

      const std::string_view quote = value.substr(0, 3);
      if ((quote == "\"\"\"" || quote == "'''") && !contains(value.substr(3), quote)) open_quote = quote;
    }
    text += '\n';
  }
  strict.text = hide_bytes(text);
  return strict;
}

/// A path may hold any bytes, but TOML only UTF-8. So make_strict() writes each byte beyond ASCII as a
/// private-use character, and this turns those of a value back.
std::string restore_bytes(std::string_view value) {
  std::string bytes;
  for (std::size_t at = 0; at < value.size(); ++at) {
    const std::string_view rest = value.substr(at);
    if (rest.size() >= 3 && (rest.starts_with("\xef\x9e") || rest.starts_with("\xef\x9f"))) {
      bytes += static_cast<char>((rest[1] & 3) << 6 | (rest[2] & 0x3f));
      at += 2;
    } else {
      bytes += rest[0];
    }
  }
  return bytes;
}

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
  return {setting.name, value, setting.is_yes_or_no};
}

toml::table parse_flat(const StrictToml& strict) {
  try {
    toml::table table = toml::parse(strict.text);
    std::set<std::string, std::less<>> keys;
    for (const StrictToml::Setting& setting : strict.settings) keys.insert(setting.key());
    for (const auto& [key, node] : table) {
      if (!keys.contains(key.str()))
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
  const std::vector<std::string> lines = read_lines(path, /*most_mebibytes=*/8);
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
