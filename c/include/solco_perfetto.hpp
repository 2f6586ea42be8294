// The common macros of Perfetto's C++ SDK, over solco. Include it in place of <perfetto.h>, and replace the
// SDK's set-up with a solco::Session. docs/c.md lists what is left out, none of which compiles.
#ifndef SOLCO_PERFETTO_HPP
#define SOLCO_PERFETTO_HPP

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "solco/perfetto_tracks.hpp"

#define TRACE_EVENT(category, ...)                                        \
  const ::perfetto::detail::Slice SOLCO_JOIN_(solco_slice_, __COUNTER__)( \
      SOLCO_PERFETTO_(slice, ::perfetto::detail::Begun(), category, __VA_ARGS__, SOLCO_LAST_))
#define TRACE_EVENT_BEGIN(...) SOLCO_PERFETTO_BEGIN_(__VA_ARGS__, SOLCO_LAST_)
#define TRACE_EVENT_END(...) SOLCO_PERFETTO_END_(__VA_ARGS__, SOLCO_LAST_)
#define TRACE_EVENT_INSTANT(category, ...) \
  SOLCO_PERFETTO_(instant, void(), category, __VA_ARGS__, SOLCO_LAST_)
#define TRACE_COUNTER(category, track, ...) \
  SOLCO_PERFETTO_(counter, void(), category, nullptr, track, __VA_ARGS__)
#define TRACE_EVENT_CATEGORY_ENABLED(category) (SOLCO_PERFETTO_CHECK_(category), SOLCO_ENABLED(category))
// solco leaves a category with this prefix off until a filter asks for it.
#define TRACE_DISABLED_BY_DEFAULT(category) "debug." category

// solco needs no list of categories.
#define PERFETTO_DEFINE_CATEGORIES(...) static_assert(::solco::detail::yes(__VA_ARGS__))
#define PERFETTO_DEFINE_CATEGORIES_IN_NAMESPACE(space, ...) \
  namespace space {                                         \
  using TrackEvent = ::perfetto::TrackEvent;                \
  }                                                         \
  PERFETTO_DEFINE_CATEGORIES(__VA_ARGS__)
#define PERFETTO_USE_CATEGORIES_FROM_NAMESPACE(space) static_assert(true)
#define PERFETTO_USE_CATEGORIES_FROM_NAMESPACE_SCOPED(space) static_assert(true)
#define PERFETTO_TRACK_EVENT_STATIC_STORAGE() static_assert(true)
#define PERFETTO_TRACK_EVENT_STATIC_STORAGE_IN_NAMESPACE(space) static_assert(true)

#define SOLCO_PERFETTO_CHECK_(category) \
  ::perfetto::detail::refuse_group<::perfetto::detail::is_group(category)>()
#define SOLCO_PERFETTO_(record, off, category, ...) \
  (SOLCO_PERFETTO_CHECK_(category), SOLCO_EVENT_(::perfetto::detail::record, off, category, __VA_ARGS__))
// A slice must end at its own end even if its category has been turned off since. So a begin that is off
// leaves a placeholder above it, and an end that is off still ends one or the other.
#define SOLCO_PERFETTO_BEGIN_(category, name, ...) \
  SOLCO_PERFETTO_(begin, SOLCO_PERFETTO_OFF_(skip, category, __VA_ARGS__), category, name, __VA_ARGS__)
#define SOLCO_PERFETTO_END_(category, ...)                                                 \
  (TRACE_EVENT_CATEGORY_ENABLED(category) ? ::perfetto::detail::end(category, __VA_ARGS__) \
                                          : SOLCO_PERFETTO_OFF_(end, category, __VA_ARGS__))
