// Turns the arguments of the C++ macros into those of solco.h. Include solco.hpp instead.
#ifndef SOLCO_ARGUMENTS_HPP
#define SOLCO_ARGUMENTS_HPP

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "../solco.h"

// Files with and without SOLCO_DISABLE may be linked together, so their inline functions need other names.
#ifdef SOLCO_DISABLE
#define SOLCO_VARIANT_ solco_disabled
#else
#define SOLCO_VARIANT_ solco_enabled
#endif

namespace solco {
inline namespace SOLCO_VARIANT_ {
namespace detail {

// Stands for no argument. It ends each list, since a C++17 macro needs something for its `...`.
struct Nothing {};

template <class>
constexpr bool never = false;
template <class T>
constexpr bool is_c_string = std::is_convertible_v<const T &, const char *>;
template <class T>
constexpr bool is_text = is_c_string<T> || std::is_convertible_v<const T &, std::string_view>;

template <class T>
solco_arg argument(const char *key, const T &value) {
  if constexpr (std::is_same_v<T, bool>) {
    return solco_bool(key, value);
  } else if constexpr (std::is_enum_v<T>) {
    return detail::argument(key, static_cast<std::underlying_type_t<T>>(value));
  } else if constexpr (std::is_integral_v<T>) {
    static_assert(sizeof(T) <= 8, "solco: an integer may have at most 64 bits");
    if constexpr (std::is_signed_v<T>) {
      return solco_int(key, value);
    } else {
      return solco_uint(key, value);
    }
  } else if constexpr (std::is_floating_point_v<T>) {
    return solco_double(key, static_cast<double>(value));
  } else if constexpr (is_c_string<T>) {
    return solco_text(key, value);
  } else if constexpr (is_text<T>) {
    const std::string_view text = value;
    return solco_text_n(key, text.empty() ? "" : text.data(), text.size());
  } else if constexpr (std::is_pointer_v<T>) {
    return solco_uint(key, reinterpret_cast<std::uintptr_t>(value));
  } else {
    static_assert(never<T>, "solco: a value must be a number, a bool, an enum, a text or a pointer");
    return {};
  }
}

template <class Key, class Value, class... Rest>
solco_arg *put_pair(solco_arg *next, const Key &key, const Value &value, const Rest &...rest);

// Writes the arguments from `next` on, and returns their end.
inline solco_arg *put(solco_arg *next) { return next; }

template <class First, class... Rest>
solco_arg *put(solco_arg *next, [[maybe_unused]] const First &first, const Rest &...rest) {
  if constexpr (std::is_same_v<First, Nothing>) {
    return detail::put(next, rest...);
  } else if constexpr (std::is_convertible_v<const First &, solco_arg>) {
    *next = first;
    return detail::put(next + 1, rest...);
  } else if constexpr (is_c_string<First> && !(std::is_same_v<Rest, Nothing> && ...)) {
    return detail::put_pair(next, first, rest...);
  } else {
    static_assert(never<First>, "solco: expected an option, or a C string as a key and then its value");
    return next;
  }
}

template <class Key, class Value, class... Rest>
solco_arg *put_pair(solco_arg *next, const Key &key, const Value &value, const Rest &...rest) {
  *next = detail::argument(key, value);
  return detail::put(next + 1, rest...);
}

// Calls a function of solco.h. The list points into `args`, which live until the caller's statement ends.
template <class Function, class Subject, class... Args>
__attribute__((always_inline)) inline auto call(Function function, Subject subject, const Args &...args) {
  if constexpr ((std::is_same_v<Args, Nothing> && ...)) {
    return function(subject, nullptr, std::size_t{0});
  } else {
    solco_arg list[sizeof...(Args)];
    const solco_arg *const end = detail::put(list, args...);
    return function(subject, list, static_cast<std::size_t>(end - list));
  }
}

// A literal or `__func__` is kept in the callsite. Any other name goes with each event. It takes the spelling
// to tell, because compilers also call some local variables constant.
constexpr bool is_static(std::string_view spelling) {
  return spelling[0] == '"' || spelling == "__func__" || spelling == "__FUNCTION__" ||
         spelling == "__PRETTY_FUNCTION__";
}
constexpr const char *constant_name(const char *name) { return name; }
template <class T, std::enable_if_t<!is_c_string<T>, int> = 0>
const char *constant_name(const T & /*name*/) {
  return nullptr;
}

template <bool is_constant, class T>
auto run_time_name([[maybe_unused]] const T &name) {
  if constexpr (is_constant) {
    return Nothing{};
  } else if constexpr (is_c_string<T>) {
    return solco_name(name);
  } else {
    static_assert(is_text<T>, "solco: a name must be a C string, a std::string or a std::string_view");
    const std::string_view text = name;
    return solco_name_n(text.empty() ? "" : text.data(), text.size());
  }
}

// The callsite is hidden, so that one in an inline function is neither reached through the global offset
// table nor shared with a module that may be unloaded.
template <class Describe>
__attribute__((always_inline, visibility("hidden"))) inline solco_site *site_of(Describe describe) {
  constexpr solco_site description = describe();
  static solco_site site = description;
  return &site;
}

}  // namespace detail
}  // namespace SOLCO_VARIANT_
}  // namespace solco

#define SOLCO_JOIN_(left, right) SOLCO_PASTE_(left, right)
#define SOLCO_PASTE_(left, right) left##right
#define SOLCO_LAST_ ::solco::detail::Nothing()

// SOLCO_EVENT_ is `record(site, name, arguments...)` if the category is on, and otherwise `off`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SOLCO_EVENT_(...) SOLCO_EVENT_OF_CLASS_(0, __VA_ARGS__)
#ifdef SOLCO_DISABLE
#define SOLCO_EVENT_OF_CLASS_(kind, record, off, category, name, ...) \
  (false ? (static_cast<void>(category), record(nullptr, SOLCO_NAME_OF_(false, name), __VA_ARGS__)) : (off))
#else
#define SOLCO_EVENT_OF_CLASS_(kind, record, off, category, name, ...)                                     \
  __extension__({                                                                                         \
    constexpr const char *solco_constant_category_ = (category);                                          \
    constexpr bool solco_is_named_ =                                                                      \
        ::solco::detail::is_static(#name) && __builtin_constant_p(::solco::detail::constant_name(name));  \
    constexpr const char *solco_name_ = solco_is_named_ ? ::solco::detail::constant_name(name) : nullptr; \
    ::solco_site *const solco_site_ = ::solco::detail::site_of([] {                                       \
      return ::solco_site{1, solco_constant_category_, solco_name_, __FILE__, __LINE__, kind, {}};        \
    });                                                                                                   \
    SOLCO_IS_ON(solco_site_) ? record(solco_site_, SOLCO_NAME_OF_(solco_is_named_, name), __VA_ARGS__)    \
                             : (off);                                                                     \
  })
#endif
// NOLINTEND(bugprone-macro-parentheses)
#define SOLCO_NAME_OF_(is_constant, name) ::solco::detail::run_time_name<(is_constant)>(name)

#endif
