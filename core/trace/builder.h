/* The tracer's state, and what its files share. An error jumps back to the public function that was entered, so the
   code under those functions checks nothing. No jump ever crosses the user's own frames. */
#ifndef TD_CORE_TRACE_BUILDER_H
#define TD_CORE_TRACE_BUILDER_H

#include "core/base/integer.h"
#include "core/ir/number.h"
#include "core/ir/numbering.h"
#include "core/ir/text/print.h"
#include "core/ir/trace.h"
#include "core/ir/verify.h"

/* Where a call gives a size: the extent of array `name` along `axis`, or the number `name` if that is -1. */
typedef struct td_size_source {
  const char *name;
  int axis;
} td_size_source;

/* A value of sizes that the trace has taken for a constant. */
typedef struct td_pin {
  const td_node *node;
  td_bits bits;
  const char *text;
  td_loc loc;
} td_pin;

/* A require that may have arisen inside a region, and is recorded at the end. */
typedef struct td_requirement {
  const td_node *condition;
  const char *text;
  td_loc loc;
} td_requirement;

/* A td_strided, or once it has been indexed, the elements that were picked. */
typedef struct td_strided_ref {
  td_node *under; /* the flat ref, or the gather from it */
  td_node *offset, *shape[TD_MAX_RANK], *strides[TD_MAX_RANK];
  td_node *inside; /* which of the picked elements lie in the shape; NULL until it is indexed */
} td_strided_ref;

typedef struct td_traced_node {
  td_node *node;
  const char *entry;             /* the macro that made it */
  bool is_on_host;               /* see td_trace_is_on_host */
  bool is_wide_data;             /* it has 64 bits because data or a cast has, and not just because indices do */
  bool has_wide_sum;             /* it is of 64 bits, and comes from a sum of integers that may not fit in 32 */
  const td_strided_ref *strided; /* of a ref that stands for one; else NULL */
  uint64_t digest;               /* equal in two traces if it is made in the same way */
} td_traced_node;

struct td_builder {
  td_arena *arena;
  jmp_buf guard;
  td_error error;
  const td_arg *args;
  const void *user;

  const char *entry; /* the macro that is running, without its td_ */
  td_loc loc;
  const char **files;
  int file_count;

  bool is_elementwise; /* see td_trace_elementwise */
  bool is_exact;       /* numbers alone are i64 or f64 */

  td_ir *ir;
  td_signature *signature;
  td_traced_node *nodes; /* by id */
  int node_count;
  uint64_t epoch; /* changes at each effect; loads within one epoch are shared */

  struct td_open_region {
    td_region *region;
    uint32_t serial;      /* a handle carries this, and is stale once no open region has it */
    int opener, first_op; /* the number of its owner among the ops that are counted, and of the first in it */
    int passes;           /* of a loop that is traced again */
    td_loc jump;          /* of a `continue` that left a TD_WHEN in it */
  } open[TD_MAX_NESTING + 1];
  int depth;
  uint32_t last_serial;

  td_loc jump;            /* of a `continue` that nothing has followed yet */
  td_text_place furthest; /* that C has come in the innermost TD_WHEN */

  bool is_traced_once;
  struct td_retrace *retrace; /* NULL in the first trace */
  struct td_first_op *first_ops;
  int op_count, first_op_count, statement_count;

  struct td_question *questions;
  td_pin *pins;
  td_requirement *requirements;
  int question_count, pin_count, requirement_count;
  td_size_source sources[TD_MAX_SIZES];
};

/* Of the body that this thread is running, for statements that have no value to find it by; or NULL. */
extern _Thread_local td_builder *td_running_builder;

/* Starts a public function, which returns `failure` if the builder has failed or now does. */
#define TD_ENTER(b, loc, entry, failure)           \
  do {                                             \
    if (!(b) || (b)->error.status) return failure; \
    if (setjmp((b)->guard)) {                      \
      td_note_failure(b);                          \
      return failure;                              \
    }                                              \
    td_begin_entry(b, loc, entry);                 \
  } while (0)

