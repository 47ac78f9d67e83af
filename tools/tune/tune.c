/* The tuner: recall what the file knows, compile the rest in parallel, check each, time them in turns, and choose. */
#include "tandem/tune.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/base/system.h"
#include "runtime/cache.h"
#include "runtime/launch.h"
#include "runtime/options.h"
#include "tools/diff/diff.h"
#include "tools/tune/choice.h"
#include "tools/tune/space.h"
#include "tools/tune/timing.h"

enum { DEFAULT_BUDGET_SECONDS = 60, SAMPLED_POINTS = 64, MOST_JOBS = 64 };
/* A config that is this many times slower than the best is not timed again. */
#define HOPELESS 1.5

typedef struct candidate {
  td_trial trial;
  const char *checked_at; /* the sizes in its record */
  bool is_open;           /* it is still in the running, and has no outcome yet */
  bool is_yardstick;      /* it is recalled, and is timed again only to put new timings on the file's scale */
  td_resolved *call;
  td_timer timer;
} candidate;

/* The report and the arena that it points into. */
typedef struct owned_report {
  td_tune_report tuning;
  td_arena arena;
} owned_report;

typedef struct tuner {
  td_kernel *kernel;
  const td_arg *args;
  td_tune_options options;
  td_resolved base;
  td_arena *arena;
  td_tune_report *tuning;
  td_tuning_record record; /* of this bucket, less a config and a result */
  bool has_own_file, sizes_differ;
  candidate *candidates;
  int count;
  double deadline;
  int64_t steps_done, steps;
  atomic_int next_to_compile;
  td_reference *reference;
  td_rotation rotation;
} tuner;

static td_status advance(tuner *t, td_error *err) {
  if (!t->options.on_progress || t->options.on_progress(t->options.user, ++t->steps_done, t->steps)) return TD_OK;
  return td_fail(err, TD_ERR_CANCELLED, "kernel \"%s\": tuning was cancelled", t->base.signature->name);
}

static void close_trial(tuner *t, candidate *c, td_trial_outcome outcome, const char *reason) {
  c->is_open = false;
  if (c->is_yardstick) return;
  c->trial.outcome = outcome;
  /* The first two lines, as one. */
  int first = (int)strcspn(reason, "\n");
  const char *next = reason + first + strspn(reason + first, "\n ");
  c->trial.reason =
      td_arena_format(t->arena, "%.*s%s%.*s", first, reason, *next ? "; " : "", (int)strcspn(next, "\n"), next);
}

/* A fault of the config ends its trial. One of the device ends the tuning, and is returned. */
static td_status settle(tuner *t, candidate *c, const td_error *why, td_error *err) {
  switch (why->status) {
  case TD_ERR_DEVICE:
  case TD_ERR_NO_DEVICE:
  case TD_ERR_MEMORY: return td_fail(err, why->status, "tuning %s: %s", c->trial.config, why->message);
  case TD_ERR_DIFFERENT:
  case TD_ERR_FINDING: close_trial(t, c, TD_TRIAL_WRONG, why->message); break;
  case TD_ERR_INTERNAL: close_trial(t, c, TD_TRIAL_UNTRIED, why->message); break; /* the file must not keep it */
  default: close_trial(t, c, TD_TRIAL_UNFIT, why->message);
  }
  return TD_OK;
}

static candidate *fastest(const tuner *t) {
  candidate *best = NULL;
  for (candidate *c = t->candidates; c < t->candidates + t->count; c++)
    if (c->trial.outcome == TD_TRIAL_TIMED && (!best || c->trial.seconds < best->trial.seconds)) best = c;
  return best;
}

static td_status recall(tuner *t, td_error *err) {
  const char *own = t->options.file ? t->options.file : td_environment("TANDEM_TUNING");
  t->has_own_file = own != NULL;
  t->tuning->file = own ? td_arena_string(t->arena, own) : td_cache_path(t->arena, "tuning.txt");
  td_tuning_records records = {0};
  td_error why;
  if (t->tuning->file && td_read_records(t->arena, t->tuning->file, false, &records, &why) &&
      (own || why.status != TD_ERR_FILE))
    return td_fail(err, why.status, "%s", why.message);
  for (int n = 0; n < records.count; n++) {
    const td_tuning_record *known = &records.items[n];
    if (!td_same_bucket(known, &t->record)) continue;
    t->sizes_differ |= strcmp(known->columns[TD_COLUMN_SIZES], t->record.columns[TD_COLUMN_SIZES]) != 0;
    for (candidate *c = t->candidates; c < t->candidates + t->count; c++) {
      if (!c->is_open || strcmp(c->trial.config, known->columns[TD_COLUMN_CONFIG]) != 0) continue;
      c->trial.is_recalled = td_read_result(known->columns[TD_COLUMN_RESULT], &c->trial);
      c->is_open = false;
      c->checked_at = known->columns[TD_COLUMN_SIZES];
    }
  }
  return TD_OK;
}

