#include "report/records/json_fields.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/error.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

constexpr std::size_t max_depth = 16;
constexpr std::size_t max_fields = 4096;
constexpr std::size_t max_path_bytes = 512;
constexpr std::size_t max_values = 4'000'000;

class JsonFlattener final : public nlohmann::json::json_sax_t {
 public:
  explicit JsonFlattener(const ElementHandler& handler) : handler_(handler) {}
  JsonFields take() { return std::move(root_); }

  bool null() override { return begin_value(); }
  bool boolean(bool value) override { return scalar(value); }
  bool number_integer(number_integer_t value) override { return scalar(static_cast<double>(value)); }
  bool number_unsigned(number_unsigned_t value) override { return scalar(static_cast<double>(value)); }
  bool number_float(number_float_t value, const string_t&) override { return scalar(value); }
  bool string(string_t& value) override { return scalar(value); }
  bool binary(binary_t&) override { return false; }

  bool start_object(std::size_t) override { return (open_.empty() || begin_value()) && open(); }
  bool end_object() override { return close() && end_value(); }

  bool start_array(std::size_t) override {
    if (arrays_++ == 0) {
      list_ = std::exchange(path_, "");
      list_depth_ = open_.size() + 1;
    }
    return begin_value() && open();
  }

  bool end_array() override {
    close();
    if (--arrays_ == 0) path_ = list_;
    return true;
  }

  bool key(string_t& name) override {
    path_.resize(open_.back());
    if (path_.size() + name.size() > max_path_bytes)
      throw InputError("a field's name is too long for a record");
    if (!path_.empty()) path_ += '.';
    path_ += name;
    return true;
  }

  bool parse_error(std::size_t byte, const std::string&, const nlohmann::json::exception&) override {
    throw InputError(fmt::format("not valid JSON, or cut short, at byte {}", byte));
  }

 private:
  bool begin_value() {
    if (open_.empty()) throw InputError("not a trainer record: it is no JSON object");
    if (++values_ > max_values) throw InputError("too many values for a record");
    return true;
  }

  bool end_value() {
    if (arrays_ == 1 && open_.size() == list_depth_) {
      handler_(list_, element_);
      element_.entries.clear();
    }
    return true;
  }

  bool scalar(JsonFields::Scalar value) {
    begin_value();
    if (arrays_ > 1) {
      // Of the arrays within an array we read only short lists of numbers.
      const bool is_wanted = !path_.empty() && std::holds_alternative<double>(value);
      if (is_wanted && element_.entries.size() < max_fields / 2) element_.entries.emplace_back(path_, value);
      return true;
    }
    JsonFields& fields = arrays_ == 0 ? root_ : element_;
    if (fields.entries.size() == max_fields) throw InputError("too many fields for a record");
    fields.entries.emplace_back(path_, std::move(value));
    return end_value();
  }

  bool open() {
    if (open_.size() == max_depth) throw InputError("nested too deeply for a record");
    open_.push_back(path_.size());
    return true;
  }

  bool close() {
    path_.resize(open_.back());
    open_.pop_back();
    return true;
  }

  const ElementHandler& handler_;
  JsonFields root_;
  JsonFields element_;
  std::string path_;               ///< It starts at the root, or in an array at the element.
  std::vector<std::size_t> open_;  ///< This holds the length of each open container's path.
  std::string list_;               ///< This is the path of the outermost open array.
  std::size_t list_depth_ = 0;
  std::size_t arrays_ = 0;
  std::size_t values_ = 0;
};

/// The lexer keeps all that it has read since a string or a number began, and copies it several times into
/// an error. No record goes this far without a comma and a new string or number.
void reject_long_padding(std::string_view json) {
  constexpr std::size_t window_bytes = 1 << 18;
  for (; json.size() >= window_bytes; json.remove_prefix(window_bytes)) {
    const auto has = [&](const char* any) {
      return json.substr(0, window_bytes).find_first_of(any) != std::string_view::npos;
    };
    if (!has(",") || !has("\"0123456789")) throw InputError("too much filler for a record");
  }
}

}  // namespace

const JsonFields::Scalar* JsonFields::find(std::string_view path) const {
  for (const auto& [name, value] : entries) {
    if (name == path) return &value;
  }
  return nullptr;
}

std::optional<double> JsonFields::number(std::string_view path, double low, double high) const {
  const Scalar* found = find(path);
  if (found == nullptr) return std::nullopt;
  const double* value = std::get_if<double>(found);
  if (value == nullptr || *value < low || *value > high) {
    throw InputError(fmt::format("{} is not a number from {:g} to {:g}", path, low, high));
  }
  return *value;
}

std::vector<double> JsonFields::numbers(std::string_view path, double low, double high) const {
  std::vector<double> values;
  for (const auto& entry : entries) {
    if (entry.first == path) values.push_back(JsonFields{{entry}}.number(path, low, high).value());
  }
  return values;
}

std::optional<long> JsonFields::integer(std::string_view path, long low, long high) const {
  const std::optional<double> value = number(path, low, high);
  if (!value) return std::nullopt;
  if (*value != std::floor(*value)) throw InputError(fmt::format("{} is not a whole number", path));
  return static_cast<long>(*value);
}

std::string JsonFields::text(std::string_view path) const {
  const Scalar* found = find(path);
  if (found == nullptr) return {};
  if (const auto* value = std::get_if<std::string>(found)) return printable(*value);
  if (const auto* value = std::get_if<double>(found)) return fmt::format("{}", *value);
  return std::get<bool>(*found) ? "true" : "false";
}

bool JsonFields::boolean(std::string_view path) const {
  const Scalar* found = find(path);
  if (found == nullptr) return false;
  if (const bool* value = std::get_if<bool>(found)) return *value;
  throw InputError(fmt::format("{} is neither true nor false", path));
}

JsonFields read_json_fields(std::string_view json, const ElementHandler& handler) {
  reject_long_padding(json);
  JsonFlattener flattener(handler);
  if (!nlohmann::json::sax_parse(json.begin(), json.end(), &flattener)) throw InputError("not valid JSON");
  return flattener.take();
}

}  // namespace trainer::report
