// Usage: PROGRAM FILE. Prints the floor in nanoseconds, and then what a scope costs as multiples of it: in
// the thread's CPU time, in the process's, and while nothing records.
#include <time.h>
#include <x86intrin.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "tracer.hpp"

static double nanos(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

static void read_clock_twice(std::uint64_t count) {
  for (std::uint64_t index = 0; index < count; ++index) {
    const std::uint64_t ticks = __rdtsc() - __rdtsc();
    asm volatile("" : : "r"(ticks));
  }
}

// The median nanoseconds of a call, over batches so short that most are not preempted.
static double median_of(void (*work)(std::uint64_t), std::uint64_t batch) {
  std::vector<double> costs(201);
  for (double &cost : costs) {
    const double before = nanos(CLOCK_MONOTONIC);
    work(batch);
    cost = (nanos(CLOCK_MONOTONIC) - before) / static_cast<double>(batch);
  }
  std::sort(costs.begin(), costs.end());
  return costs[costs.size() / 2];
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  constexpr std::uint64_t calls = 2'000'000;
  empty_scopes(0);
  const double floor = median_of(read_clock_twice, 2'000);

  start(argv[1]);
  const double thread_before = nanos(CLOCK_THREAD_CPUTIME_ID);
  const double process_before = nanos(CLOCK_PROCESS_CPUTIME_ID);
  empty_scopes(calls);
  const double thread = (nanos(CLOCK_THREAD_CPUTIME_ID) - thread_before) / calls;
  finish();
  const double process = (nanos(CLOCK_PROCESS_CPUTIME_ID) - process_before) / calls;

  const double off = median_of(empty_scopes, 10'000);
  std::printf("%f %f %f %f\n", floor, thread / floor, process / floor, off / floor);
}
