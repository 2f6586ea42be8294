/* solco for C: sessions, scopes, instants, counters, flows, spans, tasks, tracks and GPU stages.
 *
 * It needs C11 or C++17, and gcc or clang. C++ programs will prefer solco.hpp.
 *
 * Every function may be called on any thread, but not from a signal handler. None is a cancellation point.
 * A null pointer, or a handle of 0, is accepted everywhere, and records nothing. Texts are copied, and
 * bytes that are not UTF-8 are replaced. With SOLCO_DISABLE defined, everything compiles to nothing and
 * needs no library.
 *
 * Names that end in `_` are for the macros. Programs must not use them, but built programs keep working.
 */
#ifndef SOLCO_H
#define SOLCO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SOLCO_INLINE_ __attribute__((unused)) static inline
#ifdef SOLCO_DISABLE
#define SOLCO_API_ SOLCO_INLINE_
#elif __has_attribute(noplt)
/* It saves a jump in each call to the shared library. */
#define SOLCO_API_ __attribute__((noplt))
#else
#define SOLCO_API_
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Sessions ---- */

typedef struct solco_session solco_session;

/* Why a call failed. The message is cut to fit, and always ends in a NUL. */
typedef struct solco_error {
  char message[512];
} solco_error;

/* Starts a session with the settings of the SOLCO_* environment variables. `file` and `categories` add to
 * those, and may be null. Without any output, the session records nothing. If another module of the process
 * is recording and `file` is null, the session stands for that one. Returns null if it fails. */
SOLCO_API_ solco_session *solco_start(const char *file, const char *categories, solco_error *error);
/* The same for a flight recorder of `bytes` bytes in the file `buffer`. */
SOLCO_API_ solco_session *solco_start_flight_recorder(const char *buffer, size_t bytes,
                                                      const char *categories, solco_error *error);
/* These return false if they fail. */
SOLCO_API_ bool solco_set_categories(solco_session *session, const char *categories, solco_error *error);
SOLCO_API_ bool solco_flush(solco_session *session, solco_error *error);
SOLCO_API_ bool solco_snapshot(solco_session *session, const char *file, solco_error *error);
/* Writes the rest and frees the session, even if it fails. */
SOLCO_API_ bool solco_finish(solco_session *session, uint64_t *events_lost, solco_error *error);
/* Prints a line on stderr. `fprintf` is a cancellation point, which a destructor must not have. */
SOLCO_API_ void solco_warn_(const char *message);

/* ---- Callsites ---- */

/* A place in the program that records events. It must be static: make it with SOLCO_SITE. */
typedef struct solco_site {
  uint64_t state_;
  const char *category_, *name_, *file_;
  uint32_t line_, class_;
  void *own_[3];
} solco_site;

/* Stands for the code of one source file, which the program may unload. */
typedef struct solco_module_ {
  uint64_t is_closed_;
} solco_module_;

SOLCO_API_ bool solco_register_(solco_site *site, solco_module_ *module);
SOLCO_API_ void solco_unload_(solco_module_ *module);

/* Declares the static callsite `variable`. The category and the name must last as long as the code does. A
 * null name means that each event brings one, with solco_name(). */
#define SOLCO_SITE(variable, category, name) \
  static solco_site variable = {1, (category), (name), __FILE__, __LINE__, 0, {0, 0, 0}}
/* The same for solco_gpu_issue(). It is also on when a system trace asks only for GPU stages. */
#define SOLCO_GPU_SITE(variable, category, name) \
  static solco_site variable = {1, (category), (name), __FILE__, __LINE__, 1, {0, 0, 0}}

/* Whether a session wants the callsite's events. Ask before each event: the functions that take a callsite
 * record nothing until this has been true. While it is off, that costs one load and a branch. */
#ifdef SOLCO_DISABLE
#define SOLCO_IS_ON(site) ((void)(site), false)
#else
static solco_module_ solco_this_module_;

__attribute__((destructor)) static void solco_unload_this_module_(void) {
  solco_unload_(&solco_this_module_);
}

__attribute__((always_inline, unused)) static inline bool solco_is_on_(solco_site *site) {
  const uint64_t state = __atomic_load_n(&site->state_, __ATOMIC_ACQUIRE);
  return __builtin_expect(state != 0, 0) && (state != 1 || solco_register_(site, &solco_this_module_));
}
#define SOLCO_IS_ON(site) solco_is_on_(site)
#endif

/* ---- Arguments and options ---- */

typedef struct solco_track solco_track;

enum {
  SOLCO_BOOL_ = 1,
  SOLCO_INT_,
  SOLCO_UINT_,
  SOLCO_DOUBLE_,
  SOLCO_TEXT_,
  SOLCO_NAME_,
  SOLCO_FLOW_,
  SOLCO_FLOW_END_,
  SOLCO_TRACK_,
  SOLCO_AT_,
  SOLCO_UNIT_
};

