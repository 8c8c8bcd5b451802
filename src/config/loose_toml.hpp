// Turns the lines of a --config file into strict TOML, line for line, so that a TOML library can read the
// file and its line numbers stay right.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"

namespace trainer {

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

    /// The key in `text` is not the name, since a name may come twice, and the later one then counts.
    std::string key() const { return "line-" + std::to_string(line); }
  };

  /// Every value is a string, a list, or an empty table where the line gave none.
  std::string text;
  std::vector<Setting> settings;

  bool has_key(std::string_view key) const;
};

/// `lines` are trimmed. Throws LineError.
StrictToml make_strict(const std::vector<std::string>& lines);

/// A path may hold any bytes, but TOML only UTF-8. So make_strict() writes each byte beyond ASCII as a
/// private-use character, and this turns those of a value back.
std::string restore_bytes(std::string_view value);

}  // namespace trainer
