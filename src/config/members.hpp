// Walks the members of a struct of options, so that no list of them is kept by hand.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>

#include "config/option.hpp"

namespace trainer {
namespace members {

/// Can initialise any member, which lets count() find how many initialisers a struct takes.
struct Any {
  template <typename Member>
  operator Member() const;
};

template <typename Struct, typename... Initializers>
constexpr std::size_t count() {
  if constexpr (requires { Struct{Initializers{}..., Any{}}; }) {
    return count<Struct, Initializers..., Any>();
  } else {
    return sizeof...(Initializers);
  }
}

/// Returns a tuple of references. C++20 can bind a struct's members only if their number is spelled out.
template <typename Struct>
auto tie(Struct& object) {
  constexpr std::size_t size = count<std::remove_const_t<Struct>>();
  static_assert(size >= 1 && size <= 16, "split this struct of options, or add a line below");
  // clang-format off
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define TRAINER_TIE(N, ...) if constexpr (size == N) { auto& [__VA_ARGS__] = object; return std::tie(__VA_ARGS__); }
  // NOLINTEND(bugprone-macro-parentheses)
  TRAINER_TIE(1, a)
  TRAINER_TIE(2, a, b)
  TRAINER_TIE(3, a, b, c)
  TRAINER_TIE(4, a, b, c, d)
  TRAINER_TIE(5, a, b, c, d, e)
  TRAINER_TIE(6, a, b, c, d, e, f)
  TRAINER_TIE(7, a, b, c, d, e, f, g)
  TRAINER_TIE(8, a, b, c, d, e, f, g, h)
  TRAINER_TIE(9, a, b, c, d, e, f, g, h, i)
  TRAINER_TIE(10, a, b, c, d, e, f, g, h, i, j)
  TRAINER_TIE(11, a, b, c, d, e, f, g, h, i, j, k)
  TRAINER_TIE(12, a, b, c, d, e, f, g, h, i, j, k, l)
  TRAINER_TIE(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  TRAINER_TIE(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  TRAINER_TIE(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  TRAINER_TIE(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef TRAINER_TIE
  // clang-format on
}

}  // namespace members

/// Calls `visit(title, option)` for each Option in `options`, in the order of declaration. A member is an
/// Option or another such struct, and anything else does not compile. `title` is the `title` of the struct
/// that holds it.
template <typename Struct, typename Visitor>
void for_each_option(Struct& options, const Visitor& visit) {
  const auto visit_member = [&]<typename Owner, typename Member>(Owner& /*owner*/, Member& member) {
    if constexpr (std::is_base_of_v<AnyOption, Member>) {
      visit(Owner::title, member);
    } else {
      for_each_option(member, visit);
    }
  };
  std::apply([&](auto&... all) { (visit_member(options, all), ...); }, members::tie(options));
}

}  // namespace trainer
