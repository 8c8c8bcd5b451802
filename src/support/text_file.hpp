// Reads text files in the forms that common editors and shells save.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

std::string_view trim(std::string_view text, std::string_view characters = " \t");

/// Converts UTF-16 with a byte order mark to UTF-8, and keeps any other bytes as they are. CRLF and CR then
/// become LF, and no-break spaces and the remaining byte order marks become spaces. Throws InputError, which
/// has `name` in it, for broken UTF-16.
std::string plain_text(std::string_view bytes, const std::string& name);

/// The encodings have iconv's names. Returns nothing if the bytes cannot be converted.
std::optional<std::string> convert_encoding(std::string_view bytes, const char* from, const char* to);

/// Returns the trimmed lines of the file's plain_text(). Throws InputError if the file is unreadable, binary
/// or past `most_mebibytes` or four million lines.
std::vector<std::string> read_lines(const std::string& path, std::size_t most_mebibytes = 64);

}  // namespace trainer
