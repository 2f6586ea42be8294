// Tasks for C++20 coroutines. Include solco.hpp instead.
//
// A task is suspended before the real awaiter sees the coroutine, because from then on another thread may
// resume or destroy it. So that awaiter's own synchronisation orders every access to the Task.
#ifndef SOLCO_COROUTINES_HPP
#define SOLCO_COROUTINES_HPP

#include <coroutine>
#include <exception>
#include <utility>

#include "arguments.hpp"

// A Task, to keep in a coroutine's body. Every later await must go through its `wait`.
#define SOLCO_TASK(...) ::solco::Task(SOLCO_EVENT_(::solco::detail::task, nullptr, __VA_ARGS__, SOLCO_LAST_))
// A task from here to the end of the block, in a coroutine whose promise derives from TracedPromise.
#define SOLCO_COROUTINE(...) SOLCO_COROUTINE_(SOLCO_JOIN_(solco_task_, __COUNTER__), __VA_ARGS__)
#define SOLCO_COROUTINE_(task, ...)             \
  ::solco::Task task = SOLCO_TASK(__VA_ARGS__); \
  co_await ::solco::detail::Adopt(task)

namespace solco {
inline namespace SOLCO_VARIANT_ {

class Task;

namespace detail {

template <class... Args>
solco_task *task(solco_site *site, const Args &...args) {
  return detail::call(solco_task_begin, site, args...);
}

// What `co_await` itself would make of an awaitable.
template <class Awaitable>
decltype(auto) awaiter_of(Awaitable &&awaitable) {
  if constexpr (requires { std::declval<Awaitable>().operator co_await(); }) {
    return std::forward<Awaitable>(awaitable).operator co_await();
  } else if constexpr (requires { operator co_await(std::declval<Awaitable>()); }) {
    return operator co_await(std::forward<Awaitable>(awaitable));
  } else {
    static_assert(
        requires { awaitable.await_ready(); }, "solco: this is no awaiter, and has no operator co_await");
    return std::forward<Awaitable>(awaitable);
  }
}

template <class Awaitable>
class Wait;

struct Adopt {
  explicit Adopt(Task &adopted) : task(&adopted) {}
  Task *task;
};

}  // namespace detail

// A bar for a coroutine, and a poll on a thread for each time that it runs. The outcome is failed if an
// exception ends it, and cancelled if the coroutine is destroyed while it waits.
class [[nodiscard]] Task {
 public:
  explicit Task(solco_task *task) noexcept : task_(task) {
    if (task_ != nullptr) exceptions_ = std::uncaught_exceptions();
  }
  Task(const Task &) = delete;
  Task &operator=(const Task &) = delete;
  ~Task() {
    if (innermost_ != nullptr) *innermost_ = outer_;
    if (task_ != nullptr) solco_task_end(task_, outcome());
  }

  // Use it as `co_await task.wait(awaitable)`. The result refers to the awaitable, so do not keep it.
  template <class Awaitable>
  detail::Wait<Awaitable> wait(Awaitable &&awaitable, const char *file = __builtin_FILE(),
                               std::uint32_t line = __builtin_LINE()) {
    return {this, std::forward<Awaitable>(awaitable), file, line};
  }

 private:
  template <class>
  friend class detail::Wait;
  friend class TracedPromise;

  int outcome() const noexcept {
    if (is_suspended_) return SOLCO_CANCELLED;
    return std::uncaught_exceptions() > exceptions_ ? SOLCO_FAILED : SOLCO_COMPLETED;
  }

  void suspend(const char *file, std::uint32_t line) noexcept {
    if (task_ != nullptr && !is_suspended_) {
      is_suspended_ = true;
      solco_task_suspend(task_, std::exchange(file, nullptr), line);
    }
    if (outer_ != nullptr) outer_->suspend(file, line);
  }

  void resume() noexcept {
    if (outer_ != nullptr) outer_->resume();
    if (!is_suspended_) return;
    is_suspended_ = false;
    // The count belongs to the thread, which may be another one now.
    exceptions_ = std::uncaught_exceptions();
    solco_task_resume(task_);
  }

  solco_task *task_;
  int exceptions_ = 0;
  bool is_suspended_ = false;
  // The tasks of one TracedPromise form a stack.
  Task **innermost_ = nullptr;
  Task *outer_ = nullptr;
};

namespace detail {

template <class Awaitable>
class [[nodiscard]] Wait {
 public:
  Wait(Task *task, Awaitable &&awaitable, const char *file, std::uint32_t line)
      : inner_(detail::awaiter_of(std::forward<Awaitable>(awaitable))),
        task_(task),
        file_(file),
        line_(line) {}

  bool await_ready() { return static_cast<bool>(inner_.await_ready()); }

  // If clang before 17 inlines this, it may keep locals in a frame that another thread has destroyed.
  template <class Promise>
#if defined(__clang__) && !defined(SOLCO_DISABLE)
  __attribute__((noinline))
#endif
  auto
  await_suspend(std::coroutine_handle<Promise> coroutine) {
    if (task_ != nullptr) task_->suspend(file_, line_);
#ifdef __cpp_exceptions
    try {
      return inner_.await_suspend(coroutine);
    } catch (...) {
      // The coroutine goes on with the exception, and await_resume is not called.
      if (task_ != nullptr) task_->resume();
      throw;
    }
#else
    return inner_.await_suspend(coroutine);
#endif
  }

  decltype(auto) await_resume() {
    if (task_ != nullptr) task_->resume();
    return inner_.await_resume();
  }

 private:
  using Awaiter = decltype(detail::awaiter_of(std::declval<Awaitable>()));
  using Bare = std::remove_reference_t<Awaiter>;

  // An awaiter without state is copied, so that `yield_value` may wrap a temporary std::suspend_always.
  std::conditional_t<std::is_empty_v<Bare> && std::is_trivially_copy_constructible_v<Bare>, Bare, Awaiter>
      inner_;
  Task *task_;
  const char *file_;
  std::uint32_t line_;
};

}  // namespace detail

// A base for a promise type. It wraps every await that follows SOLCO_COROUTINE. The language does not send
// `co_yield` here, so `yield_value` must return what await_transform makes of its awaiter.
class TracedPromise {
 public:
  template <class Awaitable>
  detail::Wait<Awaitable> await_transform(Awaitable &&awaitable, const char *file = __builtin_FILE(),
                                          std::uint32_t line = __builtin_LINE()) {
    return {innermost_, std::forward<Awaitable>(awaitable), file, line};
  }

  std::suspend_never await_transform(detail::Adopt adopt) noexcept {
    adopt.task->innermost_ = &innermost_;
    adopt.task->outer_ = std::exchange(innermost_, adopt.task);
    return {};
  }

 private:
  Task *innermost_ = nullptr;
};

}  // namespace SOLCO_VARIANT_
}  // namespace solco

#endif
