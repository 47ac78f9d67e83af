#include "interp/check/check.h"

#include "interp/access.h"

struct td_checker {
  td_worker *worker;
};

void td_check_start(td_worker *worker) { worker->run->shadows = td_arena_alloc(&worker->arena, 1, 1); }

td_checker *td_checker_new(td_worker *worker) {
  td_checker *checker = TD_NEW(&worker->arena, td_checker, 1);
  checker->worker = worker;
  return checker;
}

void td_check_step(td_checker *checker, const td_step *step) {
  td_worker *worker = checker->worker;
  const td_node *window = step->node;
  if (window->op != TD_OP_WINDOW) return;
  const td_memory *array = &worker->run->arrays[window->args[0]->attrs.index];
  for (int d = 0; d < window->type.rank; d++)
    if (!array->shape[d]) return;
  for (int d = 0; d < window->type.rank; d++) {
    int64_t start = td_window_first(worker, window, d);
    if (start < array->shape[d] + window->attrs.steps[d] &&
        start > -window->attrs.starts[d] - td_window_side(worker, window, d))
      continue;
    td_fault fault = td_fault_at(worker, TD_FINDING_WINDOW_OUT_OF_RANGE, window);
    fault.ref = window;
    fault.dim = d;
    fault.index = start;
    fault.high = array->shape[d];
    fault.in_array.rank = window->type.rank;
    for (int n = 0; n < window->type.rank; n++) fault.in_array.at[n] = td_window_first(worker, window, n);
    td_record(&worker->arena, &worker->faults, &fault);
    return;
  }
}

void td_check_end(td_worker *worker, bool is_complete) { (void)worker, (void)is_complete; }
