/* Box accesses. Kernels say "this block" with edge masks, with tiles of indices and with pointer arithmetic. The boxed
   form is a bound form that gives the same results, and says it with starts, steps and bounds:

   - A mask's bounds along axes become LOW and HIGH, and a select of a constant under that mask becomes the fill.
   - A start that is a tile loses its constant stride along an axis to that dimension's step. What is left is a scalar,
     or else a row gather: a tile that does not vary along that axis.
   - An integer variable that a loop advances evenly is computed from the loop's index.
   - Where an index into a flat array is a sum of coordinates times strides, the access goes to a strided view of it.
   - In a kernel on pointers, a loop of one step becomes its body, and a bound that cuts nothing goes.

   Some of this holds only for some calls, such as those whose i32 offsets do not wrap. A form that was made for a call
   lists the tests that decided it, and serves each call that gives them the same answers.

   It has no REF_LOW or REF_HIGH, and may hold nodes that nothing uses. The checked mode and the proofs read the plain
   form, in which each op is the one that the author wrote. */
#ifndef TD_BLOCKSPEC_BOXES_H
#define TD_BLOCKSPEC_BOXES_H

#include "blockspec/binding.h"
#include "blockspec/blockspec.h"

typedef struct td_boxed {
  const td_ir *ir; /* its signature adds an operand for each view, and sizes for their layouts */
  const td_signature *plain;
  int64_t largest_size;
  bool rests_on_tests; /* the call passed some, so it is not the form that serves every call */
  uint64_t accessed;   /* a bit for each operand that an access reaches directly */
  struct td_host_test *tests;
  struct td_strided_view **views;
  const td_node **symbols; /* the SIZEs and SCALARs of the plain form */
  int test_count, view_count, symbol_count;
} td_boxed;

/* No size and no parallel axis's extent may be over `largest_size`. With no binding the form makes no test and no view,
   and serves every such call. It lives in `arena`, whose guard must be set, and shares the origins of `bound`. */
const td_boxed *td_find_boxes(td_arena *arena, const td_ir *bound, int64_t largest_size, const td_binding *binding);

/* A boxed form must not be boxed again, since its masks no longer say all that they did. It alone has ranges. */
static inline bool td_is_boxed(const td_ir *bound) { return bound->ranges != NULL; }

/* Whether td_find_boxes would make this very form for `binding`, whose arrays it does not read. If so, it has set the
   sizes of the views. `arena` is for its working, and needs its guard. */
bool td_boxes_suit(td_arena *arena, const td_boxed *boxed, td_binding *binding);

typedef struct td_boxed_binding {
  td_binding binding;
  td_array views[TD_MAX_OPERANDS];
} td_boxed_binding;

/* The binding for the form's signature, from one that suits it: that one itself, if the form has no views. */
const td_binding *td_bind_views(const td_boxed *boxed, const td_binding *binding, td_boxed_binding *room);
/* A bit for each view of an array that may be written and that is reached in another way too, and for those ways. */
uint64_t td_views_that_meet(const td_boxed *boxed);

#endif
