#include "checkpoint/checkpoint_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "support/checksum.hpp"
#include "support/error.hpp"
#include "support/paths.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// Returns every number that adjacent digits of `text` spell.
std::vector<int> numbers_in(std::string_view text) {
  constexpr std::size_t most_digits = 6;
  std::vector<int> numbers;
  for (std::size_t begin = 0; begin < text.size(); ++begin) {
    int number = 0;
    for (const char digit : text.substr(begin, most_digits)) {
      if (digit < '0' || digit > '9') break;
      number = 10 * number + (digit - '0');
      if (number > 0) numbers.push_back(number);
    }
  }
  return numbers;
}

}  // namespace

CheckpointNames::CheckpointNames(const std::string& format) {
  const std::size_t open = format.rfind("{epoch");
  const std::size_t close = format.find('}', open);
  bool valid = close != std::string::npos && format.find("{epoch") == open;
  if (valid) {
    before_ = format.substr(0, open);
    after_ = format.substr(close + 1);
    std::string_view spec = std::string_view(format).substr(open + 6, close - open - 6);
    if (spec.ends_with('d')) spec.remove_suffix(1);
    const bool padded = spec.size() == 3 && spec.starts_with(":0") &&
                        std::from_chars(&spec[2], &spec[2] + 1, width_).ec == std::errc();
    valid = padded || spec.empty() || spec == ":";
  }
  if (!valid) {
    throw InputError(
        fmt::format("--checkpoint-format {} needs {{epoch}} or {{epoch:03d}} in it once, as in "
                    "run/checkpoint-{{epoch}}.safetensors",
                    format));
  }
}

fs::path CheckpointNames::of_epoch(int epoch) const {
  return fmt::format("{}{:0{}}{}", before_, epoch, std::max(width_, 1), after_);
}

fs::path CheckpointNames::mid_epoch(int slot) const {
  return fmt::format("{}midway-{}{}", before_, slot == 0 ? 'a' : 'b', after_);
}

fs::path CheckpointNames::folder() const {
  const fs::path parent = fs::path(before_).parent_path();
  return parent.empty() ? "." : parent;
}

fs::path CheckpointNames::lock() const {
  const std::string pattern = fmt::format("{}{{epoch}}{}", fs::path(before_).filename().string(), after_);
  return folder() / fmt::format(".trainer-{:016x}.lock", checksum(pattern));
}

std::vector<int> CheckpointNames::existing_epochs() const {
  const std::string prefix = fs::path(before_).filename();
  const std::string suffix = after_.substr(0, after_.find('/'));
  std::vector<int> epochs;
  std::error_code unreachable;  // The check of the outputs reports that.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder(), unreachable)) {
    const std::string name = entry.path().filename();
    if (name.size() <= prefix.size() + suffix.size() || !name.starts_with(prefix)) continue;
    int epoch = 0;
    std::from_chars(&name[prefix.size()], name.data() + name.size() - suffix.size(), epoch);
    const bool matches =
        epoch > 0 && name == fmt::format("{}{:0{}}{}", prefix, epoch, std::max(width_, 1), suffix);
    // Where the epoch is in a folder's name, the folder may be there without the file.
    if (matches && (suffix == after_ || fs::exists(of_epoch(epoch), unreachable))) epochs.push_back(epoch);
  }
  std::ranges::sort(epochs, std::greater());
  return epochs;
}

bool CheckpointNames::includes(const fs::path& path) const {
  // A checkpoint that exists may be a link, or have one, under a name that does not show its epoch.
  std::error_code missing;
  const auto is_there = [&](int epoch) { return fs::equivalent(path, of_epoch(epoch), missing); };
  const fs::path resolved = resolve_path(path);
  const auto will_be_there = [&](int epoch) {
    return of_epoch(epoch).filename() == resolved.filename() && is_same_file(resolved, of_epoch(epoch));
  };
  return is_same_file(path, mid_epoch(0)) || is_same_file(path, mid_epoch(1)) ||
         std::ranges::any_of(numbers_in(resolved.native()), will_be_there) ||
         (fs::is_regular_file(path, missing) && std::ranges::any_of(existing_epochs(), is_there));
}

}  // namespace trainer