static candidate new_candidate(const tuner *t, const char *text) {
  td_config config = t->base.config;
  const td_arg *params = td_apply_config(t->arena, text, &t->base.instance->trace, &config);
  const char *stated = td_overridden_name(params, &config, t->args, &t->base.config);
  candidate c = {.trial = {.config = text, .outcome = TD_TRIAL_UNTRIED},
                 .checked_at = t->record.columns[TD_COLUMN_SIZES],
                 .is_open = !stated};
  if (stated) c.trial.reason = td_arena_format(t->arena, "the call states \"%s\"; leave that out to tune it", stated);
  return c;
}

/* The kernel's body runs here, on the calling thread. */
static td_status trace_candidate(tuner *t, candidate *c, td_error *err) {
  td_config config = t->base.config;
  td_arg merged[TD_MOST_MERGED_ARGS];
  const td_arg *params = td_apply_config(t->arena, c->trial.config, &t->base.instance->trace, &config);
  if (!params || !td_merge_args(params, t->args, merged)) return td_fail(err, TD_ERR_ARGUMENT, "too many arguments");
  c->call = TD_NEW(t->arena, td_resolved, 1);
  td_status status = td_resolve(t->kernel, merged, &t->base.options, TD_TO_TUNE, c->call, err);
  c->call->config = config;
  if (status || td_same_arrays(&t->base, c->call)) return status;
  return td_fail(err, TD_ERR_ARGUMENT, "it changes the kernel's operands, or their order");
}

/* Only warms the variants: a failure shows again, with its reason, when the candidate is checked. */
static bool compile_next(tuner *t) {
  int n = t->next_to_compile++;
  if (n >= t->count || td_now() > t->deadline) return false;
  const td_variant *variant;
  if (t->candidates[n].is_open) td_resolved_variant(t->candidates[n].call, NULL, TD_LOADED, &variant, NULL);
  return true;
}

static void *compile_all(void *user) {
  while (compile_next(user)) continue;
  return NULL;
}

/* Not OpenMP's count, which servers often set to 1. */
static int core_count(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) ? MOST_JOBS : CPU_COUNT(&cores);
}

/* The interpreter makes the reference while the other threads compile. */
static td_status compile_and_make_reference(tuner *t, td_error *err) {
  pthread_t threads[MOST_JOBS];
  int jobs = t->options.jobs > 0 ? t->options.jobs : core_count(), started = 0;
  int64_t helpers = t->base.device->driver ? td_smaller(td_smaller(jobs, t->count), MOST_JOBS) - 1 : 0;
  while (started < helpers && !pthread_create(&threads[started], NULL, compile_all, t)) started++;
  td_status status = td_reference_new(&t->base, SAMPLED_POINTS, &t->reference, err);
  for (int n = 0; n < t->count && !status; n++) {
    if (t->base.device->driver) compile_next(t);
    status = advance(t, err);
  }
  t->next_to_compile = t->count;
  while (started) pthread_join(threads[--started], NULL);
  return status;
}

static bool is_compiled(const candidate *c) {
  const td_variant *variant;
  return c->call->device->driver && !td_resolved_variant(c->call, NULL, TD_NOT_BUILT, &variant, NULL) &&
         variant->stage == TD_LOADED;
}

/* A candidate is never timed before it has been checked. Past the deadline, only what is compiled goes on, so that this
   work is not lost; and the default always does. */
