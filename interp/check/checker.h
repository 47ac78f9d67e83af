/* The checked mode is a taint analysis. A bad element is no finding until it reaches a sink: an output, an address or
   control flow. Until then it carries a taint that says where it came from. A value with no such element has no taints
   at all, and costs nothing. interp/faults.h says how to add a finding. */
#ifndef TD_INTERP_CHECK_CHECKER_H
#define TD_INTERP_CHECK_CHECKER_H

#include "core/ir/scalar.h"
#include "interp/access.h"
#include "interp/check/check.h"
#include "interp/check/shadow.h"

/* Where two meet, the later in this list goes on. */
typedef enum td_taint_kind {
  TD_CLEAN,
  TD_MASKED,     /* a zero that a mask has put in place of padding: it can only count in a mean */
  TD_PADDED_SUM, /* a real sum with zeros of padding among its terms: right, unless it is divided by their number */
  TD_EMPTY_SUM,  /* a sum of nothing but padding: a right zero at a sink, and padding to any other fold */
  TD_PADDING,    /* it stands for an element past the array's edge, and is harmless where it changes nothing */
  TD_WRAPPED,    /* harmless unless it becomes an address */
  TD_NOT_FINITE, /* harmless once it gives a finite result */
  TD_CORRUPTED,  /* padding has changed it */
  TD_DIVIDED_BY_ZERO,
  TD_UNDEFINED, /* past the edge of an array whose fill is TD_POISON */
  TD_UNWRITTEN
} td_taint_kind;

/* A kind, the number of its origin, and its element in the tile there, from the top bits down. 0 is clean. */
typedef uint64_t td_taint;

static inline td_taint td_taint_of(td_taint_kind kind, int origin, int64_t element) {
  return (td_taint)kind << 60 | (td_taint)origin << 32 | (uint32_t)element;
}
static inline td_taint_kind td_kind_of(td_taint taint) { return (td_taint_kind)(taint >> 60); }
static inline int td_origin_number(td_taint taint) { return (int)(taint >> 32 & 0xfffffff); }
static inline td_taint td_worse(td_taint a, td_taint b) { return a > b ? a : b; }
static inline td_taint td_as_kind(td_taint taint, td_taint_kind kind) {
  return td_taint_of(kind, td_origin_number(taint), (uint32_t)taint);
}
/* Whether it can be a finding as it is. */
static inline bool td_is_suspect(td_taint taint) { return td_kind_of(taint) >= TD_PADDING; }
static inline bool td_is_padding(td_taint taint) {
  return td_kind_of(taint) == TD_PADDING || td_kind_of(taint) == TD_EMPTY_SUM;
}
static inline bool td_is_from_padding(td_taint taint) {
  return td_kind_of(taint) == TD_PADDING || td_kind_of(taint) == TD_CORRUPTED;
}

/* So many faulty elements of one op get an origin of their own, with their operands. The rest share the last. */
enum { TD_DESCRIBED = 32 };

/* One execution of the op that made a tainted element. */
typedef struct td_origin {
  const td_node *node, *corrupted_at;
  td_coords point;
  int64_t element; /* the one that the rest describes; -1 if it serves for any element of the tile */
  int64_t starts[TD_MAX_RANK], window[TD_MAX_RANK]; /* of an access */
  double operands[2];
  bool is_nan, is_mean;
} td_origin;

typedef struct td_locks td_locks;

/* What the threads share. */
typedef struct td_shadows {
  td_shadow *of_operand[TD_MAX_OPERANDS]; /* an aliased input has its output's; other inputs have none */
  const td_node *windows[TD_MAX_OPERANDS];
  bool *makes_address;       /* by node id */
  bool *has_other;           /* by node id: a READ whose masked lanes a select replaces */
  td_locks *locks;           /* NULL unless the kernel uses what an atomic returns */
  const td_node **stored_to; /* by node id: an ARRAY or a SCRATCH, or NULL */
} td_shadows;

