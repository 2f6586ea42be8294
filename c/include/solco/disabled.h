/* The functions of solco.h under SOLCO_DISABLE. They do nothing, and succeed. Include solco.h instead. */
#ifndef SOLCO_DISABLED_H
#define SOLCO_DISABLED_H

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

/* A null session would mean that it failed to start. */
SOLCO_INLINE_ solco_session *solco_no_session_(void) {
  static uint64_t nothing;
  return (solco_session *)&nothing;
}

SOLCO_API_ solco_session *solco_start(const char *file, const char *categories, solco_error *error) {
  return solco_no_session_();
}
SOLCO_API_ solco_session *solco_start_flight_recorder(const char *buffer, size_t bytes,
                                                      const char *categories, solco_error *error) {
  return solco_no_session_();
}
SOLCO_API_ bool solco_set_categories(solco_session *session, const char *categories, solco_error *error) {
  return true;
}
SOLCO_API_ bool solco_flush(solco_session *session, solco_error *error) { return true; }
SOLCO_API_ bool solco_snapshot(solco_session *session, const char *file, solco_error *error) { return true; }
SOLCO_API_ bool solco_finish(solco_session *session, uint64_t *events_lost, solco_error *error) {
  if (events_lost != NULL) *events_lost = 0;
  return true;
}
SOLCO_API_ void solco_warn_(const char *message) {}
SOLCO_API_ bool solco_register_(solco_site *site, solco_module_ *module) { return false; }
SOLCO_API_ void solco_unload_(solco_module_ *module) {}
SOLCO_API_ uint64_t solco_flow_new(void) { return 0; }
SOLCO_API_ uint64_t solco_now(void) { return 0; }
SOLCO_API_ solco_track *solco_track_new(const char *name, const solco_track *parent) { return NULL; }
SOLCO_API_ void solco_track_free(solco_track *track) {}
SOLCO_API_ solco_scope solco_begin(solco_site *site, const solco_arg *args, size_t count) { return 0; }
SOLCO_API_ void solco_scope_add(solco_scope scope, const solco_arg *args, size_t count) {}
SOLCO_API_ void solco_end(solco_scope scope) {}
SOLCO_API_ void solco_push_(solco_site *site, const solco_arg *args, size_t count) {}
SOLCO_API_ void solco_pop_(const char *category, const solco_arg *args, size_t count) {}
SOLCO_API_ void solco_instant(solco_site *site, const solco_arg *args, size_t count) {}
SOLCO_API_ void solco_counter(solco_site *site, const solco_arg *args, size_t count) {}
SOLCO_API_ void solco_frame(solco_site *site, const solco_arg *args, size_t count) {}
SOLCO_API_ solco_span *solco_span_begin(solco_site *site, const solco_arg *args, size_t count) {
  return NULL;
}
SOLCO_API_ void solco_span_end(solco_span *span, const solco_arg *args, size_t count) {}
SOLCO_API_ solco_task *solco_task_begin(solco_site *site, const solco_arg *args, size_t count) {
  return NULL;
}
SOLCO_API_ void solco_task_suspend(solco_task *task, const char *file, uint32_t line) {}
SOLCO_API_ void solco_task_resume(solco_task *task) {}
SOLCO_API_ void solco_task_end(solco_task *task, int outcome) {}
SOLCO_API_ solco_gpu *solco_gpu_new(const char *name, double period, uint32_t counter_bits, int api) {
  return NULL;
}
SOLCO_API_ void solco_gpu_free(solco_gpu *gpu) {}
SOLCO_API_ bool solco_gpu_sync(solco_gpu *gpu, uint64_t ticks, uint64_t before, uint64_t after,
                               solco_error *error) {
  return true;
}
SOLCO_API_ solco_gpu_stage *solco_gpu_issue(solco_gpu *gpu, const char *queue, solco_site *site,
                                            const solco_arg *args, size_t count) {
  return NULL;
}
SOLCO_API_ bool solco_gpu_finish(solco_gpu_stage *stage, uint64_t start_ticks, uint64_t end_ticks,
                                 solco_error *error) {
  return true;
}

/* NOLINTEND(misc-unused-parameters) */
#pragma GCC diagnostic pop

#endif
