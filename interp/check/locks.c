/* Order that atomics put between parallel points, as a lock or a counter of finished points does.

   An integer atomic releases what its point has done, and one whose result is used also acquires. A kernel that
   acquires runs its points one after another, so an access comes after an earlier point's if that point went on to
   release a word which this one has acquired. Words that one point both acquires and releases count as one, which makes
   that transitive. */
#include "interp/check/checker.h"

typedef struct word {
  struct word *same_as;
  int64_t acquirer; /* 1 + the last point that acquired it */
} word;

typedef struct release {
  int64_t point;
  word *word;
  int node;
} release;

struct td_locks {
  word *words[TD_MAX_OPERANDS]; /* by element, for each operand from which the kernel acquires */
  bool *is_used;                /* by node id */
  release *releases;            /* in the order of their points */
  int release_count;
  word *held; /* the last that was acquired */
};

static bool is_integer_atomic(const td_node *node) {
  return node && node->op == TD_OP_UPDATE && td_access_memory(node)->op == TD_OP_ARRAY &&
         td_dtype_in(node->type.dtype, TD_INTEGER);
}

td_locks *td_locks_new(td_arena *arena, const td_grid_run *run) {
  td_locks *locks = NULL;
  if (!run->plan->is_serial) return NULL;
  TD_WALK(user, &run->plan->ir->top)
    for (int n = 0; n < user->arg_count; n++) {
      const td_node *atomic = user->args[n];
      if (!is_integer_atomic(atomic)) continue;
      if (!locks) (locks = TD_NEW(arena, td_locks, 1))->is_used = TD_NEW(arena, bool, run->plan->ir->node_count);
      int operand = td_access_memory(atomic)->attrs.index;
      locks->is_used[atomic->id] = true;
      if (!locks->words[operand])
        locks->words[operand] = TD_NEW(arena, word, run->shadows->of_operand[operand]->elements);
    }
  return locks;
}

static word *leader(word *w) {
  while (w->same_as) w = w->same_as;
  return w;
}

static void note_release(td_worker *worker, td_locks *locks, word *w, int node) {
  release *last = locks->release_count ? &locks->releases[locks->release_count - 1] : NULL;
  if (!last || last->point != worker->point || last->word != w)
    TD_PUSH(&worker->arena, locks->releases, locks->release_count) = (release){worker->point, w, node};
  else if (node > last->node) last->node = node;
}

void td_follow_locks(td_worker *worker, const td_step *step, const td_memory *numbered) {
  td_locks *locks = worker->run->shadows->locks;
  if (!locks || !is_integer_atomic(step->node) || !locks->words[step->access->operand]) return;
  int64_t *elements = (int64_t *)(void *)td_spare(worker, 1);
  td_find_offsets(worker, step, numbered, elements);
  for (int64_t n = 0; n < step->access->count; n++) {
    if (elements[n] == TD_NOWHERE) continue;
    word *w = leader(&locks->words[step->access->operand][elements[n]]), *held = locks->held;
    if (held && held != w && held->acquirer == worker->point + 1) w->same_as = held, w = held;
    if (locks->is_used[step->id]) w->acquirer = worker->point + 1, locks->held = w;
    note_release(worker, locks, w, step->id);
  }
}

bool td_comes_after(const td_worker *worker, td_visit earlier) {
  const td_locks *locks = worker->run->shadows->locks;
  int64_t point = td_visit_point(earlier);
  int low = 0, high = locks ? locks->release_count : 0, count = high;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (locks->releases[middle].point < point) low = middle + 1;
    else high = middle;
  }
  for (; low < count && locks->releases[low].point == point; low++) {
    const release *r = &locks->releases[low];
    if (r->node >= td_visit_node(earlier) && leader(r->word)->acquirer == worker->point + 1) return true;
  }
  return false;
}