/* What a whole value was computed from. */
typedef struct td_lineage {
  uint64_t arrays;     /* a bit for each operand whose elements reach it lane by lane */
  double terms;        /* the loaded elements summed in each of its own: 1 for other data, 0 if no load reaches it */
  int32_t padded_side; /* of the axis that was summed last, if that had padding; else 0 */
  int32_t divisor;     /* a constant by which each term was divided ahead of the sum; else 0 */
} td_lineage;

/* Of a value, or of the contents of a scratch or an output. */
typedef struct td_taints {
  td_lineage lineage;
  td_taint *elements;    /* row-major; allocated when first needed */
  bool is_tainted;       /* else `elements` means nothing */
  bool is_unwritten;     /* a scratch that nothing has written */
  bool is_copy;          /* a scratch whose taints are those of the value last stored: `tainted_count` is not known */
  bool is_lost;          /* a window that misses its array */
  int64_t tainted_count; /* of a scratch */
  td_taint padded_sum;   /* of an output, which has no `elements`: any such taint in what this point last stored */
  int last_origin;
} td_taints;

struct td_checker {
  td_worker *worker;
  td_taints *taints; /* by node id */
  bool has_taints;   /* any value has had one */
  td_origin *origins;
  int origin_count, origin_room, lasting_origins;
  uint64_t *spare_records[TD_MAX_OPERANDS];
  /* By element of an output: padding that has won an atomic minimum or maximum so far. NULL until some has. */
  td_taint *leading[TD_MAX_OPERANDS];
};

/* Reads a value's taints and elements in the row-major order of a tile, over which a scalar repeats. */
typedef struct td_reader {
  td_dtype dtype;
  const td_taint *taints;
  const char *elements;
  int taint_step, element_step;
} td_reader;

/* It may copy the elements to `spare`; if that is NULL only the taints can be read. */
td_reader td_reader_of(const td_checker *checker, const td_node *node, void *spare);
static inline td_taint td_taint_at(const td_reader *reader, int64_t n) {
  return reader->taints[n * reader->taint_step];
}
static inline td_bits td_read_bits(const td_reader *reader, int64_t n) {
  return td_load_bits(reader->elements + n * reader->element_step, td_sizes[reader->dtype]);
}
/* The bits with a float's sign cleared. */
static inline td_bits td_magnitude(td_dtype dtype, td_bits bits) {
  return td_dtype_in(dtype, TD_FLOAT) ? bits & ~((td_bits)1 << (8 * td_sizes[dtype] - 1)) : bits;
}
static inline int64_t td_signed_at(const td_reader *reader, int64_t n) {
  int spare = 64 - 8 * td_sizes[reader->dtype];
  return (int64_t)(td_read_bits(reader, n) << spare) >> spare;
}
static inline double td_number_at(const td_reader *reader, int64_t n) {
  return td_bits_to_double(reader->dtype, td_read_bits(reader, n));
}
static inline bool td_is_zero_at(const td_reader *reader, int64_t n) {
  return !td_magnitude(reader->dtype, td_read_bits(reader, n));
}

/* As numbers: zeros of either sign are equal, and so are two NaNs. */
bool td_same_number(td_dtype dtype, td_bits a, td_bits b);

static inline bool td_is_reduction(td_op op) { return op == TD_OP_REDUCE || op == TD_OP_SCAN || op == TD_OP_DOT; }
static inline td_lineage *td_lineage_of(const td_checker *checker, const td_node *node) {
  return &checker->taints[node->id].lineage;
}
/* Sets the lineage of the node that has just run, and of any scratch that it wrote. */
void td_follow_lineage(td_checker *checker, const td_node *node);
/* Whether an op's result is still a sum, and no mean, if an operand is one. */
bool td_keeps_sums(const td_node *node);
/* The taint of an element of a sum, given what it would be if the terms had not been divided by their number. */
td_taint td_judge_divided_terms(td_checker *checker, const td_node *sum, td_taint taint);
/* Whether this operand was loaded from the memory that the result goes back to. */
bool td_is_running_value(const td_checker *checker, const td_node *user, int arg);