// The arguments are evaluated only if they have a track, and the category has slices open on tracks. The
// first `?:` finds their types without evaluating them.
#ifdef SOLCO_DISABLE
#define SOLCO_PERFETTO_OFF_(record, category, ...) void()
#else
#define SOLCO_PERFETTO_OFF_(record, category, ...)                                          \
  (::perfetto::detail::is_true(true ? nullptr : ::perfetto::detail::has_track(__VA_ARGS__)) \
       ? (::perfetto::detail::OpenSpans::get().has(category)                                \
              ? ::perfetto::detail::record(category, __VA_ARGS__)                           \
              : void())                                                                     \
       : ::perfetto::detail::record(category, SOLCO_LAST_))
#endif

namespace perfetto {
inline namespace SOLCO_VARIANT_ {

struct Category {
  constexpr explicit Category(const char * /*name*/) {}
  constexpr Category SetDescription(const char * /*description*/) const { return *this; }
  template <class... Tags>
  constexpr Category SetTags(Tags... /*tags*/) const {
    return *this;
  }
  SOLCO_LEFT_OUT_("an event has one category") static Category Group(const char *names);
};

struct TrackEvent {
  static bool Register() { return true; }
  // The session drains every thread by itself.
  static void Flush() {}
  static std::uint64_t GetTraceTimeNs() { return solco_now(); }
};

struct Tracing {
  template <class... Args>
  SOLCO_LEFT_OUT_("start a solco::Session instead")
  static void Initialize(const Args &...);
  template <class... Args>
  SOLCO_LEFT_OUT_("start a solco::Session instead")
  static void NewTrace(const Args &...);
};

struct ThreadTrack {
  SOLCO_LEFT_OUT_("leave the track out for this thread") static Track Current();
  SOLCO_LEFT_OUT_("use a NamedTrack") static Track ForThread(std::uint64_t thread);
};

class SOLCO_LEFT_OUT_("start a solco::Session instead") TracingInitArgs;
class SOLCO_LEFT_OUT_("start a solco::Session instead") TraceConfig;
class SOLCO_LEFT_OUT_("give the arguments as key and value, not in a lambda") EventContext;
class SOLCO_LEFT_OUT_("a value must be a number, a bool, an enum, a text or a pointer") TracedValue;
class SOLCO_LEFT_OUT_("a category must be a constant") DynamicCategory;
class SOLCO_LEFT_OUT_("give a timestamp as nanoseconds on the boot clock") TraceTimestamp;

namespace detail {

using solco::detail::call;
using solco::detail::Nothing;

constexpr bool is_group(std::string_view category) { return category.find(',') != std::string_view::npos; }

template <bool is_a_group>
constexpr void refuse_group() {
  static_assert(!is_a_group, "solco: an event has one category, not a group");
}

template <class T>
constexpr bool is_track = std::is_base_of_v<Track, T>;
template <class T>
constexpr bool is_time = std::is_integral_v<T> && !std::is_same_v<T, bool>;

// After its name, an event may have a track and then a timestamp. This makes an option of the timestamp.
template <class Record, class First, class... Rest>
auto with_time(const Record &record, const First &first, const Rest &...rest) {
  if constexpr (is_time<First>) {
    return record(solco_at(static_cast<std::uint64_t>(first)), rest...);
  } else {
    return record(first, rest...);
  }
}

template <class Name, class... Rest>
solco_span *span_on(const Track &track, solco_site *site, const Name &name, const Rest &...rest) {
  const auto record = [&](const auto &...args) {
    return solco::detail::span(site, name, track.solco_track_(), args...);
  };
  return detail::with_time(record, rest...);
}

template <class First>
constexpr void refuse_time() {
  static_assert(!is_time<First>, "solco: a slice with a timestamp needs a track before it");
}

// The spans that TRACE_EVENT_BEGIN opened on tracks: a stack for each category and track.
class __attribute__((visibility("default"))) OpenSpans {
 public:
  // It is never destroyed, since threads may trace while the process exits.
  static OpenSpans &get() {
    static auto *const spans = new OpenSpans;
    return *spans;
  }

  void push(const char *category, const Track &track, solco_span *span) {
    const std::lock_guard<std::mutex> lock(mutex_);
    stacks_[{category, track.uuid}].push_back(span);
    is_empty_.store(false, std::memory_order_relaxed);
  }

  solco_span *pop(const char *category, const Track &track) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = stacks_.find({category, track.uuid});
    if (found == stacks_.end()) return nullptr;
    solco_span *const span = found->second.back();
    found->second.pop_back();
    if (found->second.empty()) stacks_.erase(found);
    is_empty_.store(stacks_.empty(), std::memory_order_relaxed);
    return span;
  }

  bool has(const char *category) {
    // The program orders an end after its begin, so a relaxed load sees that begin.
    if (is_empty_.load(std::memory_order_relaxed)) return false;
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = stacks_.lower_bound({category, 0});
    return found != stacks_.end() && found->first.first == category;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<std::string, std::uint64_t>, std::vector<solco_span *>> stacks_;
  std::atomic<bool> is_empty_{true};
};

struct Begun {
  solco_scope scope = 0;
  solco_span *span = nullptr;
};

class Slice {
 public:
  explicit Slice(Begun begun) : scope_(begun.scope), span_(begun.span) {}

 private:
  solco::Scope scope_;
  solco::Span span_;
};

template <class Name, class First, class... Rest>
Begun slice(solco_site *site, const Name &name, const First &first, const Rest &...rest) {
  refuse_time<First>();
  if constexpr (is_track<First>) {
    return {0, detail::span_on(first, site, name, rest...)};
  } else {
    return {call(solco_begin, site, name, first, rest...), nullptr};
  }
}

template <class Name, class First, class... Rest>
void begin(solco_site *site, const Name &name, const First &first, const Rest &...rest) {
  refuse_time<First>();
  if constexpr (is_track<First>) {
    OpenSpans::get().push(site->category_, first, detail::span_on(first, site, name, rest...));
  } else {
    call(solco_push_, site, name, first, rest...);
  }
}

template <class First, class... Rest>
void skip(const char *category, [[maybe_unused]] const First &first, const Rest &.../*rest*/) {
  if constexpr (is_track<First>) {
    OpenSpans::get().push(category, first, nullptr);
  } else {
    solco_site off{0, category, nullptr, nullptr, 0, 0, {}};
    solco_push_(&off, nullptr, 0);
  }
}

template <class First, class... Rest>
void end(const char *category, const First &first, const Rest &...rest) {
  refuse_time<First>();
  if constexpr (is_track<First>) {
    solco::Span span(OpenSpans::get().pop(category, first));
    detail::with_time([&](const auto &...args) { span.end(args...); }, rest...);
  } else {
    call(solco_pop_, category, first, rest...);
  }
}

template <class First, class... Rest>
std::bool_constant<is_track<First>> *has_track(const First & /*first*/, const Rest &.../*rest*/) {
  return nullptr;
}

template <bool value>
constexpr bool is_true(std::bool_constant<value> * /*constant*/) {
  return value;
}

template <class Name, class First, class... Rest>
void instant(solco_site *site, const Name &name, const First &first, const Rest &...rest) {
  if constexpr (is_track<First>) {
    const solco::Track track = first.solco_track_();
    detail::with_time([&](const auto &...args) { call(solco_instant, site, name, track, args...); }, rest...);
  } else {
    detail::with_time([&](const auto &...args) { call(solco_instant, site, name, args...); }, first, rest...);
  }
}

template <class Unnamed, class Name, class Value>
void counter(solco_site *site, const Unnamed & /*unnamed*/, const Name &track, const Value &value) {
  CounterTrack(track).solco_record_(site, value, Nothing());
}

template <class Unnamed, class Name, class Time, class Value>
void counter(solco_site *site, const Unnamed & /*unnamed*/, const Name &track, const Time &time,
             const Value &value) {
  static_assert(is_time<Time>, "solco: a timestamp is a whole number of nanoseconds");
  CounterTrack(track).solco_record_(site, value, solco_at(static_cast<std::uint64_t>(time)));
}

}  // namespace detail
}  // namespace SOLCO_VARIANT_
}  // namespace perfetto

#endif
