// Threads that are unwound by `pthread_cancel` and `pthread_exit`. A cancellation point in one of solco's
// destructors would terminate the program.
#include <pthread.h>

#include "check.h"
#include "solco.hpp"

namespace {

void *result_of(void *(*run)(void *)) {
  pthread_t thread;
  void *result = nullptr;
  CHECK(pthread_create(&thread, nullptr, run, nullptr) == 0 && pthread_join(thread, &result) == 0);
  return result;
}

void *cancelled_in_scopes(void *) {
  CHECK(pthread_cancel(pthread_self()) == 0);
  SOLCO_SCOPE("t", "cancelled");
  const auto span = SOLCO_SPAN("t", "span");
  pthread_testcancel();
  return nullptr;
}

void *exit_in_a_scope(void *) {
  SOLCO_SCOPE("t", "exited");
  pthread_exit(nullptr);
}

void open_scopes() {
  const solco::Session session("trace");
  CHECK(result_of(cancelled_in_scopes) == PTHREAD_CANCELED);
  result_of(exit_in_a_scope);
}

void *fail_to_write(void *) {
  CHECK(pthread_cancel(pthread_self()) == 0);
  {
    const solco::Session session("/dev/full");
    SOLCO_INSTANT("t", "event");
  }
  pthread_testcancel();
  return nullptr;
}

void failed_session() { CHECK(result_of(fail_to_write) == PTHREAD_CANCELED); }

}  // namespace

int main(int argc, char **argv) {
  SCENARIO(open_scopes)
  SCENARIO(failed_session)
  return 1;
}