void td_begin_entry(td_builder *b, td_loc loc, const char *entry);
void td_note_failure(td_builder *b);
/* Gives a zeroed builder an empty kernel. It allocates, so it comes after TD_ENTER. */
void td_start_kernel(td_builder *b, const char *name);
/* Starts the kernel and calls its body. The arena's guard is then the builder's. */
void td_run_body(td_builder *b, const td_kernel_desc *kernel);
/* Fails with TD_ERR_KERNEL, or for the call's fault with TD_ERR_ARGUMENT. */
_Noreturn void td_reject_as(td_builder *b, td_status status, const char *format, ...) TD_PRINTF(3);
#define td_reject(b, ...) td_reject_as(b, TD_ERR_KERNEL, __VA_ARGS__)
#define td_reject_argument(b, ...) td_reject_as(b, TD_ERR_ARGUMENT, __VA_ARGS__)
/* Makes the next failure point at the line and the macro that made `node`. */
void td_blame(td_builder *b, const td_node *node);

/* For an op that is not elementwise. */
void td_refuse_in_template(td_builder *b);

/* A copy of a name that the text form can hold. */
const char *td_keep_name(td_builder *b, const char *name);
/* Fails if an operand, a size or a scalar has this name. */
void td_claim_name(td_builder *b, const char *name);
/* Copies options of any `size`, or NULL, into a struct of this version. */
void td_read_op_options(td_builder *b, void *to, size_t size, const void *from);

/* Checks `model` against the rules, and adds it to the innermost open region unless an equal node is there to use. */
td_node *td_record(td_builder *b, td_node model);
#define TD_ARGS(...) .arg_count = TD_COUNT(((td_node *[]){__VA_ARGS__})), .args = ((td_node *[]){__VA_ARGS__})

/* Handles. */
static inline td_builder *td_either_builder(td_builder *a, td_builder *b) { return a ? a : b; }
static inline td_val td_invalid(td_builder *b) { return (td_val){.builder = b, .kind = TD_VAL_INVALID}; }
static inline td_ref td_invalid_ref(td_builder *b) { return (td_ref){b, -1}; }
static inline td_tuple td_invalid_tuple(td_builder *b, int count) {
  td_tuple tuple = {.count = (int)td_smaller(td_larger(count, 0), TD_MAX_TUPLE)};
  for (int n = 0; n < TD_MAX_TUPLE; n++) tuple.at[n] = td_invalid(b);
  return tuple;
}
/* What a question about a shape gives after an error: something that a body can go on with. */
static inline td_dims td_invalid_dims(void) { return (td_dims){1, true, {td_int_number(1)}}; }
td_val td_val_of(td_builder *b, const td_node *node);
td_ref td_ref_of(td_builder *b, const td_node *node);
td_node *td_ref_node(td_builder *b, td_ref ref);
/* One that is no td_strided, nor a part of one. */
td_node *td_plain_ref_node(td_builder *b, td_ref ref);
/* A number becomes `dtype`, or i32 or f32 if that is TD_NO_DTYPE. Any other value keeps its own. */
td_node *td_node_of(td_builder *b, td_val x, td_dtype dtype);
/* An integer of any shape, as i64. */
td_node *td_index_node(td_builder *b, td_val x);
/* `axis` counted from 0, where it may count from the end of `rank`. */
int td_axis_in(td_builder *b, int axis, int rank);
/* The same for what td_axes gives. */
unsigned td_axes_in(td_builder *b, uint32_t given, int rank);

/* values.c */
td_node *td_constant(td_builder *b, td_dtype dtype, td_bits bits);
td_node *td_convert(td_builder *b, td_node *x, td_dtype dtype);
/* Operands that already agree in dtype; their shapes broadcast. Those past the op's arity are NULL. */
td_node *td_elementwise_op(td_builder *b, td_op op, td_node *x, td_node *y, td_node *z);
static inline td_node *td_unary_op(td_builder *b, td_op op, td_node *x) {
  return td_elementwise_op(b, op, x, NULL, NULL);
}
static inline td_node *td_binary_op(td_builder *b, td_op op, td_node *x, td_node *y) {
  return td_elementwise_op(b, op, x, y, NULL);
}
void td_need_dtype(td_builder *b, td_dtype dtype);
/* A seed or a counter, as u64. */
td_node *td_random_key(td_builder *b, td_val x);
/* The radius in Box and Muller's method. */
td_node *td_normal_radius(td_builder *b, td_node *uniform);

