/* Outputs that share bytes with another operand. Views may interleave without touching, so each byte is looked at. */
#include <stdlib.h>

#include "interp/check/checker.h"

/* One bit for each byte from an output's lowest to its highest. */
typedef struct footprint {
  uint8_t *bits;
  uintptr_t low, high;
  bool marks; /* else it only tests */
  int64_t index[TD_MAX_RANK];
  td_coords first; /* the first element that met a marked byte */
  int64_t count;
} footprint;

static void step_on(footprint *f, const td_memory *array, int rank, int size, int d, uintptr_t at) {
  if (d < rank) {
    int64_t extent = array->strides[d] || f->marks ? array->shape[d] : array->shape[d] > 0;
    for (f->index[d] = 0; f->index[d] < extent; f->index[d]++)
      step_on(f, array, rank, size, d + 1, at + (uintptr_t)(f->index[d] * array->strides[d]));
    return;
  }
  bool is_marked = false;
  for (uintptr_t byte = at - f->low, end = byte + (uintptr_t)size; byte != end; byte++) {
    if (byte >= f->high - f->low) continue;
    is_marked |= f->bits[byte / 8] >> byte % 8 & 1;
    f->bits[byte / 8] |= (uint8_t)(f->marks << byte % 8);
  }
  if (!is_marked || f->count++) return;
  f->first.rank = rank;
  memcpy(f->first.at, f->index, sizeof f->index);
}

/* Whether each stride clears all that the smaller ones span, which proves the elements distinct. */
static bool is_plainly_distinct(const td_memory *array, int rank, int size) {
  for (int d = 0; d < rank; d++) {
    int64_t span = size;
    for (int other = 0; other < rank; other++)
      if (other != d && llabs(array->strides[other]) <= llabs(array->strides[d]))
        span += llabs(array->strides[other]) * (array->shape[other] - 1);
    if (array->shape[d] > 1 && llabs(array->strides[d]) < span) return false;
  }
  return true;
}

static void compare(td_worker *worker, footprint *f, int output, int other) {
  const td_grid_run *run = worker->run;
  const td_operand *operand = &run->plan->ir->signature->operands[other];
  f->count = 0;
  f->marks = other == output;
  step_on(f, &run->arrays[other], operand->rank, td_sizes[operand->dtype], 0, (uintptr_t)run->arrays[other].data);
  if (!f->count) return;
  td_fault fault = td_fault_at(worker, TD_FINDING_OVERLAP, run->shadows->windows[output]);
  fault.ref = fault.node;
  fault.other = run->shadows->windows[other];
  fault.when = fault.point.rank = -1;
  fault.count = f->count;
  if (other == output) fault.in_array = f->first;
  td_record_fault(&worker->arena, &worker->faults, &fault);
}

void td_check_overlaps(td_worker *worker) {
  const td_grid_run *run = worker->run;
  const td_signature *signature = run->plan->ir->signature;
  for (int n = 0; n < signature->operand_count; n++) {
    const td_operand *output = &signature->operands[n];
    const td_memory *array = &run->arrays[n];
    if (!output->is_output || !run->shadows->windows[n] || array->low == array->high) continue;
    uint64_t suspects = 0;
    for (int other = 0; other < signature->operand_count; other++)
      if (other != output->alias && (other < n || !signature->operands[other].is_output) &&
          run->shadows->windows[other])
        suspects |= array->shares & (uint64_t)1 << other;
    if (!suspects && is_plainly_distinct(array, output->rank, td_sizes[output->dtype])) continue;
    footprint f = {TD_NEW(&worker->arena, uint8_t, (array->high - array->low) / 8 + 1), array->low,
                   .high = array->high};
    compare(worker, &f, n, n);
    for (int other = 0; other < signature->operand_count; other++)
      if (suspects >> other & 1) compare(worker, &f, n, other);
  }
}
