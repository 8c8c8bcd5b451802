// Text as people's editors and shells save it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

std::string_view trim(std::string_view text, std::string_view characters = " \t");

/// Decodes UTF-16, drops byte order marks, and makes line ends and spaces plain.
std::string plain_text(std::string_view bytes);

/// The file's plain text by line, each trimmed. Throws InputError.
std::vector<std::string> read_lines(const std::filesystem::path& path);

}  // namespace trainer
