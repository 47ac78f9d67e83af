#include "tools/fuzz/prune.h"

#include <string.h>

#include "core/ir/canonical.h"
#include "core/ir/ref.h"

/* What decides where the kernel reads and writes, and for how long, must stay. So must what keeps NaNs from a bitcast.
 */
static bool *find_untouchable(const td_ir *ir) {
  bool *stays = TD_NEW(ir->arena, bool, ir->node_count);
  const td_node **nodes = TD_NEW(ir->arena, const td_node *, ir->node_count);
  TD_WALK(node, &ir->top) nodes[node->id] = node;
  for (int id = ir->node_count - 1; id >= 0; id--) {
    const td_node *node = nodes[id];
    bool steers = stays[id] || td_is_ref(node) || node->op == TD_OP_AXIS || node->op == TD_OP_ASSERT;
    for (int i = 0; steers && i < node->arg_count; i++)
      if (node->args[i] && (node->op != TD_OP_LOAD || i > 0)) stays[node->args[i]->id] = true;
  }
  TD_WALK(node, &ir->top)
    if (node->op == TD_OP_BITCAST) stays[node->args[0]->id] = true;
  return stays;
}

static td_node *alike_argument(const td_node *node, int which) {
  td_node *arg = which >= 0 && which < node->arg_count ? node->args[which] : NULL;
  return arg && !td_is_ref(arg) && arg->type.dtype == node->type.dtype && td_same_shape(&arg->type, &node->type) ? arg
                                                                                                                 : NULL;
}

static bool is_pattern(const td_node *node) {
  return node->op == TD_OP_IOTA ||
         (node->arg_count == 1 && (node->args[0]->op == TD_OP_IOTA || node->args[0]->op == TD_OP_CONST));
}

static bool writes_output(const td_node *node) {
  return node->op == TD_OP_STORE && td_stack_of(node->args[0]).root->op == TD_OP_BLOCK;
}

static unsigned cuts_of(const td_node *node) {
  if (writes_output(node) || node->op == TD_OP_PRINT || node->op == TD_OP_ASSERT) return 1u << FUZZ_CUT_OFF;
  if (node->type.rank == 0 || td_is_ref(node) || node->op == TD_OP_ATOMIC || is_pattern(node)) return 0;
  return 1u << FUZZ_CUT_OFF | (unsigned)(alike_argument(node, 0) != NULL) << FUZZ_CUT_TO_FIRST |
         (unsigned)(node->arg_count > 1 && alike_argument(node, node->arg_count - 1)) << FUZZ_CUT_TO_LAST;
}

static td_node *added_before(td_ir *ir, td_node *place, td_op op, td_type type, td_node *arg) {
  return td_insert(place->region, place, td_node_new(ir, op, type, arg != NULL, &arg));
}

static void make_cut(td_ir *ir, td_node *node, fuzz_cut cut) {
  td_node *simpler = cut == FUZZ_CUT_OFF ? NULL : node->args[cut == FUZZ_CUT_TO_FIRST ? 0 : node->arg_count - 1];
  if (!simpler && node->type.dtype) {
    simpler = added_before(ir, node, TD_OP_IOTA, td_with_dtype(node->type, TD_I32), NULL);
    simpler->attrs.axis = node->type.rank - 1;
    if (node->type.dtype != TD_I32) simpler = added_before(ir, node, TD_OP_CAST, node->type, simpler);
  }
  TD_WALK(user, &ir->top)
    for (int i = 0; i < user->arg_count; i++)
      if (user->args[i] == node) user->args[i] = simpler;
  td_remove(node);
}

static bool is_idle(const td_node *node, const int *uses, const int *reads) {
  bool is_empty = node->body && !node->body->first && (node->op != TD_OP_IF || !node->other->first);
  if (td_ops[node->op].op_class != TD_EFFECT || node->op == TD_OP_ATOMIC)
    return !uses[node->id] && node->op != TD_OP_AXIS &&
           (node->op != TD_OP_ATOMIC || !reads[td_stack_of(node->args[0]).root->id]);
  return is_empty || (node->op == TD_OP_STORE && !reads[td_stack_of(node->args[0]).root->id]);
}

/* Drops unused values, stores to scratch that nothing reads, and empty regions. False if there were none. */
static bool sweep(td_ir *ir) {
  int *uses = TD_NEW(ir->arena, int, ir->node_count), *reads = TD_NEW(ir->arena, int, ir->node_count), count = 0;
  td_node **idle = NULL;
  const td_operand *operands = ir->signature->operands;
  TD_WALK(node, &ir->top) {
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i]) uses[node->args[i]->id]++;
    if (node->op == TD_OP_LOAD || node->op == TD_OP_ATOMIC) reads[td_stack_of(node->args[0]).root->id]++;
    if (node->op == TD_OP_BLOCK) reads[node->id]++;
    for (int i = 0; node->op == TD_OP_BLOCK && i < ir->signature->operand_count; i++)
      uses[node->id] += operands[i].alias == node->attrs.index;
  }
  TD_WALK(node, &ir->top)
    if (is_idle(node, uses, reads)) TD_PUSH(ir->arena, idle, count) = node;
  for (int i = 0; i < count; i++) td_remove(idle[i]);
  return count > 0;
}

/* Keeps the entries of a list that nodes of `op` still name. `moved` gets each one's new place. */
static void compact(const td_ir *ir, td_op op, void *entries, size_t size, int *count, int *moved) {
  bool *is_named = TD_NEW(ir->arena, bool, *count);
  int kept = 0;
  TD_EACH(node, &ir->top)
    if (node->op == op) is_named[node->attrs.index] = true;
  for (int i = 0; i < *count; i++)
    if (is_named[i])
      memmove((char *)entries + (size_t)(moved[i] = kept++) * size, (char *)entries + (size_t)i * size, size);
  TD_EACH(node, &ir->top)
    if (node->op == op) node->attrs.index = moved[node->attrs.index];
  *count = kept;
}

void fuzz_prune(td_ir *traced, const fuzz_recipe *recipe, uint8_t possible[FUZZ_CUTS]) {
  int count = traced->node_count < FUZZ_CUTS ? traced->node_count : FUZZ_CUTS, moved[TD_MAX_SIZES];
  bool *stays = find_untouchable(traced), is_cut = false;
  td_node **nodes = TD_NEW(traced->arena, td_node *, traced->node_count);
  TD_WALK(node, &traced->top) nodes[node->id] = node;
  for (int id = 0; id < count; id++) {
    if (stays[id] || !(cuts_of(nodes[id]) >> recipe->cuts[id] & 1)) continue;
    make_cut(traced, nodes[id], (fuzz_cut)recipe->cuts[id]);
    is_cut = true;
  }
  while (is_cut && sweep(traced)) continue;
  memset(possible, 0, FUZZ_CUTS);
  TD_WALK(node, &traced->top)
    if (node->id < count && !stays[node->id]) possible[node->id] = (uint8_t)cuts_of(node);
  if (!is_cut) return;

  td_signature *signature = (td_signature *)traced->signature;
  compact(traced, TD_OP_SIZE, signature->sizes, sizeof(td_symbol), &signature->size_count, moved);
  compact(traced, TD_OP_SCALAR, signature->scalars, sizeof(td_symbol), &signature->scalar_count, moved);
  compact(traced, TD_OP_BLOCK, signature->operands, sizeof(td_operand), &signature->operand_count, moved);
  for (int i = 0; i < signature->operand_count; i++)
    if (signature->operands[i].alias >= 0) signature->operands[i].alias = moved[signature->operands[i].alias];
  td_make_canonical(traced, signature);
}
