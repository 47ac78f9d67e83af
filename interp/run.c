/* One run: the arrays, the threads that share its points, and what comes of it. */
#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#ifdef _OPENMP
#include <omp.h>
#else
#define omp_get_max_threads() 1
#define omp_get_thread_num() 0
#endif

#include "core/array.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/base/options.h"
#include "core/base/system.h"
#include "interp/check/check.h"
#include "interp/fast_forward.h"
#include "interp/findings.h"
#include "interp/watch.h"

/* Below this many elements of work, waking other threads takes longer than the work. */
enum { WORTH_THREADS = 1 << 17, BATCHES_PER_THREAD = 32, MOST_THREADS = 1024 };

#define PROGRESS_SECONDS 0.1

typedef struct team {
  td_grid_run run;
  td_arena arena;
  td_worker *workers;
  int worker_count;
} team;

/* OpenMP's threads do not survive a fork, and a child that asked for them would wait forever. */
static atomic_bool is_forked_child;
static void note_fork(void) { is_forked_child = true; }
__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

int td_interp_threads(void) { return is_forked_child ? 1 : omp_get_max_threads(); }

void td_stop(td_worker *worker, td_status status) {
  int64_t last = status == TD_ERR_FINDING ? worker->point : -1, known = worker->run->last_point;
  while (last < known && !atomic_compare_exchange_weak(&worker->run->last_point, &known, last)) {
  }
  worker->status = status;
}

bool td_poll(td_worker *worker) {
  td_grid_run *run = worker->run;
  if (worker->reports_progress && td_now() >= run->next_progress) {
    if (!run->debug.on_progress(run->debug.user, run->done, run->point_count)) td_stop(worker, TD_ERR_CANCELLED);
    run->next_progress = td_now() + PROGRESS_SECONDS;
  }
  return worker->point <= atomic_load_explicit(&run->last_point, memory_order_relaxed);
}

static void run_observed(td_worker *worker, const td_step *step) {
  for (const td_step *next; step; step = next) {
    next = step->run(worker, step);
    if (worker->checker && !step->is_jump) td_check_step(worker->checker, step);
    if (worker->watcher && !td_watch(worker->watcher, step)) return;
  }
}

static inline void run_steps(td_worker *worker, const td_step *step) {
  if (worker->checker || worker->watcher) run_observed(worker, step);
  else
    while (step) step = step->run(worker, step);
}

static void run_share(td_worker *worker, td_share *share, int64_t batch) {
  td_grid_run *run = worker->run;
  const td_interp_plan *plan = run->plan;
  bool may_fast_forward = td_allows_fast_forward(run);
  for (int64_t first; (first = atomic_fetch_add(&share->next, batch)) < share->end;) {
    int64_t end = td_smaller(first + batch, share->end);
    for (worker->point = first; worker->point < end; worker->point++) {
      if (!td_poll(worker)) return;
      int64_t indices[TD_MAX_RANK];
      td_locate_point(run, worker->point, indices);
      for (int axis = 0; axis < plan->grid_rank; axis++)
        worker->values[plan->axes[axis]->id].bits = (td_bits)indices[axis];
      if (worker->checker) td_check_point(worker->checker);
      run_steps(worker, run->listing->point);
      int64_t from = worker->point;
      if (may_fast_forward) td_fast_forward(worker, end);
      if (run->debug.on_progress) run->done += 1 + worker->point - from;
    }
  }
}

/* A thread starts on the same points at every call, so that it finds their data in its own caches. Then it helps. */
static void run_points(td_worker *worker, int thread_count) {
  td_grid_run *run = worker->run;
  int64_t batch = td_larger(1, run->point_count / thread_count / BATCHES_PER_THREAD);
  for (int n = 0; n < thread_count; n++) run_share(worker, &run->shares[(worker->number + n) % thread_count], batch);
}

/* Runs the steps ahead of the grid, or its share of the points among so many threads, or both. The caller may have
   chosen another rounding, or to flush subnormals, but a kernel's results are defined. */
