/* solco.h, used wrongly. Each scenario must end normally and leave a valid trace. */
#include <pthread.h>

#include "check.h"
#include "solco.h"

static void on_another_thread(void *(*work)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, work, argument) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
}

static void nulls(void) {
  solco_set_categories(NULL, NULL, NULL);
  solco_flush(NULL, NULL);
  solco_snapshot(NULL, NULL, NULL);
  solco_finish(NULL, NULL, NULL);
  CHECK(solco_start_flight_recorder(NULL, 0, NULL, NULL) == NULL);
  solco_session *session = solco_start("trace", NULL, NULL);
  CHECK(!solco_snapshot(session, NULL, NULL));

  const solco_arg one = solco_int("one", 1);
  CHECK(solco_begin(NULL, &one, 1) == 0);
  solco_scope_add(0, &one, 1);
  solco_end(0);
  solco_push_(NULL, &one, 1);
  solco_pop_(NULL, &one, 1);
  solco_instant(NULL, &one, 1);
  solco_counter(NULL, &one, 1);
  solco_frame(NULL, &one, 1);
  CHECK(solco_span_begin(NULL, &one, 1) == NULL);
  solco_span_end(NULL, &one, 1);
  CHECK(solco_task_begin(NULL, &one, 1) == NULL);
  solco_task_suspend(NULL, "file", 1);
  solco_task_resume(NULL);
  solco_task_end(NULL, SOLCO_COMPLETED);
  solco_track_free(solco_track_new(NULL, NULL));
  solco_track_free(NULL);
  solco_gpu_free(solco_gpu_new(NULL, 0.0, 999, -1));
  solco_gpu_free(NULL);
  solco_gpu_sync(NULL, 1, 2, 3, NULL);
  solco_gpu_finish(NULL, 1, 2, NULL);

  /* Nobody has asked whether this one is on. */
  SOLCO_SITE(unasked, "app", "unasked");
  solco_instant(&unasked, NULL, 0);

  SOLCO_SITE(site, "app", "no list");
  CHECK(SOLCO_IS_ON(&site));
  CHECK(solco_gpu_issue(NULL, NULL, &site, NULL, 0) == NULL);
  solco_instant(&site, NULL, 5);
  SOLCO_COUNTER("app", "no value", solco_text("text", "text"), solco_unit(NULL));
  SOLCO_INSTANT("app", "null text", solco_text("text", NULL), solco_on(NULL));
  CHECK(solco_finish(session, NULL, NULL));
}

static void texts(void) {
  solco_session *session = solco_start("trace", NULL, NULL);
  SOLCO_INSTANT("cat\xff", "name\xff", solco_text("key\xff", "text\xff"), solco_text_n("cut", "é", 1));
  solco_track *track = solco_track_new("track\xff", NULL);
  SOLCO_INSTANT("app", NULL, solco_name("late\xff"), solco_on(track));
  solco_track_free(track);

  /* A key may change at one address. */
  char key[] = "a";
  for (; key[0] < 'c'; ++key[0]) SOLCO_INSTANT("app", "keys", solco_int(key, 1));

  SOLCO_SITE(site, "app", "many");
  static char keys[100][16];
  solco_arg many[100];
  for (int index = 0; index < 100; ++index) {
    snprintf(keys[index], sizeof keys[index], "k%d", index);
    many[index] = solco_int(keys[index], index);
  }
  if (SOLCO_IS_ON(&site)) solco_instant(&site, many, 100);
  SOLCO_INSTANT("app", "null key", solco_int(NULL, 1));
  SOLCO_INSTANT("app", NULL, solco_name(NULL));
  CHECK(solco_finish(session, NULL, NULL));
}

/* More keys than there can be callsites. */
static void keys(void) {
  solco_session *session = solco_start("trace", NULL, NULL);
  for (int index = 0; index < 140000; ++index) {
    char key[16];
    snprintf(key, sizeof key, "k%d", index);
    SOLCO_INSTANT("app", "keys", solco_int(key, index), solco_text("same", "text"));
  }
  SOLCO_INSTANT("app", "new site", solco_int("n", 1));
  CHECK(solco_finish(session, NULL, NULL));
}

static void *end_scope(void *scope) {
  const solco_scope own = SOLCO_BEGIN("app", "other thread");
  solco_end(*(solco_scope *)scope);
  SOLCO_INSTANT("app", "still in its own");
  SOLCO_END(own);
  return NULL;
}

static void ends(void) {
  solco_session *session = solco_start("earlier", NULL, NULL);
  const solco_scope stale = SOLCO_BEGIN("app", "stale");
  CHECK(solco_finish(session, NULL, NULL));

  session = solco_start("trace", NULL, NULL);
  solco_pop_("app", NULL, 0);
  solco_scope outer = SOLCO_BEGIN("app", "outer");
  solco_end(stale);
  solco_end(UINT64_MAX);
  solco_pop_("app", NULL, 0);
  on_another_thread(end_scope, &outer);

  const solco_scope first = SOLCO_BEGIN("app", "first");
  solco_end(first);
  const solco_scope second = SOLCO_BEGIN("app", "second");
  solco_end(first);
  const solco_arg late = solco_int("late", 1);
  solco_scope_add(first, &late, 1);
  SOLCO_INSTANT("app", "still in second");
  solco_end(second);
  solco_end(outer);
  CHECK(solco_finish(session, NULL, NULL));
}

static void *meddle(void *task) {
  solco_task_suspend(task, "meddle.c", 1);
  solco_task_resume(task);
  solco_task_end(task, SOLCO_FAILED);
  return NULL;
}

static void tasks(void) {
  solco_session *session = solco_start("trace", NULL, NULL);
  SOLCO_SITE(outer_site, "app", "outer");
  SOLCO_SITE(inner_site, "app", "inner");
  CHECK(SOLCO_IS_ON(&outer_site) && SOLCO_IS_ON(&inner_site));

  solco_task *outer = solco_task_begin(&outer_site, NULL, 0);
  solco_task_resume(outer);
  on_another_thread(meddle, outer);
  solco_task *inner = solco_task_begin(&inner_site, NULL, 0);
  solco_task_suspend(outer, NULL, 0);
  solco_task_end(outer, SOLCO_FAILED);
  SOLCO_INSTANT("app", "in both");
  solco_task_suspend(inner, NULL, 0);
  solco_task_suspend(inner, "twice.c", 1);
  SOLCO_INSTANT("app", "in outer");
  solco_task_end(outer, SOLCO_COMPLETED);
  solco_task_end(inner, 99);
  CHECK(solco_finish(session, NULL, NULL));
}

int main(int argc, char **argv) {
  SCENARIO(nulls)
  SCENARIO(texts)
  SCENARIO(keys)
  SCENARIO(ends)
  SCENARIO(tasks)
  return 2;
}
