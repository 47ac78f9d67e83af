/* Store-to-load forwarding, within one region: a load of what was just stored takes the stored value, and a store that
   the next overwrites unread goes. So a block that is updated again and again stays in registers. */
#include "codegen/analysis/bounds.h"
#include "codegen/analysis/conflicts.h"
#include "codegen/passes.h"

enum { MOST_REMEMBERED = 16 };

typedef struct stored {
  td_node *write;
  td_node *in_bounds; /* its elements that are; NULL until a load needs to know */
  bool is_read;       /* from memory */
} stored;

typedef struct forwarder {
  td_compiler *c;
  const td_table *sinks;
  stored at[MOST_REMEMBERED]; /* the oldest first */
  int count;
} forwarder;

/* For each tile that goes, element for element, only into stores to one place: such a store. Other tiles that have a
   use get the kernel. */
static td_table find_sinks(td_compiler *c) {
  td_table sinks = {0};
  int count;
  td_node **nodes = td_nodes_in_order(c->ir, &count);
  while (count--) {
    td_node *node = nodes[count];
    for (int i = 0; i < node->arg_count; i++) {
      if (!node->args[i] || !node->args[i]->type.rank) continue;
      bool is_stored = node->op == TD_OP_WRITE && i == TD_ACCESS_VALUE;
      td_node *sink = is_stored ? node : td_is_elementwise(node->op) ? td_lookup(&sinks, node) : c->kernel;
      td_node *other = td_lookup(&sinks, node->args[i]);
      bool agree = !other || (sink && sink != c->kernel && other != c->kernel && td_is_same_place(sink, other) &&
                              td_is_dense(other));
      td_remember(c->arena, &sinks, node->args[i], sink && agree ? sink : c->kernel);
    }
  }
  return sinks;
}

static stored *stored_at(forwarder *f, const td_node *access) {
  for (int i = 0; i < f->count; i++)
    if (td_is_same_place(access, f->at[i].write)) return &f->at[i];
  return NULL;
}

static void forget(forwarder *f, const stored *s) {
  for (int i = (int)(s - f->at), last = --f->count; i < last; i++) f->at[i] = f->at[i + 1];
}

static void note_access(forwarder *f, const td_node *access) {
  for (int i = f->count; i--;) {
    const td_node *write = f->at[i].write;
    /* An atomic may tell another block that a store is done. */
    bool may_meet = access->op == TD_OP_UPDATE || (td_may_overlap(f->c, td_memory_of(access), td_memory_of(write)) &&
                                                   !td_miss_each_other(f->c, access, write));
    if (may_meet && access->op == TD_OP_READ) f->at[i].is_read = true;
    else if (may_meet) forget(f, &f->at[i]);
  }
}

/* Past the array's edge a load gives its fill. That cannot show if each element only goes back to its own place. */
static void forward_load(const forwarder *f, stored *s, td_node *read) {
  td_compiler *c = f->c;
  td_ir *ir = c->ir;
  const td_node *sink = td_lookup(f->sinks, read);
  bool needs_fill = !sink || sink == c->kernel || !td_is_same_place(sink, read);
  td_go_before(ir, read);
  if (needs_fill && !s->in_bounds) s->in_bounds = td_make_in_bounds(ir, read);
  td_node *value = s->write->args[TD_ACCESS_VALUE];
  for (td_node *newer; (newer = td_lookup(&c->replacements, value));) value = newer;
  if (needs_fill) value = choose(ir, s->in_bounds, value, read->args[TD_ACCESS_VALUE]);
  td_remember(c->arena, &c->replacements, read, td_make_full(ir, value, &read->type));
}

static void note_store(forwarder *f, td_node *write) {
  stored *earlier = stored_at(f, write), own = {write, earlier ? earlier->in_bounds : NULL, false};
  if (earlier && !earlier->is_read) td_remove(earlier->write);
  if (earlier) forget(f, earlier);
  note_access(f, write);
  if (!td_is_dense(write) || td_is_too_big(f->c, &write->type)) return;
  if (f->count == MOST_REMEMBERED) forget(f, f->at);
  f->at[f->count++] = own;
}

static void forward_in(td_compiler *c, const td_table *sinks, td_region *region) {
  if (!region) return;
  forwarder f = {.c = c, .sinks = sinks};
  TD_EACH_SAFE(node, region) {
    stored *source = node->op == TD_OP_READ ? stored_at(&f, node) : NULL;
    if (source) forward_load(&f, source, node);
    else if (node->op == TD_OP_WRITE) note_store(&f, node);
    else if (td_is_access(node)) note_access(&f, node);
    /* Values that were kept across a loop or a branch would cost it registers. */
    else if (node->body || node->op == TD_OP_LEAVE) f.count = 0;
    forward_in(c, sinks, node->body);
    forward_in(c, sinks, node->other);
  }
}

void td_forward_stores(td_compiler *c) {
  td_table sinks = find_sinks(c);
  forward_in(c, &sinks, c->grid->body);
  td_apply_replacements(c);
}
