/* The integers of a bound form as polynomials, and proofs of inequalities between them. Where a range says how large
   one value gets, these relate values: that i * n + j < (i + 1) * n, whatever n is. Sums and products of i64 are taken
   not to wrap. */
#ifndef TD_BLOCKSPEC_SYMBOLIC_H
#define TD_BLOCKSPEC_SYMBOLIC_H

#include "blockspec/binding.h"
#include "blockspec/blockspec.h"
#include "blockspec/polynomial.h"

/* Here a loop is a POINT, a FOR or a WHILE. A set of loops has a bit for each parallel axis, and then one for each
   depth, from the outside in. The top bit stands for the position in a tile. */
typedef uint64_t td_loops;
#define TD_ALL_LOOPS (UINT64_MAX >> 1)
#define TD_LANES (~TD_ALL_LOOPS)

typedef enum td_unknown_kind {
  TD_OPAQUE,    /* the value of `node` */
  TD_COUNTER,   /* the steps that the loop `node` has made: from 0 to x / y */
  TD_LANE,      /* an element's index along an axis of an access: likewise */
  TD_QUOTIENT,  /* x / y rounded down, where y > 0 */
  TD_REMAINDER, /* of the same; the quotient is `tag` */
  TD_LESSER,    /* of x and y */
  TD_GREATER
} td_unknown_kind;

/* x and y have only earlier unknowns. */
typedef struct td_unknown {
  td_unknown_kind kind;
  const td_node *node;
  uint64_t tag; /* tells apart those that are otherwise alike */
  td_poly x, y;
  td_loops varies_with;
  bool is_natural, is_positive;
} td_unknown;

typedef struct td_prover {
  td_arena *arena;
  const td_ir *ir;
  const td_binding *binding; /* NULL, for proofs that hold at all sizes */
  const td_node *grid;
  td_unknown **unknowns; /* from 1 */
  td_poly **values;      /* by id, of scalars */
  td_loops *varies_with; /* by id */
  int unknown_count, depth, fuel;
} td_prover;

/* Polynomials that are at least 0. */
typedef struct td_inequalities {
  td_poly *items;
  int count;
} td_inequalities;

/* The element that an access touches, in terms of the loops around it and its lanes. */
typedef struct td_symbolic_element {
  const td_node *access;
  int rank;
  td_poly *coordinates;
  td_inequalities conditions; /* of the IFs around it, and of its mask */
  td_inequalities known;      /* those, and its bounds */
} td_symbolic_element;

/* symbolic.c */
td_prover *td_prover_new(td_arena *arena, const td_ir *bound, const td_binding *binding);
td_loops td_loop_bit(const td_node *loop);
td_loops td_poly_varies_with(const td_prover *p, td_poly value);
/* Of a scalar, or of the element of a tile at the lanes of an access that has its shape. */
td_poly td_symbolic_value(td_prover *p, const td_node *node);
/* The unknown that counts the steps of a POINT or a FOR; 0 if the prover has no room for it. */
int td_counter_of(td_prover *p, const td_node *loop);
/* Adds inequalities that all hold just when a bool is `truth`. */
void td_add_condition(td_prover *p, td_inequalities *to, const td_node *condition, bool truth);
/* Adds that a coordinate lies from `low` up to below `high`. */
void td_add_bounds(td_prover *p, td_inequalities *to, td_poly coordinate, td_poly low, td_poly high);
td_symbolic_element td_element_of(td_prover *p, const td_node *access);
/* Of an ARRAY or a SCRATCH. */
td_poly td_extent_of(td_prover *p, const td_node *memory, int dim);

/* prover.c. `known` may be NULL. False means that no proof was found. */
bool td_proves_natural(const td_prover *p, td_poly value, const td_inequalities *known);
bool td_proves_all(const td_prover *p, const td_inequalities *claims, const td_inequalities *known);
static inline bool td_proves_at_most(const td_prover *p, td_poly a, td_poly b, const td_inequalities *known) {
  return td_proves_natural(p, td_poly_sub(b, a), known);
}
static inline bool td_proves_below(const td_prover *p, td_poly a, td_poly b, const td_inequalities *known) {
  return td_proves_at_most(p, td_poly_plus(a, 1), b, known);
}
/* What is at least 0 just when a counter is at its first step, or its last. */
td_poly td_at_first_step(int counter);
td_poly td_at_last_step(const td_prover *p, int counter);

/* dependence.c. Where any two of these accesses, or two runs of one, touch one element, the loops that are then surely
   at the same step. Those in `given` are known to be. */
td_loops td_loops_in_step(td_prover *p, const td_symbolic_element *elements, int count, td_loops given);
/* The same for a run of `a` and a run of `b`; all loops if they never touch one element. */
td_loops td_pair_in_step(td_prover *p, const td_symbolic_element *a, const td_symbolic_element *b, td_loops given);

/* coverage.c. The loops along which a read of an ARRAY or a SCRATCH may get what an earlier step left there; all of
   them if it may get what nothing wrote. */
td_loops td_loops_that_carry(td_prover *p, const td_node *memory);
/* Whether every element of an ARRAY is written, and none is read before that. */
bool td_is_written_in_full(td_prover *p, const td_node *array);

#endif
