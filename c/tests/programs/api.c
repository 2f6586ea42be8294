/* solco.h, used as it should be. */
#include <pthread.h>

#include "check.h"
#include "solco.h"

static solco_session *start(const char *categories) {
  solco_session *session = solco_start("trace", categories, NULL);
  CHECK(session != NULL);
  return session;
}

static void finish(solco_session *session) {
  uint64_t lost = 1;
  CHECK(solco_finish(session, &lost, NULL));
  CHECK(lost == 0);
}

static void scopes(void) {
  SOLCO_INSTANT("app", "before the session");
  solco_session *session = start(NULL);
  const solco_scope outer = SOLCO_BEGIN("app", "outer", solco_bool("bool", true), solco_int("int", INT64_MIN),
                                        solco_uint("uint", UINT64_MAX), solco_double("double", 0.5),
                                        solco_text("text", "héllo"), solco_text_n("part", "abcdef", 3));
  const solco_scope inner = SOLCO_BEGIN("app", NULL, solco_name("named late"));
  SOLCO_INSTANT("app", NULL, solco_name_n("markup", 4), solco_int("index", 2));
  SOLCO_END(inner);
  const solco_arg rows = solco_uint("rows", 7);
  solco_scope_add(outer, &rows, 1);
  SOLCO_END(outer);

  const uint64_t flow = solco_flow_new();
  SOLCO_INSTANT("app", "send", solco_flow(flow));
  SOLCO_END(SOLCO_BEGIN("app", "relay", solco_flow(flow)));
  SOLCO_INSTANT("app", "receive", solco_flow_end(flow));
  finish(session);
}

static void *end_span(void *span) {
  const solco_arg bytes = solco_uint("bytes", 512);
  solco_span_end(span, &bytes, 1);
  return NULL;
}

static void tracks(void) {
  solco_session *session = start(NULL);
  solco_track *disk = solco_track_new("disk", NULL);
  solco_track *reads = solco_track_new("reads", disk);
  SOLCO_COUNTER("io", "queued", solco_int("", 3), solco_on(disk), solco_unit("bytes"));
  SOLCO_COUNTER("io", "load", solco_double("", 0.25));
  solco_track_free(disk);

  solco_span *span = SOLCO_SPAN_BEGIN("io", "read", solco_on(reads), solco_int("block", 9));
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, end_span, span) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
  SOLCO_SPAN_END(SOLCO_SPAN_BEGIN("io", "plain"));

  const uint64_t now = solco_now();
  const solco_arg end = solco_at(now + 3000);
  solco_span_end(SOLCO_SPAN_BEGIN("io", "dma", solco_at(now + 1000), solco_uint("now", now)), &end, 1);
  SOLCO_INSTANT("io", "interrupt", solco_at(now + 4000), solco_on(reads));
  SOLCO_COUNTER("io", "in flight", solco_uint("", 1), solco_at(now + 5000));
  solco_track_free(reads);

  for (int index = 0; index < 3; ++index) SOLCO_FRAME("app", "frame", solco_int("index", index));
  finish(session);
}

static solco_task *begin_task(int outcome) {
  SOLCO_SITE(site, "app", "fiber");
  const solco_arg wanted = solco_int("wanted", outcome);
  return SOLCO_IS_ON(&site) ? solco_task_begin(&site, &wanted, 1) : NULL;
}

static void tasks(void) {
  solco_session *session = start(NULL);
  for (int outcome = SOLCO_COMPLETED; outcome <= SOLCO_FAILED; ++outcome) {
    solco_task *task = begin_task(outcome);
    solco_task_suspend(task, NULL, 0);
    solco_task_resume(task);
    SOLCO_INSTANT("app", "step");
    if (outcome == SOLCO_CANCELLED) solco_task_suspend(task, "fiber.c", 12);
    solco_task_end(task, outcome);
  }
  finish(session);
}

static void gpu(void) {
  solco_session *session = start(NULL);
  solco_gpu *device = solco_gpu_new("GPU 0", 2.0, 0, SOLCO_CUDA);
  /* The counter is the boot clock, halved. */
  const uint64_t before = solco_now();
  const uint64_t ticks = solco_now() / 2;
  CHECK(solco_gpu_sync(device, ticks, before, solco_now(), NULL));

  SOLCO_GPU_SITE(site, "render", "shadows");
  CHECK(SOLCO_IS_ON(&site));
  const solco_arg lights = solco_int("lights", 3);
  solco_gpu_stage *stage = solco_gpu_issue(device, "graphics", &site, &lights, 1);
  const uint64_t first = solco_now() / 2;
  while (solco_now() / 2 < first + 100000) continue;
  CHECK(solco_gpu_finish(stage, first, first + 100000, NULL));

  solco_error error;
  stage = solco_gpu_issue(device, "graphics", &site, NULL, 0);
  CHECK(!solco_gpu_finish(stage, first + 1, first, &error));
  CHECK(strlen(error.message) > 0);
  solco_gpu_free(device);
  uint64_t lost = 0;
  CHECK(solco_finish(session, &lost, NULL));
  CHECK(lost == 1);
}

static void sessions(void) {
  solco_error error;
  CHECK(solco_start("no folder/trace", NULL, &error) == NULL);
  CHECK(strstr(error.message, "no folder") != NULL);

  solco_session *session = start("net");
  int evaluated = 0;
  for (int round = 0; round < 2; ++round) {
    SOLCO_INSTANT("net", "net", solco_int("round", round));
    SOLCO_INSTANT("db", "db", solco_int("evaluated", evaluated++));
    CHECK(solco_set_categories(session, "db", &error));
  }
  CHECK(evaluated == 1);
  CHECK(solco_flush(session, &error));
  CHECK(system("cp trace flushed") == 0); /* NOLINT(cert-env33-c) */
  error.message[0] = 0;
  CHECK(!solco_snapshot(session, "nothing", &error));
  CHECK(strlen(error.message) > 0);
  finish(session);

  session = solco_start_flight_recorder("buffer", 8 << 20, "-db", &error);
  CHECK(session != NULL);
  SOLCO_INSTANT("db", "left out");
  SOLCO_INSTANT("net", "kept");
  CHECK(solco_snapshot(session, "snapshot", &error));
  finish(session);
}

int main(int argc, char **argv) {
  SCENARIO(scopes)
  SCENARIO(tracks)
  SCENARIO(tasks)
  SCENARIO(gpu)
  SCENARIO(sessions)
  return 2;
}