static inline bool td_is_tainted(const td_checker *checker, const td_node *node) {
  return node && checker->taints[node->id].is_tainted;
}
/* Whether it is a fault for this value to overflow. Unsigned integers are meant to wrap. */
static inline bool td_must_not_wrap(const td_checker *checker, const td_node *node) {
  return checker->worker->run->shadows->makes_address[node->id] && td_dtype_in(node->type.dtype, TD_SIGNED);
}
/* The node's taints, all clean if it had none. Call td_settle_taints after changing them. */
td_taint *td_open_taints(td_checker *checker, const td_node *node);
void td_copy_taints(td_checker *checker, const td_node *to, const td_node *from);
void td_settle_taints(td_checker *checker, const td_node *node);

/* The number of a new origin at this op and grid point, whose other fields are zero. */
int td_new_origin(td_checker *checker, const td_node *node, int64_t element);
/* The same padding or padded sum, once it has changed a real result at `by`. Any other taint stays as it is. */
td_taint td_corrupted(td_checker *checker, td_taint padding, const td_node *by);

/* Counts tainted elements that reach a sink at one op, and records each run of them that has one cause. */
typedef struct td_sink {
  td_checker *checker;
  const td_node *at;
  td_sink_kind kind;
  td_taint first;
  int64_t count;
} td_sink;

void td_add_to_sink(td_sink *sink, td_taint taint);
void td_flush_sink(td_sink *sink);
/* Sets the fault's ref and coordinates from an access's starts and window, and an element of its tile. */
void td_place_fault(td_fault *fault, const td_origin *origin, int64_t element);

/* Sets the coordinates of a fault whose ref is a WINDOW from an element's row-major number in the array. */
void td_place_in_array(td_fault *fault, const td_grid_run *run, int64_t element);

static inline bool td_starts_unwritten(const td_operand *operand) {
  return operand->is_output && operand->alias < 0 && !operand->is_partial;
}

/* A scalar reaches a sink at `user`. Returns whether it is suspect. */
bool td_check_scalar(td_checker *checker, const td_node *user, const td_node *scalar, td_sink_kind sink);
void td_check_view(td_checker *checker, const td_node *node);
void td_check_elementwise(td_checker *checker, const td_node *node, bool has_tainted_argument);
/* REDUCE, SCAN and DOT. */
void td_check_reduction(td_checker *checker, const td_node *node);
/* A REDUCE or a SCAN that may overflow on its way to an index. */
void td_check_index_sum(td_checker *checker, const td_node *node);
void td_check_non_finite(td_checker *checker, const td_node *node);
void td_check_window(td_checker *checker, const td_node *window);
void td_check_access(td_checker *checker, const td_step *step);
/* Once the whole grid has run: padding that nothing overtook in an atomic minimum or maximum. */
void td_check_leading_padding(td_checker *checker, int operand);
void td_check_overlaps(td_worker *worker);

/* Notes an access to an output, and records races. Offsets in `numbered` count elements, and `box` is NULL if the
   access is no box. Returns whether it touched an element that this point had not written. It overwrites spare tiles 0
   to 2. */
bool td_check_races(td_checker *checker, const td_step *step, const td_memory *numbered, const td_box *box);

td_locks *td_locks_new(td_arena *arena, const td_grid_run *run);
/* Sees each access to an output. It overwrites spare tiles 0 and 1. */
void td_follow_locks(td_worker *worker, const td_step *step, const td_memory *numbered);
/* Whether atomics order what this point does now after that visit. */
bool td_comes_after(const td_worker *worker, td_visit earlier);

/* Whether the masked lanes of this READ are padding. */
static inline bool td_masks_with_padding(const td_grid_run *run, const td_node *read) {
  return run->debug.triton_rules && read->args[TD_ACCESS_MASK] && !run->shadows->has_other[read->id];
}

#endif
