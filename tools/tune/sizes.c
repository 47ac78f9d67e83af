#include "tools/tune/sizes.h"

#include "blockspec/blockspec.h"
#include "blockspec/proofs.h"

/* A remainder matters in any division but one that rounds a parallel axis up, whose last block the store clips. */
enum { FEEDS_GRID = 1, FEEDS_LOOP = 2, FEEDS_STEPS = FEEDS_GRID | FEEDS_LOOP, FEEDS_REMAINDER = 4, READS_SCALAR = 8 };

static bool is_division(const td_node *node) {
  td_op op = node->op;
  bool divides = op == TD_OP_CDIV || op == TD_OP_FLOOR_DIV || op == TD_OP_MOD || op == TD_OP_TRUNC_DIV ||
                 op == TD_OP_REM || op == TD_OP_SHR;
  return divides && !node->type.rank && (node->type.dtype == TD_I64 || node->type.dtype == TD_I32);
}

/* An atomic or a scatter can carry a last block's padding to an element inside the array. */
static bool may_store_padding(const td_node *node) {
  if (node->op != TD_OP_WRITE || td_access_memory(node)->op != TD_OP_ARRAY) return node->op == TD_OP_UPDATE;
  for (int dim = 0; dim < td_access_rank(node); dim++)
    if (td_access_dim(node, dim)[TD_DIM_START]->type.rank) return true;
  return false;
}

/* Returns those marks by id. Each node comes after its arguments, so one pass each way finds them all. */
static uint8_t *mark_nodes(td_arena *arena, const td_ir *bound) {
  uint8_t *marks = TD_NEW(arena, uint8_t, bound->node_count);
  const td_node **order = NULL;
  int count = 0, feeds_grid = FEEDS_GRID;
  TD_WALK(node, &bound->top) {
    if (may_store_padding(node)) feeds_grid = FEEDS_LOOP;
    TD_PUSH(arena, order, count) = node;
    if (node->op == TD_OP_SCALAR) marks[node->id] = READS_SCALAR;
    for (int i = 0; i < td_ops[node->op].arity; i++) marks[node->id] |= marks[node->args[i]->id];
  }
  while (count) {
    const td_node *node = order[--count];
    int feeds = node->op == TD_OP_GRID        ? feeds_grid
                : node->op == TD_OP_FOR       ? FEEDS_LOOP
                : td_is_elementwise(node->op) ? marks[node->id] & ~READS_SCALAR
                                              : 0;
    bool is_host_division = is_division(node) && node->region == &bound->top;
    if (is_host_division && (node->op != TD_OP_CDIV || (feeds & FEEDS_STEPS) != FEEDS_GRID)) feeds |= FEEDS_REMAINDER;
    for (int i = 0; feeds && i < node->arg_count; i++) marks[node->args[i]->id] |= (uint8_t)feeds;
  }
  return marks;
}

const td_size_uses *td_find_size_uses(td_arena *arena, const td_ir *bound) {
  td_size_uses *uses = TD_NEW(arena, td_size_uses, 1);
  const uint8_t *marks = mark_nodes(arena, bound);
  td_node **operands = NULL;
  int operand_count = 0;
  TD_EACH(node, &bound->top) {
    int feeds = marks[node->id] & FEEDS_STEPS;
    if (node->op == TD_OP_SIZE) {
      uses->is_stepped[node->attrs.index] = feeds != 0;
      uses->is_free[node->attrs.index] = marks[node->id] == FEEDS_GRID;
    }
    if (!is_division(node)) continue;
    TD_PUSH(arena, uses->divisions, uses->division_count) = (td_size_division){
        node->op == TD_OP_SHR, node->op == TD_OP_CDIV, feeds == FEEDS_GRID, marks[node->id] & READS_SCALAR};
    for (int i = 0; i < 2; i++) TD_PUSH(arena, operands, operand_count) = node->args[i];
  }
  /* A loop with a step divides its range too, and rounds up. */
  TD_WALK(node, &bound->top) {
    if (node->op != TD_OP_FOR || node->args[1]->region != &bound->top || node->args[2]->region != &bound->top) continue;
    TD_PUSH(arena, uses->divisions, uses->division_count) =
        (td_size_division){.rounds_up = true, .reads_scalar = marks[node->args[1]->id] & READS_SCALAR};
    for (int i = 1; i < 3; i++) TD_PUSH(arena, operands, operand_count) = node->args[i];
  }
  uses->bound = bound;
  uses->formula = td_formula_new(arena, bound, operands, operand_count);
  return uses;
}

/* A size that nothing steps over may have to fit in one block. Operands often have a size each for the same extent. */
static bool may_differ(const td_size_uses *uses, const int64_t *sizes, const int64_t *checked, int size) {
  for (int n = 0; n < uses->bound->signature->size_count; n++)
    if (uses->is_stepped[n] && sizes[n] == sizes[size] && checked[n] == checked[size]) return true;
  return false;
}

static td_bits remainder_of(const td_size_division *division, const td_bits *operands) {
  td_bits divisor = division->is_shift ? (td_bits)1 << (operands[1] & 63) : operands[1];
  return divisor ? operands[0] % divisor : 0;
}

static bool writes_every_output(const td_ir *bound, const td_binding *binding) {
  uint64_t unwritten;
  bool has_alias = false; /* of which the proof says nothing */
  for (int n = 0; n < bound->signature->operand_count; n++) has_alias |= bound->signature->operands[n].alias >= 0;
  return !has_alias && !td_outputs_to_clear(bound, binding, &unwritten, NULL) && !unwritten;
}

bool td_is_like_checked(const td_size_uses *uses, const td_binding *binding, const int64_t *checked) {
  td_binding then = *binding;
  for (int n = 0; n < uses->bound->signature->size_count; n++) {
    if (binding->sizes[n] != checked[n] && !may_differ(uses, binding->sizes, checked, n)) return false;
    then.sizes[n] = checked[n];
  }
  td_bits before[2 * uses->division_count + 1], now[2 * uses->division_count + 1];
  td_formula_eval(uses->formula, &then, before);
  td_formula_eval(uses->formula, binding, now);
  bool may_drop_points = false;
  for (int n = 0; n < uses->division_count; n++) {
    const td_size_division *d = &uses->divisions[n];
    /* Tuning files do not keep scalars, so no remainder of theirs counts as checked. */
    td_bits left = remainder_of(d, now + 2 * n), checked_left = d->reads_scalar ? 0 : remainder_of(d, before + 2 * n);
    bool is_alike = d->rounds_up ? !left || checked_left : left == checked_left;
    if (!is_alike && !d->only_counts_points) return false;
    may_drop_points |= !is_alike && !d->rounds_up;
  }
  return !may_drop_points || writes_every_output(uses->bound, binding);
}
