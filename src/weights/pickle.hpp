// Reads a Python pickle of protocol 2 to 5 as data. Where Python would call something, this only notes the
// name and the arguments, so no file can make it run anything.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <vector>

namespace trainer {

/// Objects may share their items, and may contain themselves.
struct PickleObject {
  enum class Kind { none, integer, real, text, list, dict, name, call, persistent_id };

  Kind kind = Kind::none;
  std::int64_t integer = 0;  ///< A bool is 0 or 1.
  double real = 0;
  /// A string or bytes, or what a name or a call names: "module.name" if that is known, and else "name".
  std::string_view text;
  /// The elements of a list, tuple or set, or a dict's keys and values in turn. A call has one item, its
  /// arguments, and so has a persistent id.
  std::vector<const PickleObject*> items;

  // These throw MalformedFile if the object is of another kind, or too short.
  std::int64_t as_integer() const;
  double as_number() const;
  std::string_view as_text() const;
  const PickleObject& at(std::size_t index) const;

  /// Returns null unless this is a dict with that key.
  const PickleObject* find(std::string_view key) const;
};

class Pickle {
 public:
  /// Parses the pickle at the front of `bytes`, which must outlive this object, and removes it from the view.
  /// Takes bounded memory. Throws MalformedFile. A Namespace becomes a dict of its attributes.
  Pickle(std::string_view& bytes, std::span<const std::string_view> known_names);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleObject& root() const { return *root_; }
  const std::deque<PickleObject>& objects() const { return objects_; }

 private:
  std::deque<PickleObject> objects_;
  const PickleObject* root_;
};

}  // namespace trainer
