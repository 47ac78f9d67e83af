/* Windows that miss their array. */
#include "core/ir/ref.h"
#include "interp/check/checker.h"

void td_check_window(td_checker *checker, const td_node *window) {
  td_worker *worker = checker->worker;
  const td_memory *array = &worker->run->arrays[window->args[0]->attrs.index];
  bool *is_lost = &checker->taints[window->id].is_lost;
  *is_lost = array->low == array->high;
  bool may_miss = td_defines_fill(window->origin);
  for (int d = 0; d < window->type.rank && !*is_lost; d++) {
    int64_t start = td_window_first(worker, window, d);
    bool is_tainted = td_check_scalar(checker, window, window->args[1 + d], TD_SINK_ADDRESS);
    if (may_miss) continue;
    *is_lost = start >= array->shape[d] + window->attrs.halo_end[d] ||
               start <= -window->attrs.halo[d] - td_window_side(worker, window, d);
    if (!*is_lost || is_tainted) continue;
    td_fault fault = td_fault_at(worker, TD_FINDING_WINDOW_OUT_OF_RANGE, window);
    fault.ref = window;
    fault.dim = d;
    fault.index = start;
    fault.high = array->shape[d];
    fault.in_array.rank = window->type.rank;
    for (int n = 0; n < window->type.rank; n++) fault.in_array.at[n] = td_window_first(worker, window, n);
    td_record_fault(&worker->arena, &worker->faults, &fault);
  }
}
