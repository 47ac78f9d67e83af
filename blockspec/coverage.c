/* Which elements of a memory are surely written by each place in a kernel. A walk in program order keeps them as boxes.
   A store starts as one element, which is swept along its lanes, and along each loop as that ends. */
#include "blockspec/symbolic.h"
#include "core/base/integer.h"

enum { MOST_BOXES = 32 };

/* The memory's elements from `start` on are written, for every value of its lanes and of loops that have ended. */
typedef struct box {
  td_poly start[TD_MAX_RANK];
  int64_t length[TD_MAX_RANK];
  td_loops at_first, at_last; /* it is written only at those steps of these loops, */
  td_loops after;             /* and is not to be counted on until these have ended */
} box;

typedef struct box_list {
  box *items[MOST_BOXES];
  int count;
} box_list;

/* A read that comes ahead of any write in the body of `loop`, but does not count at its first step. */
typedef struct later_read {
  td_symbolic_element element;
  const td_node *loop;
} later_read;

typedef struct coverage {
  td_prover *prover;
  const td_node *memory;
  int rank;
  bool *has_ended; /* by the id of a loop */
  box_list written;
  later_read *later_reads;
  int later_count;
  td_loops carried;
} coverage;

static void keep(box_list *list, box *b) {
  if (list->count < MOST_BOXES) list->items[list->count++] = b;
}

/* Removes the boxes from `first` on, and gives them. */
static box_list take_from(box_list *list, int first) {
  box_list taken = {0};
  for (int i = first; i < list->count; i++) keep(&taken, list->items[i]);
  list->count = first;
  return taken;
}

static bool is_free(const coverage *c, int unknown) {
  const td_unknown *u = c->prover->unknowns[unknown];
  return u->kind == TD_LANE || (u->kind == TD_COUNTER && c->has_ended[u->node->id]);
}

static bool has_free_unknown(const coverage *c, const box *b) {
  for (int d = 0; d < c->rank; d++)
    TD_EACH_UNKNOWN(u, b->start[d])
      if (is_free(c, u)) return true;
  return false;
}

/* The loops that the start varies with, leaving out `counter` itself and the free unknowns. */
static td_loops start_varies_with(const coverage *c, const box *b, int counter) {
  td_loops loops = 0;
  for (int d = 0; d < c->rank; d++) {
    if (b->start[d].overflowed) return TD_ALL_LOOPS | TD_LANES;
    TD_EACH_UNKNOWN(u, b->start[d])
      if (u != counter && !is_free(c, u)) loops |= c->prover->unknowns[u]->varies_with;
  }
  return loops;
}

/* The last value of a counter or a lane, or -1 unless that is a constant. */
static int64_t last_step(const coverage *c, int unknown) {
  const td_unknown *u = c->prover->unknowns[unknown];
  int64_t span, step;
  return td_poly_is_constant(u->x, &span) && td_poly_is_constant(u->y, &step) && span >= 0 ? span / step : -1;
}

static bool sweep(const coverage *c, box *b, int dim, int unknown) {
  td_poly rest;
  for (int d = 0; d < c->rank; d++)
    if (d != dim && td_poly_factor(b->start[d], unknown, &rest).count) return false;
  int64_t stride, reach, length, last = last_step(c, unknown);
  if (!td_poly_is_constant(td_poly_factor(b->start[dim], unknown, &rest), &stride) || last < 0) return false;
  bool leaves_gaps = last && (stride > b->length[dim] || stride < -b->length[dim]);
  if (leaves_gaps || __builtin_mul_overflow(stride, last, &reach) ||
      (reach < 0 ? __builtin_sub_overflow(b->length[dim], reach, &length)
                 : __builtin_add_overflow(b->length[dim], reach, &length)))
    return false;
  b->start[dim] = td_poly_plus(rest, td_smaller(reach, 0));
  b->length[dim] = length;
  return true;
}

static bool sweep_any(const coverage *c, box *b) {
  for (int d = 0; d < c->rank; d++)
    TD_EACH_UNKNOWN(u, b->start[d])
      if (is_free(c, u) && sweep(c, b, d, u)) return true;
  return false;
}

static bool are_written_together(const box *a, const box *b) {
  return a->at_first == b->at_first && a->at_last == b->at_last && a->after == b->after;
}

/* The one dimension in which two boxes differ; `rank` if there is none, and -1 if there are several. */
static int differing_dim(const coverage *c, const box *a, const box *b) {
  int dim = c->rank;
  for (int d = 0; d < c->rank && dim >= 0; d++)
    if (a->length[d] != b->length[d] || !td_poly_equal(a->start[d], b->start[d])) dim = dim == c->rank ? d : -1;
  return dim;
}

