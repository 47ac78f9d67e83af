/* What a thread records of each thing that it finds wrong. Faults become findings once the run is over.

   A new finding needs a td_finding_kind in tandem/debug.h, a row in interp/messages.c, and a call of td_record_fault
   from interp/check/, where td_check_step sees every op. One that matters only if its value is used is a td_taint_kind.
 */
#ifndef TD_INTERP_FAULTS_H
#define TD_INTERP_FAULTS_H

#include "core/ir/ir.h"
#include "tandem/debug.h"

struct td_worker;

/* Where a tainted value becomes a finding. */
typedef enum td_sink_kind { TD_NO_SINK, TD_SINK_STORE, TD_SINK_ADDRESS, TD_SINK_CONTROL } td_sink_kind;

/* The fields that td_finding also has mean the same. */
typedef struct td_fault {
  td_finding_kind kind;
  const td_node *node, *other;
  const td_node *ref; /* a WINDOW or a SCRATCH, or NULL */
  int64_t when;       /* the parallel point's place in the run */
  int dim;
  td_coords point, other_point, in_block, in_array;
  int64_t count;
  td_sink_kind sink;
  const td_node *corrupted_at; /* of padding: the op whose result it changed, or NULL */
  bool is_mean;                /* that op divides a sum by the number of its terms */
  bool is_nan;                 /* else an infinity */
  int64_t index, high;         /* what was out of range, and the end of the range; or a loop's step */
  double operands[2];          /* of the op that went wrong */
} td_fault;

typedef struct td_faults {
  td_fault *items;
  int count;
} td_faults;

/* One occurrence, at the worker's grid point, with no element or ref. */
td_fault td_fault_at(const struct td_worker *worker, td_finding_kind kind, const td_node *node);
/* Folds it into a fault of the same kind, line and ref if there is one. The earlier of the two stands for both. */
void td_record_fault(td_arena *arena, td_faults *faults, const td_fault *fault);
/* The earliest first. There must be some. */
void td_sort_faults(td_faults *faults);

#endif
