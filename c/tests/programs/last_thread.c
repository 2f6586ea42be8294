/* Programs whose `main` ends in `pthread_exit`, and that never finish their sessions. */
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "solco.h"

static pthread_t main_thread;

/* Only `exit` flushes what it prints. */
static void at_exit(void) {
  sigset_t blocked;
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGTERM));
  SOLCO_INSTANT("t", "at exit");
  printf("exited;");
}

/* Each thread starts the next and ends, so the host's last thread keeps changing. */
static void *relay(void *unused) {
  static int legs;
  pthread_t next;
  if (++legs == 2000) {
    SOLCO_INSTANT("t", "last leg");
  } else {
    CHECK(pthread_create(&next, NULL, relay, NULL) == 0 && pthread_detach(next) == 0);
  }
  return unused;
}

static void *outlive_main(void *unused) {
  CHECK(pthread_join(main_thread, NULL) == 0);
  SOLCO_INSTANT("t", "after main");
  return relay(unused);
}

static void leave_main(void) {
  pthread_t thread;
  main_thread = pthread_self();
  CHECK(atexit(at_exit) == 0);
  CHECK(pthread_create(&thread, NULL, outlive_main, NULL) == 0 && pthread_detach(thread) == 0);
  pthread_exit(NULL);
}

static void *start(void *file) {
  CHECK(solco_start(file, NULL, NULL) != NULL);
  return NULL;
}

static void start_on_another_thread(char *file) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, start, file) == 0 && pthread_join(thread, NULL) == 0);
}

static void started_by_main(void) {
  start("trace");
  leave_main();
}

static void started_elsewhere(void) {
  start_on_another_thread("trace");
  leave_main();
}

static void in_a_child(void) {
  start_on_another_thread("parent");
  const pid_t child = fork();
  if (child == 0) started_by_main();
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void with_two_copies(void) {
  void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW | RTLD_LOCAL);
  CHECK(plugin != NULL);
  void (*record)(void) = NULL;
  *(void **)&record = dlsym(plugin, "record");
  record();
  started_by_main();
}

int main(int argc, char **argv) {
  SCENARIO(started_by_main)
  SCENARIO(started_elsewhere)
  SCENARIO(in_a_child)
  SCENARIO(with_two_copies)
  return 1;
}