/* Extends `a` over `b`, if that starts inside it or at its end. */
static bool absorb(const coverage *c, box *a, const box *b) {
  int d = are_written_together(a, b) ? differing_dim(c, a, b) : -1;
  if (d < 0 || d == c->rank) return d >= 0;
  int64_t offset, end;
  if (!td_poly_is_constant(td_poly_sub(b->start[d], a->start[d]), &offset) || offset < 0 || offset > a->length[d] ||
      __builtin_add_overflow(offset, b->length[d], &end))
    return false;
  a->length[d] = td_larger(a->length[d], end);
  return true;
}

/* Adds a box, and joins it to those from `first` on, which are of the same region. */
static void add_box(coverage *c, int first, box *b) {
  box_list *list = &c->written;
  while (sweep_any(c, b)) continue;
  for (int i = first; i < list->count; i++) {
    box *other = list->items[i], *joined = absorb(c, other, b) ? other : absorb(c, b, other) ? b : NULL;
    if (!joined) continue;
    list->items[i] = list->items[--list->count];
    add_box(c, first, joined);
    return;
  }
  keep(list, b);
}

/* Whether a store's mask and its ref's bounds drop nothing that lies in the memory. */
static bool stores_all_lanes(const coverage *c, const td_symbolic_element *e) {
  td_prover *p = c->prover;
  td_inequalities inside = {0}, needed = {0};
  if (e->access->args[TD_ACCESS_MASK]) td_add_condition(p, &needed, e->access->args[TD_ACCESS_MASK], true);
  for (int d = 0; d < c->rank; d++) {
    td_node *const *dim = td_access_dim(e->access, d);
    td_add_bounds(p, &inside, e->coordinates[d], td_poly_constant(0), td_extent_of(p, c->memory, d));
    if (dim[TD_DIM_REF_LOW])
      td_add_bounds(p, &needed, e->coordinates[d], td_symbolic_value(p, dim[TD_DIM_REF_LOW]),
                    td_symbolic_value(p, dim[TD_DIM_REF_HIGH]));
  }
  return td_proves_all(p, &needed, &inside);
}

/* A window that moves back inside its array holds all the elements that it held before. */
static void undo_move_inside(const coverage *c, box *b, const td_node *window) {
  for (int d = 0; window->op == TD_OP_WINDOW && d < c->rank; d++) {
    const td_node *start = window->args[1 + d], *unmoved = td_unmoved_start(window, d);
    if (unmoved != start && b->length[d] == window->type.shape[d] &&
        td_poly_equal(b->start[d], td_symbolic_value(c->prover, start)))
      b->start[d] = td_symbolic_value(c->prover, unmoved);
  }
}

static void note_write(coverage *c, int first, const td_symbolic_element *e) {
  if (!stores_all_lanes(c, e)) return;
  box *b = TD_NEW(c->prover->arena, box, 1);
  for (int d = 0; d < c->rank; d++) b->start[d] = e->coordinates[d], b->length[d] = 1;
  if (start_varies_with(c, b, 0) & TD_LANES) return;
  while (sweep_any(c, b)) continue;
  undo_move_inside(c, b, e->access->args[TD_ACCESS_MEMORY]);
  add_box(c, first, b);
}

static bool holds_element(const coverage *c, const box *b, const td_symbolic_element *e) {
  if (b->after || has_free_unknown(c, b)) return false;
  td_inequalities inside = {0};
  for (int d = 0; d < c->rank; d++)
    td_add_bounds(c->prover, &inside, e->coordinates[d], b->start[d], td_poly_plus(b->start[d], b->length[d]));
  return td_proves_all(c->prover, &inside, &e->known);
}

/* The loops that carry an element from a box to its read. `earlier` is the loop at whose first step the boxes were
   written, if any. From then on it may have been changed at any step of that loop, or of one inside it. */
static td_loops carried_from(const coverage *c, const box_list *boxes, const td_symbolic_element *e, td_loops earlier) {
  td_loops carried = TD_ALL_LOOPS;
  for (int i = 0; i < boxes->count; i++) {
    const box *b = boxes->items[i];
    td_loops since = b->at_first | earlier;
    if (!(start_varies_with(c, b, 0) & earlier) && holds_element(c, b, e)) carried &= since | -since;
  }
  return carried;
}

static const td_node *only_user(const td_node *value) {
  const td_node *user = NULL;
  for (const td_node *node = value; (node = td_walk_next(value->region, node));)
    for (int i = 0; i < node->arg_count; i++) {
      if (node->args[i] == value && user) return NULL;
      if (node->args[i] == value) user = node;
    }
  return user;
}