static void work(td_worker *worker, bool runs_prologue, int thread_count) {
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  jmp_buf guard;
  worker->arena.guard = &guard;
  if (setjmp(guard)) {
    td_stop(worker, TD_ERR_MEMORY);
  } else {
    if (runs_prologue && worker->run->shadows) worker->checker = td_checker_new(worker);
    if (runs_prologue) run_steps(worker, worker->run->listing->steps);
    if (thread_count) run_points(worker, thread_count);
  }
  fesetenv(&callers);
}

static td_memory memory_of_array(const td_array *array) {
  int size = td_sizes[array->dtype];
  td_span span = td_array_span(array);
  td_memory memory = {0};
  memcpy(memory.shape, array->shape, (size_t)array->rank * sizeof *array->shape);
  if (span.low == span.high) return memory;
  memory.data = td_array_address(array);
  memory.low = (uintptr_t)array->data + (uintptr_t)span.low;
  memory.high = (uintptr_t)array->data + (uintptr_t)span.high;
  for (int d = 0; d < array->rank; d++) memory.strides[d] = array->shape[d] > 1 ? array->strides[d] * size : 0;
  return memory;
}

static void describe_arrays(td_grid_run *run, td_arena *arena) {
  int count = run->plan->ir->signature->operand_count;
  run->arrays = TD_NEW(arena, td_memory, count);
  for (int n = 0; n < count; n++) run->arrays[n] = memory_of_array(run->binding->arrays[n]);
  for (td_memory *array = run->arrays; array < run->arrays + count; array++)
    for (int n = 0; n < count; n++)
      if (array->low < run->arrays[n].high && run->arrays[n].low < array->high) array->shares |= (uint64_t)1 << n;
}

static void equip(team *t, td_worker *worker) {
  const td_interp_plan *plan = t->run.plan;
  int64_t work_bytes = plan->work_bytes;
  if (t->run.options.order)
    TD_WALK(node, &plan->ir->top) work_bytes = td_larger(work_bytes, td_work_bytes(node, t->run.options.order));
  int64_t value_bytes = td_round_up(plan->ir->node_count * (int64_t)sizeof(td_value), 64);
  int64_t spare_bytes = td_round_up(TD_SPARE_TILES * plan->largest_tile * (int64_t)sizeof(td_bits), 64);
  int64_t cleared_bytes = value_bytes + t->run.listing->group_bytes;
  /* Not from the arena, which would clear it all, though most kernels touch little of the spare tiles. */
  char *workspace = malloc((size_t)(cleared_bytes + t->run.listing->buffer_bytes + work_bytes + spare_bytes + 192));
  if (!workspace) longjmp(*t->arena.guard, TD_ERR_MEMORY);
  *worker = (td_worker){.run = &t->run, .number = t->worker_count, .workspace = workspace};
  worker->values = memset(workspace + (64 - (uintptr_t)workspace % 64), 0, (size_t)cleared_bytes);
  worker->groups = (char *)worker->values + value_bytes;
  worker->buffers = (char *)worker->values + cleared_bytes;
  worker->spare = worker->buffers + t->run.listing->buffer_bytes;
  worker->work = worker->spare + spare_bytes;
  for (td_value *value = worker->values; value < worker->values + plan->ir->node_count; value++)
    value->tile.data = (char *)&value->bits;
  t->worker_count++;
}

static int most_threads(const td_grid_run *run) {
  if (is_forked_child || run->plan->is_serial || run->debug.on_op || run->debug.on_window) return 1;
  if (run->options.checked && run->plan->picks_atomically) return 1; /* one checker follows which element leads */
  return (int)td_smaller(run->options.threads > 0 ? run->options.threads : td_interp_threads(), MOST_THREADS);
}

/* What a thread met past a finding that stops the run, another number of threads would never have run. */
static void gather_faults(team *t) {
  td_faults all = {0};
  int64_t last = t->run.last_point < 0 ? INT64_MAX : t->run.last_point;
  for (const td_worker *worker = t->workers; worker < t->workers + t->worker_count; worker++)
    for (int n = 0; n < worker->faults.count; n++)
      if (worker->faults.items[n].when <= last) td_record_fault(&t->arena, &all, &worker->faults.items[n]);
  t->workers->faults = all;
}

