#include "weights/pickle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <string>
#include <unordered_map>
#include <utility>

#include "weights/safetensors.hpp"

namespace trainer {
namespace {

using Kind = PickleObject::Kind;

/// No opcode costs over some 100 bytes. ResNet101 with its optimiser takes 40,000 of them, and a log of each
/// step some 10 a step.
constexpr std::size_t max_opcodes = 20'000'000;
/// Python fills lists and dicts a thousand items at a time, so only a tuple needs more of the stack.
constexpr std::size_t max_stack = 1'000'000;

/// These have the names that Python's pickletools gives them.
enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  pop_one = '0',
  pop_mark = '1',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  long4 = 0x8b,
  short_binunicode = 0x8c,
  empty_set = 0x8f,
  additems = 0x90,
  frozenset = 0x91,
  newobj_ex = 0x92,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
};

void require_sound_pickle(bool condition) {
  if (!condition) throw MalformedFile("its pickle is damaged or cut short, or is not what torch.save writes");
}

class Unpickler {
 public:
  Unpickler(std::string_view& bytes, std::span<const std::string_view> known_names,
            std::deque<PickleObject>& objects)
      : rest_(bytes), known_names_(known_names), objects_(objects) {}

  const PickleObject* run() {
    for (std::size_t count = 0; count < max_opcodes && stack_.size() <= max_stack; ++count) {
      const auto opcode = static_cast<Opcode>(number<std::uint8_t>());
      if (opcode == Opcode::stop) return pop();
      apply(opcode);
    }
    throw MalformedFile(fmt::format(
        "its pickle holds far more objects than weights need, past the limit of {} opcodes, or {} in a tuple",
        max_opcodes, max_stack));
  }

 private:
  // clang-format off
  void apply(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case proto: take(1); return;
      case frame: take(8); return;
      case mark: return marks_.push_back(stack_.size());
      case pop_one: pop(); return;
      case pop_mark: pop_last(close_mark()); return;

      case none: return push({});
      case newfalse: return push_integer(0);
      case newtrue: return push_integer(1);
      case binint1: return push_integer(number<std::uint8_t>());
      case binint2: return push_integer(number<std::uint16_t>());
      case binint: return push_integer(number<std::int32_t>());
      case long1: return push_long(take(number<std::uint8_t>()));
      case long4: return push_long(take(number<std::uint32_t>()));
      case binfloat: return push_real(__builtin_bswap64(number<std::uint64_t>()));
      case short_binbytes: case short_binstring: case short_binunicode:
        return push({.kind = Kind::text, .text = take(number<std::uint8_t>())});
      case binbytes: case binstring: case binunicode:
        return push({.kind = Kind::text, .text = take(number<std::uint32_t>())});
      case bytearray8: return push({.kind = Kind::text, .text = take(number<std::uint64_t>())});

      case empty_dict: return push({.kind = Kind::dict});
      case empty_list: case empty_set: case empty_tuple: return push({.kind = Kind::list});
      case tuple1: return wrap(Kind::list, 1);
      case tuple2: return wrap(Kind::list, 2);
      case tuple3: return wrap(Kind::list, 3);
      case frozenset: case tuple: return wrap(Kind::list, close_mark());
      case append: return extend(Kind::list, 1);
      case additems: case appends: return extend(Kind::list, close_mark());
      case setitem: return extend(Kind::dict, 2);
      case setitems: return extend(Kind::dict, close_mark());

      case binput: return remember(number<std::uint8_t>());
      case long_binput: return remember(number<std::uint32_t>());
      case memoize: return remember(memo_.size());
      case binget: return recall(number<std::uint8_t>());
      case long_binget: return recall(number<std::uint32_t>());

      case global: return push_name_from_lines();
      case stack_global: return push_name_from_stack();
      case newobj: case reduce: return push_call();
      case newobj_ex: pop(); return push_call();
      case build: return set_attributes();
      case binpersid: return wrap(Kind::persistent_id, 1);
      default: require_sound_pickle(false);
    }
  }
  // clang-format on

