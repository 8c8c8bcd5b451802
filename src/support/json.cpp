#include "support/json.hpp"

#include <fmt/format.h>

#include <cmath>

#include "support/text.hpp"

namespace trainer::json {
namespace {

constexpr std::size_t max_depth = 16;
constexpr std::size_t max_name_bytes = 512;
constexpr std::size_t max_values = 4'000'000;

class Reader final : public nlohmann::json::json_sax_t {
 public:
  Reader(Slot root, Texts texts) : root_(root), texts_(texts) {}

  const std::string& misfit() const { return misfit_; }

  bool null() override { return true; }
  bool boolean(bool value) override { return scalar(value); }
  bool number_integer(number_integer_t value) override { return scalar(value); }
  bool number_unsigned(number_unsigned_t value) override { return scalar(static_cast<long>(value)); }
  bool number_float(number_float_t value, const string_t&) override { return scalar(value); }
  bool string(string_t& value) override { return scalar(filtered(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(Token::Kind::object); }
  bool start_array(std::size_t) override { return open(Token::Kind::array); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }
  bool key(string_t& name) override {
    if (name.size() > max_name_bytes) throw InputError("a field's name is too long for a record");
    if (++open_.back().fields > max_fields) throw InputError("too many fields for a record");
    std::get<std::string>(open_.back().next.value) = filtered(name);
    return true;
  }
  bool parse_error(std::size_t byte, const std::string&, const nlohmann::json::exception&) override {
    throw InputError(fmt::format("not valid JSON, or cut short, at byte {}", byte));
  }

 private:
  struct Container {
    Slot slot;
    Token next;  ///< It asks the slot for the place of the next value.
    std::size_t fields = 0;
  };

  std::string filtered(const std::string& text) const {
    return texts_ == Texts::exact ? text : printable(text);
  }

  bool scalar(Scalar value) {
    pass_value({Token::Kind::scalar, std::move(value)});
    return true;
  }

  bool open(Token::Kind kind) {
    if (open_.size() == max_depth) throw InputError("nested too deeply for a record");
    const Slot slot = pass_value({kind});
    open_.push_back({misfit_.empty() ? slot : Slot(),
                     {kind == Token::Kind::object ? Token::Kind::key : Token::Kind::element, ""}});
    return true;
  }

  /// Returns the value's place.
  Slot pass_value(const Token& token) {
    if (++values_ > max_values) throw InputError("too many values for a record");
    const Slot slot = open_.empty() ? root_ : pass(open_.back().slot, open_.back().next);
    pass(slot, token);
    return slot;
  }

  Slot pass(Slot slot, const Token& token) {
    // Only the first misfit is thrown, since millions of exceptions would take seconds.
    if (slot.take == nullptr || (!misfit_.empty() && open_.size() > 1)) return {};
    try {
      return slot.take(slot.target, token);
    } catch (const InputError& error) {
      std::vector<std::string> path;
      path.reserve(open_.size());
      for (const Container& container : open_) path.push_back(container.next.text());
      if (misfit_.empty()) misfit_ = join(path, ".") + " " + error.what();
      return {};
    }
  }

  Slot root_;
  Texts texts_;
  std::vector<Container> open_;
  std::size_t values_ = 0;
  std::string misfit_;
};

/// The lexer keeps all that it has read since a string or a number began, and copies it several times into
/// an error. No record goes this far without a comma and a new string or number.
void reject_long_padding(std::string_view text) {
  constexpr std::size_t window_bytes = 1 << 18;
  for (; text.size() >= window_bytes; text.remove_prefix(window_bytes)) {
    const auto has = [&](const char* any) {
      return text.substr(0, window_bytes).find_first_of(any) != std::string_view::npos;
    };
    if (!has(",") || !has("\"0123456789")) throw InputError("too much filler for a record");
  }
}

}  // namespace

void Token::require(Kind expected) const {
  if (kind != expected) throw InputError(expected == Kind::array ? "is no list" : "is no object");
}

bool Token::boolean() const {
  if (kind != Kind::scalar || !std::holds_alternative<bool>(value))
    throw InputError("is neither true nor false");
  return std::get<bool>(value);
}

std::string Token::text() const {
  if (kind == Kind::object || kind == Kind::array) throw InputError("is no text");
  if (const auto* const whole = std::get_if<std::string>(&value)) return *whole;
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

double Token::number() const {
  // A loss may round to just below 0, or grow to the largest float.
  constexpr double least = -1, smallest = 1e-30, most = 1e39;
  double read = NAN;
  if (const auto* const whole = std::get_if<long>(&value)) read = static_cast<double>(*whole);
  if (const auto* const real = std::get_if<double>(&value)) read = *real;
  if (!(read >= least && read <= most)) throw InputError(fmt::format("is not a number from 0 to {:g}", most));
  return read < smallest ? 0 : read;
}

std::uint64_t Token::count(std::uint64_t most) const {
  const auto* const whole = std::get_if<long>(&value);
  if (whole != nullptr && static_cast<std::uint64_t>(*whole) <= most) return *whole;
  // A script that has been through a record may write 4 as 4.0.
  const auto* const real = std::get_if<double>(&value);
  if (real != nullptr && *real >= 0 && *real < static_cast<double>(most) && *real == std::floor(*real))
    return static_cast<std::uint64_t>(*real);
  throw InputError(fmt::format("is not a whole number from 0 to {}", most));
}

// The lexer calls a function for each byte, unless all is inlined.
[[gnu::flatten]] std::string read(std::string_view text, Slot root, Texts texts) {
  reject_long_padding(text);
  Reader reader(root, texts);
  if (!nlohmann::json::sax_parse(text.begin(), text.end(), &reader)) throw InputError("not valid JSON");
  return reader.misfit();
}

}  // namespace trainer::json