/* A value that goes only to one arm of a select, as in where(k == 0, 0, acc), counts only when that arm is taken. */
static void add_conditions_of_use(td_prover *p, td_symbolic_element *e) {
  const td_node *value = e->access, *user;
  for (; (user = only_user(value)) && td_ops[user->op].op_class == TD_PURE; value = user) {
    const td_node *test = user->op == TD_OP_SELECT ? user->args[0] : NULL;
    if (test && test != value && test->type.rank == 0) td_add_condition(p, &e->known, test, value == user->args[1]);
  }
}

static void note_read(coverage *c, td_symbolic_element e) {
  td_prover *p = c->prover;
  td_loops carried = carried_from(c, &c->written, &e, 0);
  if (carried == TD_ALL_LOOPS && c->carried != TD_ALL_LOOPS && e.access->op == TD_OP_READ) {
    add_conditions_of_use(p, &e);
    for (const td_node *loop = e.access; loop != p->grid; loop = loop->region->owner) {
      int counter = loop->op == TD_OP_FOR ? td_counter_of(p, loop) : 0;
      if (!counter || !td_proves_natural(p, td_poly_plus(td_poly_unknown(counter), -1), &e.known)) continue;
      TD_PUSH(p->arena, c->later_reads, c->later_count) = (later_read){e, loop};
      return;
    }
  }
  c->carried |= carried;
}

/* Whether a branch is reached at the first step of a loop around it if it is reached at any. */
static bool is_reached_at_first(const coverage *c, const td_node *branch, const td_node *loop) {
  if (loop->op == TD_OP_POINT) return false;
  for (const td_node *owner = branch->region->owner; owner != loop; owner = owner->region->owner)
    if (c->prover->varies_with[owner->id] & td_loop_bit(loop)) return false;
  return true;
}

/* Notes in a box that an inequality of its branch holds at the first or the last step of a loop, if it does. */
static bool holds_at_an_end(const coverage *c, box *b, const td_node *branch, td_poly claim) {
  td_prover *p = c->prover;
  TD_EACH_UNKNOWN(counter, claim) {
    const td_node *loop = p->unknowns[counter]->node;
    if (p->unknowns[counter]->kind != TD_COUNTER) continue;
    td_loops bit = td_loop_bit(loop);
    if (start_varies_with(c, b, 0) & bit) continue;
    td_poly first = td_at_first_step(counter), last = td_at_last_step(p, counter);
    if (!(b->at_last & bit) && td_proves_natural(p, claim, &(td_inequalities){&first, 1})) {
      b->at_first |= bit;
      if (!is_reached_at_first(c, branch, loop)) b->after |= bit;
      return true;
    }
    if (!(b->at_first & bit) && td_proves_natural(p, claim, &(td_inequalities){&last, 1})) {
      b->at_last |= bit, b->after |= bit;
      return true;
    }
  }
  return false;
}

/* A copy of a box of one arm that holds after the branch, or NULL. A box that starts past the memory's end is empty. */
static box *after_branch(const coverage *c, const box *b, const td_node *branch, bool arm) {
  td_prover *p = c->prover;
  td_inequalities claims = {0}, known = {0};
  td_add_condition(p, &claims, branch->args[0], arm);
  for (int d = 0; d < c->rank; d++)
    td_add_bounds(p, &known, b->start[d], td_poly_constant(1 - b->length[d]), td_extent_of(p, c->memory, d));
  box *copy = td_arena_copy(p->arena, b, sizeof *b);
  for (int i = 0; i < claims.count; i++)
    if (!td_proves_natural(p, claims.items[i], &known) && !holds_at_an_end(c, copy, branch, claims.items[i]))
      return NULL;
  return copy;
}

static box_list walk(coverage *c, const td_region *region);

static bool has_twin(const coverage *c, const box_list *list, const box *b) {
  for (int i = 0; i < list->count; i++)
    if (are_written_together(list->items[i], b) && differing_dim(c, list->items[i], b) == c->rank) return true;
  return false;
}

static void walk_branch(coverage *c, int first, const td_node *branch) {
  box_list taken = walk(c, branch->body);
  for (int i = 0; i < taken.count; i++) {
    box *b = after_branch(c, taken.items[i], branch, true);
    if (b) add_box(c, first, b);
  }
  box_list other = walk(c, branch->other);
  for (int i = 0; i < other.count; i++) {
    box *b = has_twin(c, &taken, other.items[i]) ? other.items[i] : after_branch(c, other.items[i], branch, false);
    if (b) add_box(c, first, b);
  }
}

