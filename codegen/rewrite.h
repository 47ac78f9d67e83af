/* Walking, replacing, copying and sweeping nodes: what passes are made of. */
#ifndef TD_CODEGEN_REWRITE_H
#define TD_CODEGEN_REWRITE_H

#include "codegen/compiler.h"

/* Called with the cursor ahead of `node`. Returns `node` to keep it, or what replaces it: NULL for a statement. */
typedef td_node *td_rewriter(td_compiler *c, td_node *node, void *state);

/* Rewrites every node in program order, a node's regions before the node. New nodes are not visited. */
void td_rewrite(td_compiler *c, td_rewriter *rewriter, void *state);
/* Has every use take what `replacements` holds for its argument. */
void td_apply_replacements(td_compiler *c);
/* Removes what has no effect and no use. */
void td_sweep(td_ir *ir);
/* The number of uses of each node, by its id. */
int *td_count_uses(td_ir *ir);

void td_move_here(td_ir *ir, td_node *node);
/* Moves all of a region's nodes to the cursor. */
void td_splice_here(td_ir *ir, td_region *region);
/* `node` itself or the node around it that lies directly in `region`; NULL if there is none. */
td_node *td_ancestor_in(const td_region *region, td_node *node);
/* The next of `root` and all the nodes in its regions, in program order. */
td_node *td_next_within(td_node *root, const td_node *node);
#define TD_WITHIN(node, root) for (td_node *node = (root); node; node = td_next_within(root, node))
/* Whether `root` or a node in its regions has `value` as an argument. */
bool td_mentions(td_node *root, const td_node *value);
/* Whether `later` is `node`, or follows it in its region. */
bool td_comes_before(const td_node *node, const td_node *later);
/* Whether a tile repeats one scalar. */
static inline bool td_is_splat(const td_node *value) {
  return value->op == TD_OP_BROADCAST && !value->args[0]->type.rank;
}
static inline bool td_is_loop(const td_node *node) { return node->op == TD_OP_FOR || node->op == TD_OP_LOOP; }
/* The nearest node around `node` that is no branch. */
td_node *td_loop_around(const td_node *node);
/* How many loops lie around `node` within one task. */
int td_loop_depth(const td_compiler *c, const td_node *node);

/* Whether `node` may change with `source`. What comes from a var, or from memory that changes, may do so. */
bool td_may_depend(td_compiler *c, const td_node *node, const td_node *source);

/* Rematerialisation: computing values again somewhere else. */
typedef struct td_remat {
  td_ir *ir;
  const td_node *scope; /* what lies outside this node is used as it is */
  bool keeps_scalars;   /* and so, if this is set, are values of rank 0 */
  bool overruns;        /* the index may lie past its loop's end, where loads must test their bounds again */
  td_table copies;      /* what stands for each value so far */
} td_remat;

/* For the step of a loop that has this index. */
td_remat td_step_at(td_ir *ir, const td_node *loop, td_node *index);
/* Whether `value` is made, within `scope`, from loop indices, read-only arrays and pure ops that report no order. */
bool td_can_remat(td_compiler *c, const td_node *scope, const td_node *value);
/* The same for all that a statement and its regions take from the rest of `scope`. */
bool td_can_remat_inputs(td_compiler *c, const td_node *scope, td_node *statement);
td_node *td_remat_value(td_remat *remat, td_node *value);
/* Copies a statement with its regions to the cursor, after what it takes from the rest of the scope. */
td_node *td_remat_statement(td_remat *remat, td_node *statement);

#endif
