// solco.hpp, as C++20.
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "check.h"
#include "solco.hpp"

namespace {

struct PlainPromise {};

// A coroutine that starts at once, and frees itself at its end.
template <class Base>
struct Detached {
  struct promise_type : Base {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
};
using Plain = Detached<PlainPromise>;
using Traced = Detached<solco::TracedPromise>;

// Awaiting it moves a coroutine to one of its threads. Its end waits for all of them.
class Pool {
 public:
  explicit Pool(int threads) {
    for (int index = 0; index < threads; ++index) threads_.emplace_back([this] { work(); });
  }
  ~Pool() {
    {
      const std::lock_guard lock(mutex_);
      is_closing_ = true;
    }
    changed_.notify_all();
    for (std::thread &thread : threads_) thread.join();
  }

  bool await_ready() { return false; }
  void await_suspend(std::coroutine_handle<> coroutine) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(coroutine);
    changed_.notify_one();
  }
  void await_resume() {}

 private:
  void work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return is_closing_ || !queue_.empty(); });
      if (queue_.empty()) return;
      const std::coroutine_handle<> coroutine = queue_.front();
      queue_.pop_front();
      lock.unlock();
      coroutine.resume();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::coroutine_handle<>> queue_;
  bool is_closing_ = false;
  std::vector<std::thread> threads_;
};

// Prints a reading of the clock that the test compares the trace with.
void note(int id) { printf("%d %llu\n", id, static_cast<unsigned long long>(solco_now())); }

void step(int id) {
  note(id);
  SOLCO_SCOPE("app", "step", "id", id);
  const std::uint64_t until = solco_now() + 30000;
  while (solco_now() < until) continue;
  note(id);
}

Traced request(Pool &pool, int id) {
  note(id);
  {
    SOLCO_COROUTINE("app", "request", "id", id);
    step(id);
    solco::Span query = SOLCO_SPAN("app", "query", "id", id);
    step(id);
    co_await pool;
    step(id);
    query.end();
    co_await pool;
    step(id);
  }
  note(id);
}

Plain request_by_hand(Pool &pool, int id) {
  note(id);
  {
    auto task = SOLCO_TASK("app", "request", "id", id);
    step(id);
    solco::Span query = SOLCO_SPAN("app", "query", "id", id);
    step(id);
    co_await task.wait(pool);
    step(id);
    query.end();
    co_await task.wait(pool);
    step(id);
  }
  note(id);
}

void thousand() {
  const solco::Session session("trace");
  Pool pool(4);
  for (int id = 0; id < 1000; id += 2) {
    request(pool, id);
    request_by_hand(pool, id + 1);
  }
}

struct Declines : std::suspend_always {
  bool await_suspend(std::coroutine_handle<> /*coroutine*/) { return false; }
};

struct Transfers : std::suspend_always {
  std::coroutine_handle<> await_suspend(std::coroutine_handle<Traced::promise_type> coroutine) {
    return coroutine;
  }
};

struct Throws : std::suspend_always {
  void await_suspend(std::coroutine_handle<> /*coroutine*/) { throw 1; }
};

struct Parks : std::suspend_always {
  explicit Parks(std::coroutine_handle<> &place) : parked(&place) {}
  void await_suspend(std::coroutine_handle<> coroutine) const { *parked = coroutine; }
  std::coroutine_handle<> *parked;
};

struct Gives : Declines {
  explicit Gives(int &place) : value(&place) {}
  Gives(const Gives &) = delete;
  int &await_resume() const { return *value; }
  int *value;
};

struct HasMember {
  Gives operator co_await() const && { return Gives(*value); }
  int *value;
};

struct HasFree {
  int *value;
};
Gives operator co_await(HasFree awaitable) { return Gives(*awaitable.value); }

Traced await_each_kind() {
  SOLCO_COROUTINE("app", "kinds");
  co_await std::suspend_never();
  co_await Declines();
  co_await Transfers();
  try {
    co_await Throws();
  } catch (int) {
    SOLCO_INSTANT("app", "caught");
  }
  int value = 0;
  int &first = co_await HasMember{&value};
  int &second = co_await HasFree{&value};
  SOLCO_INSTANT("app", "results", "are the same", &first == &value && &second == &value);
}

Traced end_after_parking(const char *name, std::coroutine_handle<> &parked, bool does_throw) {
  SOLCO_COROUTINE("app", name);
  const solco::Span held = SOLCO_SPAN("app", "held");
  co_await Parks(parked);
  if (does_throw) throw 1;
}

Traced nest(std::coroutine_handle<> &parked) {
  co_await Declines();
  SOLCO_COROUTINE("app", "outer");
  {
    SOLCO_COROUTINE("off", "off");
    SOLCO_COROUTINE("app", "inner");
    co_await Parks(parked);
  }
  co_await Declines();
}

struct YieldingPromise : solco::TracedPromise {
  auto yield_value(std::coroutine_handle<> &parked);
};

auto YieldingPromise::yield_value(std::coroutine_handle<> &parked) {
  using Promise = Detached<YieldingPromise>::promise_type;
  parked = std::coroutine_handle<Promise>::from_promise(static_cast<Promise &>(*this));
  return await_transform(std::suspend_always());
}

Detached<YieldingPromise> generate(std::coroutine_handle<> &parked) {
  SOLCO_COROUTINE("app", "generator");
  co_yield parked;
}

void kinds() {
  const solco::Session session("trace", "app");
  await_each_kind();

  std::coroutine_handle<> parked;
  end_after_parking("throws", parked, true);
  parked.resume();
  end_after_parking("destroyed", parked, false);
  std::thread([&] { parked.destroy(); }).join();

  // An exception that is none of the coroutine's business does not make it fail.
  struct Resumes {
    ~Resumes() { coroutine.resume(); }
    std::coroutine_handle<> coroutine;
  };
  end_after_parking("unwinding", parked, false);
  try {
    const Resumes resumes{parked};
    throw 1;
  } catch (int) {
  }

  nest(parked);
  parked.resume();
  generate(parked);
  SOLCO_INSTANT("app", "between items");
  parked.resume();
}

Traced hang(Pool &pool, std::coroutine_handle<> &parked) {
  SOLCO_COROUTINE("app", "hangs");
  co_await pool;
  co_await Parks(parked);  // It hangs here.
}

Plain hang_by_hand(std::coroutine_handle<> &parked) {
  auto task = SOLCO_TASK("app", "hangs by hand");
  co_await task.wait(Parks(parked));  // It hangs here.
}

// Says when the two have hung, and waits for its input to end.
void stuck() {
  const auto session = solco::Session::flight_recorder("buffer", 16 << 20);
  std::coroutine_handle<> parked[2];
  {
    Pool pool(4);
    hang(pool, parked[0]);
    for (int id = 0; id < 1000; ++id) request(pool, id);
    hang_by_hand(parked[1]);
  }
  puts("hung");
  fflush(stdout);
  getchar();
  for (const std::coroutine_handle<> coroutine : parked) coroutine.destroy();
}

}  // namespace

int main(int argc, char **argv) {  // NOLINT(bugprone-exception-escape)
  SCENARIO(thousand)
  SCENARIO(kinds)
  SCENARIO(stuck)
  return 2;
}