/* For an index that is no polynomial in its counter: if the steps are as many as the blocks along the dimensions that
   they move in, and no two pick the same one, then they pick them all. Those dimensions become whole. */
static bool visits_every_block(const coverage *c, box *b, int counter) {
  td_prover *p = c->prover;
  const td_node *loop = p->unknowns[counter]->node;
  td_loops bit = td_loop_bit(loop);
  td_poly starts[TD_MAX_RANK];
  td_symbolic_element corner = {.access = loop->op == TD_OP_FOR ? loop->body->first : loop, .coordinates = starts};
  int64_t blocks = 1, extent;
  for (int d = 0; d < c->rank; d++) {
    if (!(td_poly_varies_with(p, b->start[d]) & bit)) continue;
    td_poly start = starts[corner.rank++] = b->start[d], end = td_extent_of(p, c->memory, d);
    for (int i = 0; i < start.count; i++)
      if (start.terms[i].coefficient % b->length[d]) return false;
    if (!td_poly_is_constant(end, &extent) || !td_proves_natural(p, start, NULL) ||
        !td_proves_below(p, start, end, NULL) ||
        __builtin_mul_overflow(blocks, td_divide_up(extent, b->length[d]), &blocks))
      return false;
    b->start[d] = td_poly_constant(0), b->length[d] = extent;
  }
  return blocks - 1 == last_step(c, counter) && td_loops_in_step(p, &corner, 1, bit - 1) & bit;
}

static void end_loop(coverage *c, int first, const td_node *loop, const box_list *inside) {
  int counter = inside->count ? td_counter_of(c->prover, loop) : 0;
  td_loops bit = td_loop_bit(loop);
  for (int i = 0; i < c->later_count; i++)
    if (c->later_reads[i].loop == loop) c->carried |= carried_from(c, inside, &c->later_reads[i].element, bit);
  if (!counter || !td_proves_natural(c->prover, c->prover->unknowns[counter]->x, NULL)) return;
  c->has_ended[loop->id] = true;
  for (int i = 0; i < inside->count; i++) {
    box *b = inside->items[i];
    b->at_first &= ~bit, b->at_last &= ~bit, b->after &= ~bit;
    if (!(start_varies_with(c, b, counter) & bit) || visits_every_block(c, b, counter)) add_box(c, first, b);
  }
}

/* Gives the boxes that a region writes. */
static box_list walk(coverage *c, const td_region *region) {
  int first = c->written.count;
  for (const td_node *node = region ? region->first : NULL; node; node = node->next) {
    if (td_is_access(node) && td_access_memory(node) == c->memory) {
      td_symbolic_element e = td_element_of(c->prover, node);
      if (node->op == TD_OP_WRITE) note_write(c, first, &e);
      else note_read(c, e);
    } else if (node->op == TD_OP_IF) {
      walk_branch(c, first, node);
    } else if (node->body) {
      walk(c, node->other);
      box_list inside = walk(c, node->body);
      if (node->op == TD_OP_FOR) end_loop(c, first, node, &inside);
    }
  }
  return take_from(&c->written, first);
}

static coverage coverage_of(td_prover *p, const td_node *memory) {
  return (coverage){p, memory, memory->op == TD_OP_SCRATCH ? memory->type.rank : memory->arg_count,
                    .has_ended = TD_NEW(p->arena, bool, p->ir->node_count)};
}

td_loops td_loops_that_carry(td_prover *p, const td_node *memory) {
  coverage c = coverage_of(p, memory);
  walk(&c, p->grid->body);
  return c.carried;
}

static bool is_whole(const coverage *c, const box *b) {
  for (int d = 0; d < c->rank; d++)
    if (!td_proves_at_most(c->prover, b->start[d], td_poly_constant(0), NULL) ||
        !td_proves_at_most(c->prover, td_extent_of(c->prover, c->memory, d), td_poly_plus(b->start[d], b->length[d]),
                           NULL))
      return false;
  return true;
}

bool td_is_written_in_full(td_prover *p, const td_node *array) {
  coverage c = coverage_of(p, array);
  box_list boxes = walk(&c, p->grid->body);
  for (const td_node *point = p->grid->body->last; point; point = point->prev) {
    if (point->op != TD_OP_POINT) continue;
    end_loop(&c, 0, point, &boxes);
    boxes = take_from(&c.written, 0);
  }
  for (int i = 0; i < boxes.count && c.carried != TD_ALL_LOOPS; i++)
    if (is_whole(&c, boxes.items[i])) return true;
  return false;
}
