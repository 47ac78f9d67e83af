/* What the parts of td_find_boxes share. It copies the plain form in order, and rewrites each access on the way. */
#ifndef TD_BLOCKSPEC_BOXING_H
#define TD_BLOCKSPEC_BOXING_H

#include "blockspec/boxes.h"
#include "blockspec/lanes.h"
#include "blockspec/polynomial.h"
#include "core/ir/range.h"
#include "core/ir/shorthand.h"

/* Modest values can be scaled and added to a coordinate with no overflow. */
#define TD_MODEST_LIMIT ((int64_t)1 << 44)
#define TD_MODEST ((td_range){-TD_MODEST_LIMIT, TD_MODEST_LIMIT, 0, false})
#define TD_NATURAL ((td_range){0, INT64_MAX, 0, false})

/* An unknown of a polynomial: a value that is not taken apart, or else an element's index along one axis. */
typedef struct td_factor {
  td_node *node; /* NULL for an index */
  td_lane_map lanes;
  unsigned axes; /* a bit for each axis of the access along which it varies */
} td_factor;

/* All that a form takes from its call, it learns by one of these. */
typedef struct td_host_test {
  enum {
    TD_KEEPS_TO_RANGE, /* `node` lies in `wanted`, and does not wrap */
    TD_HAS_ONE_VALUE,  /* the host knows `node` exactly */
    TD_VIEW_FITS,
    TD_VIEW_FITS_UNCUT /* no element that takes part lies outside the array */
  } kind;
  const td_node *node;
  td_range wanted;
  const struct td_strided_view *view;
  bool passed;
} td_host_test;

typedef struct td_boxing {
  td_ir *ir; /* its ranges hold in every call */
  td_boxed *boxed;
  td_signature *signature;
  td_node *grid;
  td_node **copies;       /* by plain id */
  td_ranges *call_ranges; /* NULL with no binding */
  const td_binding *binding;
  bool follows_call;             /* it has a binding, and the kernel works on pointers */
  struct td_variable *variables; /* by plain id */
  const td_node **scratches;     /* the plain ones whose values may be followed */
  int scratch_count;

  /* Of the access that is being rewritten. Unknown 1 + n is the index along axis n. */
  td_type shape;
  td_factor *factors;
  int factor_count, fuel;
} td_boxing;

/* Room for the arguments of an access that is not yet a node. */
typedef td_node *td_access_args[TD_ACCESS_DIMS + TD_MAX_RANK * TD_DIM_ARGS];

/* boxes.c. The copy of a plain node. A pure one that has none yet gets one now. */
td_node *td_boxed_copy(td_boxing *x, const td_node *plain);
/* These go through td_make_hoisted. */
td_node *td_box_op(td_boxing *x, td_op op, td_type type, int count, td_node *const *args);
td_node *td_box_binary(td_boxing *x, td_op op, td_node *a, td_node *b);
td_node *td_box_cast(td_boxing *x, td_node *value, td_dtype dtype);
td_node *td_box_broadcast(td_boxing *x, td_node *value, const td_type *shape);
/* Whether a node keeps to a range and does not wrap: in every call, or else in this one, which makes that a test. */
bool td_keeps_to(td_boxing *x, const td_node *node, td_range wanted);
bool td_is_surely(td_boxing *x, const td_node *condition, bool truth);
bool td_add_test(td_boxing *x, td_host_test test);

/* indices.c. A polynomial equals its node modulo 2^64. */
void td_begin_access(td_boxing *x, const td_type *shape);
td_poly td_index_poly(td_boxing *x, const td_node *node, td_lane_map lanes);
/* Of an access's elements along a dimension. It may differ from the node's for those that lie outside the memory. */
td_poly td_coordinate_poly(td_boxing *x, const td_node *access, int dim);
unsigned td_axes_varying(const td_boxing *x, td_poly value);
/* An i64 of rank 0, or of the access's shape. */
td_node *td_poly_node(td_boxing *x, td_poly value);
/* Gives a dimension with no axis that coordinate: as a start, and a step along an axis if it has one to spare. */
void td_set_coordinate(td_boxing *x, td_node *access, int dim, td_poly coordinate);
/* Whether no two elements of an access are at one place for want of a dimension along some axis. */
bool td_spans_its_tile(const td_node *access);

/* The operands of a division in which the dividend counts up by one along an axis, from a scalar. */
typedef struct td_run {
  int axis;
  td_node *first, *divisor; /* i64 scalars */
} td_run;

bool td_find_run(td_boxing *x, const td_node *division, td_lane_map lanes, td_run *run);
/* Whether it crosses a multiple of the divisor only after every `length` elements, which is a power of two. */
bool td_run_stays_whole(td_boxing *x, const td_run *run, int length);

/* extremes.c. A node whose range bounds the polynomial's from above or from below, and may do so more closely. */
td_node *td_extreme_node(td_boxing *x, td_poly value, bool is_upper);
bool td_is_natural_in_call(td_boxing *x, td_poly value);

/* settled.c. Whether every array is flat and whole, and a tile of indices reaches into one. */
bool td_works_on_pointers(const td_ir *plain);
/* Whether a node is a loop that takes just one step. */
bool td_runs_once(td_boxing *x, const td_node *plain);
/* A node without its broadcasts, and without the selects whose condition the host knows. */
const td_node *td_settled_choice(td_boxing *x, const td_node *plain);
/* For a boxed division of indices, one that divides once for many elements, or in 32 bits; else the node itself. */
td_node *td_settled_division(td_boxing *x, td_node *node);

/* masks.c. Moves what it can of an access's mask into its LOWs and HIGHs, of which any may be NULL for no bound. */
void td_bound_by_mask(td_boxing *x, td_node *access);

/* induction.c. Each takes a plain node. */
void td_find_variables(td_boxing *x, const td_ir *plain);
/* At the start and at the end of each region of `owner`. */
void td_cross_region(td_boxing *x, const td_node *owner, bool enters);
/* Sees each access to a scratch. For a READ whose value is known, gives that. */
td_node *td_follow_variable(td_boxing *x, const td_node *access);
void td_drop_unread_variables(td_boxing *x);

/* reloads.c */
void td_drop_reloads(td_boxing *x);

/* strided.c */
bool td_is_on_flat_array(const td_node *access);
/* Moves an access to a new view of its flat array, and returns that; or leaves it and returns NULL. */
const struct td_strided_view *td_try_view(td_boxing *x, td_node *access);
/* Sets a declared view's extents and strides in `sizes`, unless that is NULL. With `needs_all_inside`, the array's end
 * may cut nothing.
 */
bool td_view_fits(const struct td_strided_view *view, td_ranges *ranges, bool needs_all_inside, int64_t *sizes);

#endif
