// solco for C++17: sessions, scopes, instants, counters, spans, tracks and GPU stages. C++20 adds coroutines.
//
// An event has a category, which is a constant C string, and a name, which is any text. After them come
// `"key", value` pairs and options, in any order:
//
//     SOLCO_SCOPE("codec", "decode", "bytes", block.size(), solco_flow(id));
//
// The options are a Track, solco_flow(), solco_flow_end(), solco_at() and solco_unit(). Nothing after the
// category is evaluated unless the category is on. With SOLCO_DISABLE defined, everything compiles to nothing
// and needs no library. Nothing here throws.
#ifndef SOLCO_HPP
#define SOLCO_HPP

#include <cstdio>
#include <utility>

#include "solco/arguments.hpp"

// A scope from here to the end of the block.
#define SOLCO_SCOPE(...) \
  const ::solco::Scope SOLCO_JOIN_(solco_scope_, __COUNTER__) = SOLCO_BEGIN(__VA_ARGS__)
// The same as a Scope, and a Span.
#define SOLCO_BEGIN(...) \
  ::solco::Scope(SOLCO_EVENT_(::solco::detail::scope, solco_scope{0}, __VA_ARGS__, SOLCO_LAST_))
#define SOLCO_SPAN(...) ::solco::Span(SOLCO_EVENT_(::solco::detail::span, nullptr, __VA_ARGS__, SOLCO_LAST_))
#define SOLCO_INSTANT(...) SOLCO_EVENT_(::solco::detail::instant, void(), __VA_ARGS__, SOLCO_LAST_)
// Its value comes after the name, without a key.
#define SOLCO_COUNTER(...) SOLCO_EVENT_(::solco::detail::counter, void(), __VA_ARGS__, SOLCO_LAST_)
// Ends one frame and starts the next.
#define SOLCO_FRAME(...) SOLCO_EVENT_(::solco::detail::frame, void(), __VA_ARGS__, SOLCO_LAST_)
// A GpuStage, for work that is about to be issued to the queue with this name.
#define SOLCO_GPU_STAGE(gpu, queue, ...) \
  ::solco::GpuStage(                     \
      SOLCO_EVENT_OF_CLASS_(1, (::solco::detail::Issue{gpu, queue}), nullptr, __VA_ARGS__, SOLCO_LAST_))
// Whether a session wants the category.
#define SOLCO_ENABLED(category) SOLCO_EVENT_(::solco::detail::yes, false, category, "", SOLCO_LAST_)