/* reductions.c */
/* A REDUCE or a SCAN along each of `axes`, the last first. */
td_node *td_fold_axes(td_builder *b, td_op op, td_op combine, td_node *x, unsigned axes);
td_node *td_dot_of(td_builder *b, td_node *x, td_node *y, const td_dot_options *given);

/* rearrange.c */
/* Each element's index, as i32; and whether `index test bound` holds of it. */
td_node *td_index_along(td_builder *b, const td_type *shape, int axis);
td_node *td_index_is(td_builder *b, const td_type *shape, int axis, td_op test, int32_t bound);
td_node *td_slice_along(td_builder *b, td_node *x, int axis, int32_t start, int32_t count, int32_t step);
td_node *td_flipped(td_builder *b, td_node *x, unsigned axes);
td_node *td_padded_to_power_of_two(td_builder *b, td_node *x, int axis, td_node *fill, bool in_front);

/* convert.c */
td_traced_node td_describe_node(const td_builder *b, td_node *node);

/* refs.c. The VIEW that td_at would record. `args` has room for its arguments. */
td_node td_view_model(td_builder *b, td_node *ref, const td_index *indices, int count, td_node **args);

/* strided.c. td_at, of a td_strided that has not been indexed. */
td_node *td_part_of_strided(td_builder *b, td_node *ref, const td_index *given, int count);

/* statement.c */
/* Fails if a `continue` would have skipped an effect that is recorded now. */
void td_refuse_skipped_effect(td_builder *b);

/* retrace.c */
uint64_t td_digest(const td_builder *b, const td_node *node);
/* Notes an op that is not pure, or compares it with the first trace's. */
void td_count_op(td_builder *b, const td_node *node);
/* For the innermost statement: at the start of a part, at its end, and once that is its last. */
bool td_skips_part(td_builder *b);
bool td_repeats_part(td_builder *b, td_val *region);
void td_end_part(td_builder *b);
/* Fails the builder, which has run the body, if a C variable carries state across one of its statements. */
void td_check_statements(td_builder *b, const td_kernel_desc *kernel);

/* unused.c */
void td_drop_unused(td_builder *b);

/* tiles.c */
/* Widens `*shape` to what it and `other` broadcast to. */
void td_join_shapes(td_builder *b, td_type *shape, const td_type *other);
td_node *td_reshaped(td_builder *b, td_node *x, const td_type *shape);
td_node *td_spread(td_builder *b, td_node *x, const td_type *shape);
/* The same, but that NULL and rank 0 stay as they are. */
td_node *td_beside(td_builder *b, td_node *x, const td_type *shape);
td_type td_with_new_axis(td_builder *b, td_type type, int axis, int32_t side);
/* With no axes, swaps the last two. */
td_node *td_permuted(td_builder *b, td_node *x, const int *axes, int count);
td_node *td_concatenated(td_builder *b, td_node *x, td_node *y, int axis);
void td_need_count(td_builder *b, const char *what, int count, int most);
void td_read_permutation(td_builder *b, const td_type *type, const int *axes, int count, int8_t *result);

/* questions.c */
td_node *td_extent_node(td_builder *b, const char *operand, int axis);
/* Notes that `size`, if it is a size alone, can be read from an operand's shape. */
void td_note_source(td_builder *b, const td_node *size, const char *operand, int axis);
int td_ask_rank(td_builder *b, const char *operand);
td_dtype td_ask_dtype(td_builder *b, const char *operand);
/* The value of a constant, or of an i64 made of sizes, which this pins. */
int64_t td_pinned_value(td_builder *b, const td_node *node);
/* The same as a side of a tile. Sizes that give 0 give a side of 1, which hangs over the empty array. */
int32_t td_pinned_side(td_builder *b, const td_node *node);
/* td_require from any region, of a condition on sizes and scalars. */
void td_require_at_launch(td_builder *b, const td_node *condition, const char *text);
/* Records those, and a require for each pin, so that the IR alone says what it assumes. */
void td_record_requirements(td_builder *b);
void td_need_operands_of_extents(td_builder *b);

/* control.c */
/* Goes on in another region of the innermost owner, or in the same anew. Handles made so far in it go stale. */
void td_switch_to(td_builder *b, td_region *region);
/* Fails unless the innermost open region belongs to `owner`, or is the top one if that is NULL. */
void td_need_closed(td_builder *b, const td_node *owner);

#endif