/* An argument or an option of an event. Make it with the functions below. An event takes up to 64. */
typedef struct solco_arg {
  uint32_t type_;
  const char *key_;
  const void *pointer_;
  uint64_t bits_;
} solco_arg;

#define SOLCO_MAKE_ARG_(function, parameters, type, key, pointer, bits) \
  SOLCO_INLINE_ solco_arg function parameters {                         \
    const solco_arg arg = {type, key, pointer, bits};                   \
    return arg;                                                         \
  }

SOLCO_INLINE_ uint64_t solco_bits_of_(double value) {
  uint64_t bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

SOLCO_MAKE_ARG_(solco_bool, (const char *key, bool value), SOLCO_BOOL_, key, NULL, value)
SOLCO_MAKE_ARG_(solco_int, (const char *key, int64_t value), SOLCO_INT_, key, NULL, (uint64_t)value)
SOLCO_MAKE_ARG_(solco_uint, (const char *key, uint64_t value), SOLCO_UINT_, key, NULL, value)
SOLCO_MAKE_ARG_(solco_double, (const char *key, double value), SOLCO_DOUBLE_, key, NULL,
                solco_bits_of_(value))
/* A text that ends in a NUL, and one with a length. A null text shows as None. */
SOLCO_MAKE_ARG_(solco_text, (const char *key, const char *text), SOLCO_TEXT_, key, text, UINT64_MAX)
SOLCO_MAKE_ARG_(solco_text_n, (const char *key, const char *text, size_t bytes), SOLCO_TEXT_, key, text,
                bytes)

/* The name of an event whose callsite has none. */
SOLCO_MAKE_ARG_(solco_name, (const char *text), SOLCO_NAME_, NULL, text, UINT64_MAX)
SOLCO_MAKE_ARG_(solco_name_n, (const char *text, size_t bytes), SOLCO_NAME_, NULL, text, bytes)
/* Starts or continues a chain of arrows, and ends one. Rust's `Flow::from_id` takes the same ids. */
SOLCO_MAKE_ARG_(solco_flow, (uint64_t id), SOLCO_FLOW_, NULL, NULL, id)
SOLCO_MAKE_ARG_(solco_flow_end, (uint64_t id), SOLCO_FLOW_END_, NULL, NULL, id)
/* Puts an instant, a counter, a span or a task on a track. */
SOLCO_MAKE_ARG_(solco_on, (const solco_track *track), SOLCO_TRACK_, NULL, track, 0)
/* The time of an instant or a counter, or of a span's begin or end, on the clock of solco_now(). */
SOLCO_MAKE_ARG_(solco_at, (uint64_t nanos), SOLCO_AT_, NULL, NULL, nanos)
/* A counter's unit: "ns", "bytes", "count" or any other text. */
SOLCO_MAKE_ARG_(solco_unit, (const char *text), SOLCO_UNIT_, NULL, text, UINT64_MAX)

/* An id that no other flow has, in this process or another. */
SOLCO_API_ uint64_t solco_flow_new(void);
/* Nanoseconds on the boot clock, which is the trace's. */
SOLCO_API_ uint64_t solco_now(void);

/* A row of the program's own. Two with the same name and parent are the same track. It may be freed while
 * spans or other tracks still refer to it. */
SOLCO_API_ solco_track *solco_track_new(const char *name, const solco_track *parent);
SOLCO_API_ void solco_track_free(solco_track *track);

/* ---- Events ---- */

/* A slice on the calling thread, which must also end it. */
typedef uint64_t solco_scope;
SOLCO_API_ solco_scope solco_begin(solco_site *site, const solco_arg *args, size_t count);
/* Adds arguments or flows that were learned after the start. */
SOLCO_API_ void solco_scope_add(solco_scope scope, const solco_arg *args, size_t count);
/* It does nothing for a scope that has ended, or that another thread began. */
SOLCO_API_ void solco_end(solco_scope scope);
/* For solco_perfetto.hpp, whose ends have no handle: the pair for the innermost such scope of a category. */
SOLCO_API_ void solco_push_(solco_site *site, const solco_arg *args, size_t count);
SOLCO_API_ void solco_pop_(const char *category, const solco_arg *args, size_t count);

SOLCO_API_ void solco_instant(solco_site *site, const solco_arg *args, size_t count);
/* Its value is the first number among `args`, whose key does not count. */
SOLCO_API_ void solco_counter(solco_site *site, const solco_arg *args, size_t count);
/* Ends one frame and starts the next. */
SOLCO_API_ void solco_frame(solco_site *site, const solco_arg *args, size_t count);

/* A slice that any thread may end, in any order. The end takes further arguments, and frees it. */
typedef struct solco_span solco_span;
SOLCO_API_ solco_span *solco_span_begin(solco_site *site, const solco_arg *args, size_t count);
SOLCO_API_ void solco_span_end(solco_span *span, const solco_arg *args, size_t count);

/* A coroutine or a fiber: a bar, with a poll on a thread for each time that it runs. It runs from its begin.
 * The thread that runs it must suspend it before any thread resumes it, and after suspending or ending the
 * tasks that it began or resumed since. A call that breaks this rule does nothing. */
typedef struct solco_task solco_task;
enum { SOLCO_COMPLETED = 1, SOLCO_CANCELLED = 2, SOLCO_FAILED = 3 };
SOLCO_API_ solco_task *solco_task_begin(solco_site *site, const solco_arg *args, size_t count);
/* With a `file`, the wait is a span named `await` from that place, which `solco stuck` shows. */
SOLCO_API_ void solco_task_suspend(solco_task *task, const char *file, uint32_t line);
SOLCO_API_ void solco_task_resume(solco_task *task);
/* Ends and frees a task that this thread is running, or one that is suspended. */
SOLCO_API_ void solco_task_end(solco_task *task, int outcome);

/* ---- GPU stages ---- */

typedef struct solco_gpu solco_gpu;
typedef struct solco_gpu_stage solco_gpu_stage;
enum { SOLCO_OTHER_API = 0, SOLCO_OPENGL, SOLCO_VULKAN, SOLCO_OPENCL, SOLCO_CUDA, SOLCO_HIP };

/* A GPU whose counter has `counter_bits` bits, or 64 if that is 0, and ticks every `period` nanoseconds. */
SOLCO_API_ solco_gpu *solco_gpu_new(const char *name, double period, uint32_t counter_bits, int api);
SOLCO_API_ void solco_gpu_free(solco_gpu *gpu);
/* Says that the counter read `ticks` between two readings of solco_now(). It makes the alignment tighter. */
SOLCO_API_ bool solco_gpu_sync(solco_gpu *gpu, uint64_t ticks, uint64_t before, uint64_t after,
                               solco_error *error);
/* Call it where the work is issued to the queue with this name, before the work can start. */
SOLCO_API_ solco_gpu_stage *solco_gpu_issue(solco_gpu *gpu, const char *queue, solco_site *site,
                                            const solco_arg *args, size_t count);
/* Call it once the work's timestamps are known. It frees the stage, even if it fails. */
SOLCO_API_ bool solco_gpu_finish(solco_gpu_stage *stage, uint64_t start_ticks, uint64_t end_ticks,
                                 solco_error *error);

/* ---- Macros for C ---- */

/* Each takes a category, a name and any arguments, which are evaluated only if the category is on:
 *
 *     solco_scope scope = SOLCO_BEGIN("codec", "decode", solco_uint("bytes", size));
 *     SOLCO_END(scope);
 */
#ifndef __cplusplus
#define SOLCO_BEGIN(...) SOLCO_EVENT_(solco_begin, (solco_scope)0, __VA_ARGS__, SOLCO_LAST_)
#define SOLCO_END(scope) solco_end_if_begun_(scope)
#define SOLCO_INSTANT(...) SOLCO_EVENT_(solco_instant, (void)0, __VA_ARGS__, SOLCO_LAST_)
#define SOLCO_COUNTER(...) SOLCO_EVENT_(solco_counter, (void)0, __VA_ARGS__, SOLCO_LAST_)
#define SOLCO_FRAME(...) SOLCO_EVENT_(solco_frame, (void)0, __VA_ARGS__, SOLCO_LAST_)
#define SOLCO_SPAN_BEGIN(...) SOLCO_EVENT_(solco_span_begin, (solco_span *)0, __VA_ARGS__, SOLCO_LAST_)
#define SOLCO_SPAN_END(span) solco_end_span_if_begun_(span)

/* It keeps the list from being empty, which C11 does not allow. */
#define SOLCO_LAST_ \
  { 0, NULL, NULL, 0 }

#define SOLCO_CALL_(function, site, ...)                                 \
  __extension__({                                                        \
    const solco_arg solco_args_[] = {__VA_ARGS__};                       \
    enum { solco_count_ = sizeof solco_args_ / sizeof(solco_arg) - 1 };  \
    function(site, solco_count_ > 0 ? solco_args_ : NULL, solco_count_); \
  })

#ifdef SOLCO_DISABLE
#define SOLCO_EVENT_(function, off, category, name, ...) \
  __extension__({ 0 ? ((void)(category), (void)(name), SOLCO_CALL_(function, NULL, __VA_ARGS__)) : (off); })
#else
#define SOLCO_EVENT_(function, off, category, name, ...)                                  \
  __extension__({                                                                         \
    SOLCO_SITE(solco_site_, category, name);                                              \
    SOLCO_IS_ON(&solco_site_) ? SOLCO_CALL_(function, &solco_site_, __VA_ARGS__) : (off); \
  })
#endif

SOLCO_INLINE_ void solco_end_if_begun_(solco_scope scope) {
  if (scope != 0) solco_end(scope);
}

SOLCO_INLINE_ void solco_end_span_if_begun_(solco_span *span) {
  if (span != NULL) solco_span_end(span, NULL, 0);
}
#endif

#ifdef SOLCO_DISABLE
#include "solco/disabled.h"
#endif

#ifdef __cplusplus
}
#endif

#endif