  std::string_view take(std::size_t size) {
    require_sound_pickle(size <= rest_.size());
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  template <typename Number>
  Number number() {
    Number value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  void push(PickleObject object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }
  void push_integer(std::int64_t value) { push({.kind = Kind::integer, .integer = value}); }
  void push_real(std::uint64_t bits) { push({.kind = Kind::real, .real = std::bit_cast<double>(bits)}); }

  /// Nothing that we read needs over 64 bits, so a longer number becomes None.
  void push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(std::int64_t)) return push({});
    std::int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    bytes.copy(reinterpret_cast<char*>(&value), bytes.size());
    push_integer(value);
  }

  PickleObject* top() const {
    require_sound_pickle(!stack_.empty());
    return stack_.back();
  }

  PickleObject* pop() {
    PickleObject* const object = top();
    stack_.pop_back();
    return object;
  }

  std::vector<const PickleObject*> pop_last(std::size_t count) {
    require_sound_pickle(count <= stack_.size());
    std::vector<const PickleObject*> items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  /// Returns the number of objects since the last mark.
  std::size_t close_mark() {
    require_sound_pickle(!marks_.empty() && marks_.back() <= stack_.size());
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void wrap(Kind kind, std::size_t count) { push({.kind = kind, .items = pop_last(count)}); }

  void extend(Kind kind, std::size_t count) {
    const std::vector<const PickleObject*> items = pop_last(count);
    // An object that is filled so is of a subclass of dict or list.
    if (top()->kind == Kind::call) *top() = {.kind = kind};
    require_sound_pickle(top()->kind == kind && (kind != Kind::dict || count % 2 == 0));
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  /// Other objects' attributes are passed over, since a module's tensors do not say what it does with them.
  void set_attributes() {
    PickleObject* const attributes = pop();
    const bool is_namespace = top()->kind == Kind::call && top()->text.ends_with("Namespace");
    if (is_namespace && attributes->kind == Kind::dict)
      *top() = {.kind = Kind::dict, .items = std::exchange(attributes->items, {})};
  }

  void remember(std::size_t key) { memo_[key] = top(); }

  void recall(std::size_t key) {
    require_sound_pickle(memo_.contains(key));
    stack_.push_back(memo_.at(key));
  }

  void push_name_from_lines() {
    const std::string_view module = line();
    push_name(module, line());
  }

  void push_name_from_stack() {
    const std::string_view name = pop()->as_text();
    push_name(pop()->as_text(), name);
  }

  void push_name(std::string_view module, std::string_view name) {
    constexpr std::size_t longest = 100;
    const std::string whole = fmt::format("{}.{}", module.substr(0, longest), name.substr(0, longest));
    const auto known = std::ranges::find(known_names_, whole);
    push({.kind = Kind::name, .text = known == known_names_.end() ? name : *known});
  }

  void push_call() {
    const PickleObject* const arguments = pop();
    const PickleObject* const callee = pop();
    require_sound_pickle(arguments->kind == Kind::list);
    if (callee->text == "OrderedDict" || callee->text == "defaultdict") return push({.kind = Kind::dict});
    push({.kind = Kind::call, .text = callee->text, .items = {arguments}});
  }

  std::string_view& rest_;
  std::span<const std::string_view> known_names_;
  std::deque<PickleObject>& objects_;
  std::vector<PickleObject*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::size_t, PickleObject*> memo_;
};

}  // namespace

std::int64_t PickleObject::as_integer() const {
  require_sound_pickle(kind == Kind::integer);
  return integer;
}

double PickleObject::as_number() const {
  return kind == Kind::real ? real : static_cast<double>(as_integer());
}

std::string_view PickleObject::as_text() const {
  require_sound_pickle(kind == Kind::text);
  return text;
}

const PickleObject& PickleObject::at(std::size_t index) const {
  require_sound_pickle(index < items.size());
  return *items[index];
}

const PickleObject* PickleObject::find(std::string_view key) const {
  for (std::size_t i = 0; kind == Kind::dict && i < items.size(); i += 2) {
    if (items[i]->kind == Kind::text && items[i]->text == key) return items[i + 1];
  }
  return nullptr;
}

Pickle::Pickle(std::string_view& bytes, std::span<const std::string_view> known_names)
    : root_(Unpickler(bytes, known_names, objects_).run()) {}

}  // namespace trainer
