/* Threads that use solco while a request to cancel them is pending. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "solco.h"

static void (*work)(void);
static bool has_worked;

static void *work_until_cancelled(void *unused) {
  CHECK(pthread_cancel(pthread_self()) == 0);
  work();
  has_worked = true;
  pthread_testcancel();
  return unused;
}

static void *result_of(void *(*run)(void *)) {
  pthread_t thread;
  void *result = NULL;
  CHECK(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_join(thread, &result) == 0);
  return result;
}

/* The request must take effect after `function`, and not in it. */
static void cancelled_after(void (*function)(void)) {
  work = function;
  has_worked = false;
  CHECK(result_of(work_until_cancelled) == PTHREAD_CANCELED && has_worked);
}

static void fill_the_ring(void) {
  for (int i = 0; i < 50000; ++i) SOLCO_INSTANT("t", "event");
}

static void full_ring(void) {
  CHECK(setenv("SOLCO_RING_SIZE", "4096", 1) == 0);
  solco_session *session = solco_start("trace", NULL, NULL);
  cancelled_after(fill_the_ring);
  CHECK(solco_finish(session, NULL, NULL));
}

static void make_a_flow(void) { CHECK(solco_flow_new() != 0); }

static void use_sessions(void) {
  CHECK(solco_start("missing/trace", NULL, NULL) == NULL);
  solco_session *session = solco_start("file", NULL, NULL);
  CHECK(session != NULL && solco_flush(session, NULL) && solco_finish(session, NULL, NULL));
  session = solco_start_flight_recorder("buffer", 16 << 20, NULL, NULL);
  CHECK(session != NULL && solco_set_categories(session, "t", NULL));
  SOLCO_INSTANT("t", "event");
  CHECK(solco_snapshot(session, "trace", NULL) && solco_finish(session, NULL, NULL));
}

static void sessions(void) {
  cancelled_after(make_a_flow);
  cancelled_after(use_sessions);
}

/* The child inherits the request, starts its session at its first event, and finishes it as it exits. */
static void fork_and_exit(void) {
  if (fork() == 0) {
    SOLCO_INSTANT("t", "in the child");
    exit(7);
  }
}

static void followed_child(void) {
  CHECK(setenv("SOLCO_FOLLOW_FORKS", "1", 1) == 0);
  solco_session *session = solco_start("trace", NULL, NULL);
  cancelled_after(fork_and_exit);
  int status = 0;
  CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 7);
  CHECK(solco_finish(session, NULL, NULL));
}

static void leave_a_scope_open(void) { (void)SOLCO_BEGIN("t", "cancelled"); }

static void *exit_in_a_scope(void *unused) {
  (void)SOLCO_BEGIN("t", "exited");
  pthread_exit(unused);
}

static void *use_the_same_ring(void *unused) {
  SOLCO_END(SOLCO_BEGIN("t", "next"));
  return unused;
}

static void open_scopes(void) {
  solco_session *session = solco_start("trace", NULL, NULL);
  cancelled_after(leave_a_scope_open);
  result_of(exit_in_a_scope);
  result_of(use_the_same_ring);
  CHECK(solco_finish(session, NULL, NULL));
}

int main(int argc, char **argv) {
  SCENARIO(full_ring)
  SCENARIO(sessions)
  SCENARIO(followed_child)
  SCENARIO(open_scopes)
  return 1;
}