static td_status check_and_sample(tuner *t, candidate *c, td_error *err) {
  if (c != t->candidates && !c->is_yardstick && td_now() > t->deadline && !is_compiled(c)) {
    close_trial(t, c, TD_TRIAL_UNTRIED, "the time budget ran out");
    return TD_OK;
  }
  td_error why;
  c->timer = (td_timer){.call = c->call, .rotation = &t->rotation};
  bool fails = !c->is_yardstick && td_reference_check(t->reference, c->call, &why);
  /* The default is what the call gets anyway, so it stands even where no error bound could check it. */
  if (fails && c == t->candidates && td_reference_was_inconclusive(t->reference)) fails = false;
  return fails || td_timer_sample(&c->timer, &why) ? settle(t, c, &why, err) : TD_OK;
}

/* One more sample of each candidate that could still win. Taking turns spreads any drift of the clock over them all. */
static td_status sample_again(tuner *t, td_error *err) {
  double best = INFINITY;
  for (candidate *c = t->candidates; c < t->candidates + t->count; c++)
    if (c->is_open) best = fmin(best, td_timer_seconds(&c->timer));
  for (candidate *c = t->candidates; c < t->candidates + t->count; c++) {
    if (!c->is_open) continue;
    bool is_hopeless = c->timer.sample_count >= 3 && !c->is_yardstick && td_timer_seconds(&c->timer) > HOPELESS * best;
    if (!is_hopeless && td_now() < t->deadline) TD_TRY(td_timer_sample(&c->timer, err));
  }
  return advance(t, err);
}

static td_status measure(tuner *t, td_error *err) {
  candidate *yardstick = t->sizes_differ ? fastest(t) : NULL, *end = t->candidates + t->count;
  if (yardstick) yardstick->is_open = yardstick->is_yardstick = true;
  t->steps = 2 * t->count + TD_MOST_SAMPLES - 1;
  td_error why;
  TD_TRY(td_refuse_capture(&t->base, "tuning", err));
  if (t->has_own_file) TD_TRY(td_file_check_writable(t->tuning->file, err));
  for (candidate *c = t->candidates; c < end; c++)
    if (c->is_open && trace_candidate(t, c, &why)) TD_TRY(settle(t, c, &why, err));
  TD_TRY(compile_and_make_reference(t, err));
  TD_TRY(td_rotation_new(&t->base, &t->rotation, err));
  for (candidate *c = t->candidates; c < end; c++) {
    if (c->is_open) TD_TRY(check_and_sample(t, c, err));
    TD_TRY(advance(t, err));
  }
  for (int round = 1; round < TD_MOST_SAMPLES; round++) TD_TRY(sample_again(t, err));

  double now = yardstick && yardstick->is_open ? td_timer_seconds(&yardstick->timer) : 0;
  double scale = now > 0 ? yardstick->trial.seconds / now : 1;
  for (candidate *c = t->candidates; c < end; c++) {
    if (!c->is_open || c->is_yardstick) continue;
    c->trial = (td_trial){c->trial.config, TD_TRIAL_TIMED, .seconds = scale * td_timer_seconds(&c->timer)};
    t->tuning->new_count++;
  }
  return TD_OK;
}

static td_tuning_record record_of(const tuner *t, const candidate *c) {
  td_tuning_record record = t->record;
  record.columns[TD_COLUMN_CONFIG] = c->trial.config;
  record.columns[TD_COLUMN_SIZES] = c->checked_at;
  record.columns[TD_COLUMN_RESULT] = td_result_text(t->arena, &c->trial);
  return record;
}

/* Only a file that the caller named is worth an error. */
static td_status save(tuner *t, td_error *err) {
  td_tuning_records added = {0};
  for (const candidate *c = t->candidates; c < t->candidates + t->count; c++) {
    if (c->trial.is_recalled || c->trial.outcome == TD_TRIAL_UNTRIED) continue;
    td_tuning_record record = record_of(t, c);
    TD_PUSH(t->arena, added.items, added.count) = record;
  }
  if (!added.count || !t->tuning->file) return TD_OK;
  td_status status = td_add_records(t->tuning->file, !t->has_own_file, &added, t->has_own_file ? err : NULL);
  if (status) t->tuning->file = NULL;
  return t->has_own_file ? status : TD_OK;
}

