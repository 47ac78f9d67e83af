/* What can be proved about the memory that a kernel touches. Where no proof is found, each gives the safe answer. They
   take some microseconds and allocate, so a warm call remembers what they said. `bound` is from td_bind_blocks; of
   `binding` they read the sizes and the scalars alone. */
#ifndef TD_BLOCKSPEC_PROOFS_H
#define TD_BLOCKSPEC_PROOFS_H

#include "blockspec/binding.h"
#include "core/ir/trace.h"

/* Makes each unmarked axis of a new trace parallel or sequential. Returns a line for each that says which and why, or
   NULL if there is none. The text is in `arena`, which is the trace's, and whose guard must be set. */
const char *td_infer_axes(td_arena *arena, td_trace *trace);

/* Sets bit n of `*outputs` if operand n is an output that aliases no input, and the call may leave an element of it
   unwritten or read one before writing it. */
td_status td_outputs_to_clear(const td_ir *bound, const td_binding *binding, uint64_t *outputs, td_error *err);

/* Whether the call gives the same results when `output` is the very view that `input` is: no element is read through
   `input` after, or while, it is written through `output`. */
td_status td_may_run_in_place(const td_ir *bound, const td_binding *binding, int input, int output, bool *may,
                              td_error *err);

/* Fails with TD_ERR_ARGUMENT if sizes and scalars alone put a window that the call uses, or a constant index, wholly
   outside its array, or a constant slice with no mask partly. */
td_status td_check_windows(const td_ir *bound, const td_binding *binding, td_error *err);

/* What is left of that for code that has no prover when it is called. Such a call is refused if `start` is below
   `least` or `start + reach` is past the array's end, unless the array is empty or one of `guards` does not run. */
typedef struct td_fixed_start {
  const td_node *array;
  td_node *start;
  td_loc loc;
  int64_t least, reach;
  const td_region **guards; /* of the IFs and FORs around the access that sizes and scalars decide */
  int dim, guard_count;
} td_fixed_start;

/* Leaves out those that their conditions keep inside the array at all sizes. */
td_fixed_start *td_fixed_starts(td_arena *arena, const td_ir *bound, int *count);

#endif
