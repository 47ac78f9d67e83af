/* An arrival on an mbarrier can overtake the thread's earlier loads of shared memory, while those queue behind stores.
   TMA, which is another proxy, would then refill the slot under them. So a release needs a proxy fence, unless
   something has already waited for every load from its ring. */
#include "codegen/schedule/schedule.h"

static bool reads_slot(const td_node *node, const td_ring *ring) {
  for (int i = 0; node->op == TD_OP_READ && i < ring->copy_count; i++)
    if (td_without_slot(node->args[TD_ACCESS_MEMORY]) == td_ring_buffer(ring, i)) return true;
  return false;
}

static bool releases(td_node *root, const td_ring *ring) {
  TD_WITHIN(node, root)
    if (node->op == TD_OP_RELEASE && node->attrs.ring == ring) return true;
  return false;
}

static bool needs_every_element(const td_node *node) {
  return td_is_elementwise(node->op) || node->op == TD_OP_BROADCAST || node->op == TD_OP_RESHAPE ||
         node->op == TD_OP_TRANSPOSE;
}

/* Whether a dot or a store to shared memory takes all that was loaded, ahead of the next release. Arithmetic alone
   does not count, since the device's compiler may move that past the release. */
static bool is_awaited(td_compiler *c, td_node *read, const td_ring *ring) {
  td_table made = {0};
  td_remember(c->arena, &made, read, read);
  for (td_node *node = read->next; node && !releases(node, ring); node = node->next) {
    bool takes_it = false;
    for (int i = 0; i < node->arg_count; i++) takes_it |= node->args[i] && td_lookup(&made, node->args[i]);
    bool is_sink = node->op == TD_OP_MMA || (node->op == TD_OP_WRITE && td_memory_of(node)->op != TD_OP_ARRAY);
    if (takes_it && is_sink) return true;
    if (takes_it && needs_every_element(node)) td_remember(c->arena, &made, node, node);
  }
  return false;
}

static bool has_loads_in_flight(td_compiler *c, const td_ring *ring) {
  TD_WALK(node, c->kernel->body)
    if (reads_slot(node, ring) && !is_awaited(c, node, ring)) return true;
  return false;
}

void td_fence_releases(td_compiler *c) {
  for (int i = 0; i < c->ring_count; i++) {
    const td_ring *ring = c->rings[i];
    if (!ring->is_tma || !has_loads_in_flight(c, ring)) continue;
    TD_WALK(node, c->kernel->body) {
      if (node->op != TD_OP_RELEASE || node->attrs.ring != ring) continue;
      td_go_before(c->ir, node);
      td_make_instruction(c, TD_DO_PROXY_FENCE, 0, NULL);
    }
  }
}