static const char *table_text(const tuner *t) {
  static const char *const outcomes[] = {
      [TD_TRIAL_UNFIT] = "does not fit", [TD_TRIAL_WRONG] = "wrong", [TD_TRIAL_UNTRIED] = "not tried"};
  const td_tune_report *tuning = t->tuning;
  td_text out = {.arena = t->arena};
  int width = 0;
  for (int n = 0; n < t->count; n++) width = (int)td_larger(width, (int64_t)strlen(tuning->trials[n]->config));
  td_append(&out, "Kernel \"%s\" on %s (%s), for %s\n", t->base.signature->name, t->base.device->info.mode,
            t->base.device->info.name, tuning->bucket);
  for (int n = 0; n < t->count; n++) {
    const td_trial *trial = tuning->trials[n];
    td_append(&out, "%c %-*s  ", trial == tuning->best ? '*' : ' ', width, trial->config);
    if (trial->outcome != TD_TRIAL_TIMED) td_append(&out, "%s: %s", outcomes[trial->outcome], trial->reason);
    else td_append(&out, "%10.2f us  %5.2fx", trial->seconds * 1e6, trial->seconds / tuning->best->seconds);
    td_append(&out, "%s\n", trial->is_recalled ? "  (recalled)" : "");
  }
  td_append(&out, "%d timed now; %s%s\n", tuning->new_count,
            tuning->file ? "the timings are in " : "the timings could not be kept", tuning->file ? tuning->file : "");
  return out.data;
}

static td_status tune(tuner *t, td_error *err) {
  td_arena *arena = t->arena;
  TD_GUARD(arena, err);
  td_space space;
  TD_TRY(td_read_space(arena, t->options.space, &t->base.instance->trace, &space, err));
  TD_TRY(td_describe_bucket(arena, &t->base, t->options.key, &t->record, err));
  const td_trial **trials = TD_NEW(arena, const td_trial *, space.count);
  t->candidates = TD_NEW(arena, candidate, space.count);
  for (; t->count < space.count; t->count++) {
    t->candidates[t->count] = new_candidate(t, space.configs[t->count]);
    trials[t->count] = &t->candidates[t->count].trial;
  }
  *t->tuning =
      (td_tune_report){.trials = trials, .trial_count = t->count, .bucket = t->record.columns[TD_COLUMN_BUCKET]};

  TD_TRY(recall(t, err));
  bool has_work = false;
  for (candidate *c = t->candidates; c < t->candidates + t->count; c++) has_work |= c->is_open;
  if (has_work) TD_TRY(measure(t, err));
  const candidate *best = fastest(t);
  if (!best)
    return td_fail(err, TD_ERR_UNSUPPORTED, "kernel \"%s\": no config works on %s; of the default: %s",
                   t->base.signature->name, t->base.device->info.mode, t->candidates[0].trial.reason);
  TD_TRY(save(t, err));
  t->tuning->best = &best->trial;
  t->tuning->text = table_text(t);
  td_tuning_record chosen = record_of(t, best);
  return td_choose(t->kernel, &t->base, &chosen, err);
}

static td_status resolve_base(tuner *t, const td_tune_options *options, td_error *err) {
  td_call_options call;
  TD_TRY(td_read_options(&t->options, sizeof t->options, options, "td_tune_options", err));
  if (t->options.report) *t->options.report = NULL;
  TD_TRY(td_read_options(&call, sizeof call, t->options.call, "td_call_options", err));
  if (t->options.on) call.on = t->options.on;
  call.debug = NULL;
  t->deadline = td_now() + (t->options.budget > 0 ? t->options.budget : DEFAULT_BUDGET_SECONDS);
  return td_resolve(t->kernel, t->args, &call, TD_TO_TUNE, &t->base, err);
}

td_status td_tune_with(td_kernel *kernel, const td_arg *args, const td_tune_options *options, td_error *err) {
  tuner t = {.kernel = kernel, .args = args};
  TD_TRY(resolve_base(&t, options, err));
  owned_report *made = calloc(1, sizeof *made);
  if (made) t.arena = &made->arena, t.tuning = &made->tuning;
  td_status status = made ? tune(&t, err) : td_out_of_memory(err);
  td_rotation_free(&t.rotation);
  td_reference_free(t.reference);
  for (int n = 0; n < t.count; n++) {
    td_timer_free(&t.candidates[n].timer);
    if (t.candidates[n].call) td_release(t.candidates[n].call);
  }
  td_release(&t.base);
  if (!status && t.options.report) *t.options.report = t.tuning;
  else td_tune_report_free(t.tuning);
  return status;
}

void td_tune_report_free(td_tune_report *report) {
  if (!report) return;
  td_arena_free(&((owned_report *)report)->arena);
  free(report);
}
