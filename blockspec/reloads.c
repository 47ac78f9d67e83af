/* A load that repeats an earlier one, with no store between them, takes that one's value. The generator knows this of
   arrays that are only read; a kernel on pointers often works in place. */
#include <string.h>

#include "blockspec/boxing.h"

enum { MOST_REMEMBERED = 8 };

typedef struct loads {
  td_node *at[MOST_REMEMBERED];
  int count;
} loads;

static bool is_same_load(const td_node *a, const td_node *b) {
  return td_same_shape(&a->type, &b->type) && a->arg_count == b->arg_count &&
         !memcmp(a->args, b->args, (size_t)a->arg_count * sizeof *a->args) &&
         !memcmp(a->attrs.axes, b->attrs.axes, sizeof a->attrs.axes) &&
         !memcmp(a->attrs.steps, b->attrs.steps, sizeof a->attrs.steps);
}

static void note_load(loads *seen, td_node *read, td_node **replacements) {
  for (int n = 0; n < seen->count; n++)
    if (is_same_load(seen->at[n], read)) replacements[read->id] = seen->at[n];
  if (replacements[read->id]) td_remove(read);
  else if (seen->count < MOST_REMEMBERED) seen->at[seen->count++] = read;
}

static void replace_args(td_node *node, td_node *const *replacements) {
  for (int i = 0; i < node->arg_count; i++)
    if (node->args[i] && replacements[node->args[i]->id]) node->args[i] = replacements[node->args[i]->id];
}

static void drop_in(td_region *region, td_node **replacements) {
  if (!region) return;
  loads seen = {0};
  TD_EACH_SAFE(node, region) {
    drop_in(node->other, replacements); /* first, since a WHILE's body may use what its test made */
    drop_in(node->body, replacements);
    replace_args(node, replacements);
    bool reaches_array = td_is_access(node) && td_access_memory(node)->op == TD_OP_ARRAY;
    if (node->body || (reaches_array && node->op != TD_OP_READ)) seen.count = 0;
    else if (reaches_array && node->type.rank) note_load(&seen, node, replacements);
  }
}

void td_drop_reloads(td_boxing *x) {
  if (x->follows_call) drop_in(&x->ir->top, TD_NEW(x->ir->arena, td_node *, x->ir->node_count));
}
