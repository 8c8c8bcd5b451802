#include "config/setting.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace trainer {

std::string to_text(const Setting& setting) {
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, setting);
}

Setting to_setting(const std::vector<int>& values) { return fmt::format("{}", fmt::join(values, ",")); }
Setting to_setting(const std::vector<std::string>& values) {
  return fmt::format("{}", fmt::join(values, ","));
}

}  // namespace trainer