namespace solco {
inline namespace SOLCO_VARIANT_ {
namespace detail {

// Owns a handle of solco.h. Unlike std::unique_ptr, it spares each file that traces the header <memory>.
template <class T, class Free>
class Owned {
 public:
  explicit Owned(T *handle = nullptr) noexcept : handle_(handle) {}
  Owned(Owned &&other) noexcept : handle_(other.release()) {}
  Owned &operator=(Owned &&other) noexcept {
    const Owned old(std::exchange(handle_, other.release()));
    return *this;
  }
  ~Owned() {
    if (handle_ != nullptr) Free()(handle_);
  }

  T *get() const noexcept { return handle_; }
  T *release() noexcept { return std::exchange(handle_, nullptr); }

 private:
  T *handle_;
};

struct Free {
  void operator()(solco_track *track) const { solco_track_free(track); }
  void operator()(solco_span *span) const { solco_span_end(span, nullptr, 0); }
  void operator()(solco_gpu *gpu) const { solco_gpu_free(gpu); }
  // Without timestamps, the stage counts as lost.
  void operator()(solco_gpu_stage *stage) const { solco_gpu_finish(stage, 0, 0, nullptr); }
  void operator()(solco_session *session) const {
    solco_error error;
    if (!solco_finish(session, nullptr, &error)) solco_warn_(error.message);
  }
};

struct Issue;

}  // namespace detail

// Records until it is finished or destroyed. The SOLCO_* environment variables apply too.
class Session {
 public:
  explicit Session(const char *file = nullptr, const char *categories = nullptr)
      : session_(solco_start(file, categories, &error_)) {}

  // Keeps the latest events in the file `buffer`.
  static Session flight_recorder(const char *buffer, std::size_t bytes, const char *categories = nullptr) {
    return {buffer, bytes, categories};
  }

  // False if it failed to start, or has finished.
  explicit operator bool() const { return session_.get() != nullptr; }
  // Why the start failed, or the last call that returned false.
  const char *error() const { return error_.message; }

  bool set_categories(const char *categories) {
    return *this && solco_set_categories(session_.get(), categories, &error_);
  }
  bool flush() { return *this && solco_flush(session_.get(), &error_); }
  bool snapshot(const char *file) { return *this && solco_snapshot(session_.get(), file, &error_); }
  bool finish(std::uint64_t *events_lost = nullptr) {
    return *this && solco_finish(session_.release(), events_lost, &error_);
  }

 private:
  Session(const char *buffer, std::size_t bytes, const char *categories)
      : session_(solco_start_flight_recorder(buffer, bytes, categories, &error_)) {}

  solco_error error_{};
  detail::Owned<solco_session, detail::Free> session_;
};

// A row of the program's own. As an option, it takes an instant, a counter, a span or a task.
class Track {
 public:
  explicit Track(const char *name) : track_(solco_track_new(name, nullptr)) {}
  Track(const char *name, const Track &parent) : track_(solco_track_new(name, parent.track_.get())) {}

  operator solco_arg() const { return solco_on(track_.get()); }

 private:
  detail::Owned<solco_track, detail::Free> track_;
};

// A slice on the thread that began it. It must not be held over `co_await`.
class [[nodiscard]] Scope {
 public:
  explicit Scope(solco_scope scope) noexcept : scope_(scope) {}
  Scope(const Scope &) = delete;
  Scope &operator=(const Scope &) = delete;
  __attribute__((always_inline)) ~Scope() {
    if (scope_ != 0) solco_end(scope_);
  }

  // Whether it is being recorded.
  explicit operator bool() const { return scope_ != 0; }

  // Adds arguments or flows that were learned after the start.
  template <class... Args>
  void add(const Args &...args) const {
    if (*this) detail::call(solco_scope_add, scope_, args...);
  }

 private:
  solco_scope scope_;
};

// A slice that may be moved, held over `co_await`, and ended on any thread.
class [[nodiscard]] Span {
 public:
  Span() = default;
  explicit Span(solco_span *span) noexcept : span_(span) {}

  // Whether it is being recorded, and has not ended.
  explicit operator bool() const { return span_.get() != nullptr; }

  // Ends it before it is destroyed, with further arguments or options.
  template <class... Args>
  void end(const Args &...args) {
    if (*this) detail::call(solco_span_end, span_.release(), args...);
  }

 private:
  detail::Owned<solco_span, detail::Free> span_;
};

// A GPU whose counter ticks every `period` nanoseconds. `api` is SOLCO_VULKAN, SOLCO_CUDA and so on.
class Gpu {
 public:
  Gpu(const char *name, double period, std::uint32_t counter_bits = 64, int api = SOLCO_OTHER_API)
      : gpu_(solco_gpu_new(name, period, counter_bits, api)) {}

  // Says that the counter read `ticks` between two readings of solco_now().
  bool sync(std::uint64_t ticks, std::uint64_t before, std::uint64_t after,
            solco_error *error = nullptr) const {
    return solco_gpu_sync(gpu_.get(), ticks, before, after, error);
  }

 private:
  friend detail::Issue;
  detail::Owned<solco_gpu, detail::Free> gpu_;
};

// Work that was issued to a GPU. If it is destroyed unfinished, it counts as lost.
class [[nodiscard]] GpuStage {
 public:
  GpuStage() = default;
  explicit GpuStage(solco_gpu_stage *stage) noexcept : stage_(stage) {}

  // Returns false if the timestamps are refused.
  bool finish(std::uint64_t start_ticks, std::uint64_t end_ticks, solco_error *error = nullptr) {
    return stage_.get() == nullptr || solco_gpu_finish(stage_.release(), start_ticks, end_ticks, error);
  }

 private:
  detail::Owned<solco_gpu_stage, detail::Free> stage_;
};

// What the macros call once they have found their category on.
namespace detail {

template <class... Args>
solco_scope scope(solco_site *site, const Args &...args) {
  static_assert(!(std::is_same_v<Args, Track> || ...),
                "solco: a scope lies on its thread, so use SOLCO_SPAN");
  return detail::call(solco_begin, site, args...);
}

template <class... Args>
solco_span *span(solco_site *site, const Args &...args) {
  return detail::call(solco_span_begin, site, args...);
}

template <class... Args>
void instant(solco_site *site, const Args &...args) {
  detail::call(solco_instant, site, args...);
}

template <class Name, class Value, class... Options>
void counter(solco_site *site, const Name &name, const Value &value, const Options &...options) {
  static_assert(std::is_arithmetic_v<Value> || std::is_enum_v<Value>, "solco: a counter's value is a number");
  if constexpr (std::is_same_v<Value, bool>) {
    detail::call(solco_counter, site, name, "", int{value}, options...);
  } else {
    detail::call(solco_counter, site, name, "", value, options...);
  }
}

template <class... Args>
void frame(solco_site *site, const Args &...args) {
  detail::call(solco_frame, site, args...);
}

struct Issue {
  const Gpu &gpu;
  const char *queue;

  template <class... Args>
  solco_gpu_stage *operator()(solco_site *site, const Args &...args) const {
    const auto issue = [this](solco_site *at, const solco_arg *list, std::size_t count) {
      return solco_gpu_issue(gpu.gpu_.get(), queue, at, list, count);
    };
    return detail::call(issue, site, args...);
  }
};

template <class... Args>
constexpr bool yes(const Args &.../*args*/) {
  return true;
}

}  // namespace detail
}  // namespace SOLCO_VARIANT_
}  // namespace solco

#if defined(__cpp_impl_coroutine) && __has_include(<coroutine>)
#include "solco/coroutines.hpp"
#endif

#endif