static td_status conclude(team *t, td_error *err) {
  td_grid_run *run = &t->run;
  td_worker *first = t->workers;
  td_status stopped = TD_OK;
  first->arena.guard = t->arena.guard;
  for (const td_worker *worker = first; worker < first + t->worker_count; worker++) {
    if (worker->status == TD_ERR_MEMORY) return td_out_of_memory(err);
    if (worker->status && stopped != TD_ERR_CANCELLED) stopped = worker->status;
  }
  gather_faults(t);
  if (run->shadows) td_check_end(first, !stopped && !run->chosen);

  td_findings *findings = first->faults.count ? td_findings_new(&first->faults, run->plan->ir->signature) : NULL;
  if (first->faults.count && !findings) return td_out_of_memory(err);
  td_status status = TD_OK;
  int others = td_findings_count(findings) - 1;
  if (stopped == TD_ERR_CANCELLED)
    status = td_fail_at(err, stopped, (td_loc){0}, run->plan->ir->signature->name, "a callback stopped the call");
  else if (others > 0)
    status = td_fail(err, TD_ERR_FINDING, "%s\n(and %d more finding%s)", td_findings_at(findings, 0)->report, others,
                     others == 1 ? "" : "s");
  else if (findings) status = td_fail(err, TD_ERR_FINDING, "%s", td_findings_at(findings, 0)->report);
  if (run->debug.findings) *run->debug.findings = findings;
  else td_findings_free(findings);
  return status;
}

static td_status run_team(team *t, td_error *err) {
  td_arena *arena = &t->arena;
  TD_GUARD(arena, err);
  td_grid_run *run = &t->run;
  int threads = most_threads(run);
  describe_arrays(run, arena);
  t->workers = TD_NEW(arena, td_worker, threads);
  td_worker *first = t->workers;
  equip(t, first);
  first->arena.guard = arena->guard;
  first->reports_progress = run->debug.on_progress != NULL;
  if (first->reports_progress) run->next_progress = td_now() + PROGRESS_SECONDS;
  if (run->options.checked) td_check_start(first);
  if (run->debug.on_op || run->debug.on_window) first->watcher = td_watcher_new(first);
  work(first, true, 0);
  if (first->status) return conclude(t, err);
  TD_TRY(td_choose_points(first, arena, err));

  if (run->options.threads <= 0 && run->point_count < WORTH_THREADS / (run->plan->cost + 1)) threads = 1;
  threads = (int)td_larger(1, td_smaller(threads, run->point_count));
  while (t->worker_count < threads) equip(t, &t->workers[t->worker_count]);
  run->shares = TD_NEW(arena, td_share, threads);
  for (int n = 0; n < threads; n++) {
    run->shares[n].next = n ? run->shares[n - 1].end : 0;
    run->shares[n].end = run->shares[n].next + (run->point_count + n) / threads;
  }
  if (threads == 1) {
    work(first, false, 1);
  } else {
#pragma omp parallel num_threads(threads)
    work(&t->workers[omp_get_thread_num()], omp_get_thread_num() > 0, threads);
  }
  return conclude(t, err);
}

td_status td_interp_run(const td_interp_plan *plan, const td_binding *binding, const td_interp_options *options,
                        td_error *err) {
  const td_order *order = options ? options->order : NULL;
  if (order && order->approximator == TD_BY_SPECIAL_UNIT && plan->by_special_unit) plan = plan->by_special_unit;
  team t = {.run = {.plan = plan, .binding = binding, .last_point = INT64_MAX}};
  td_grid_run *run = &t.run;
  if (options) run->options = *options;
  TD_TRY(td_read_options(&run->debug, sizeof run->debug, run->options.debug, "td_debug", err));
  if (run->debug.findings) *run->debug.findings = NULL;
  bool is_checking = run->options.checked || run->debug.on_window;
  run->listing = &plan->listings[run->debug.on_op ? TD_FOR_WATCHING : is_checking ? TD_FOR_CHECKING : TD_FOR_SPEED];

  td_status status = run_team(&t, err);
  for (int n = 0; n < t.worker_count; n++) {
    free(t.workers[n].workspace);
    td_arena_free(&t.workers[n].arena);
    td_arena_free(&t.workers[n].passing);
  }
  td_arena_free(&t.arena);
  return status;
}
