/* Finds how long each tile is in use, so that tiles share buffers and reads look straight into memory. */
#include "core/base/integer.h"
#include "interp/plan.h"

/* Positions in the listing. */
typedef struct lifetime {
  int first, last;
} lifetime;

typedef struct slot {
  int64_t offset, bytes;
  int free_after;
} slot;

/* A value that is made outside a loop and used inside it is needed until the loop ends. */
static lifetime *find_lifetimes(td_arena *arena, const td_interp_plan *plan, const td_listing *listing) {
  const td_step *steps = listing->steps;
  int count = listing->step_count, open = 0;
  lifetime *lives = TD_NEW(arena, lifetime, plan->ir->node_count);
  lifetime *loops = TD_NEW(arena, lifetime, count);
  for (int at = 0; at < count; at++)
    if (!steps[at].is_jump) lives[steps[at].id] = (lifetime){at, at};

  for (int at = count - 1; at >= 0; at--) {
    const td_step *step = &steps[at];
    while (open && loops[open - 1].first > at) open--;
    const td_step *back = at == count - 1 ? listing->point : step->jump;
    if (step->is_jump && back && back <= step) loops[open++] = (lifetime){(int)(back - steps), at};
    if (step->is_jump) continue;
    for (int n = 0; n < step->node->arg_count; n++) {
      if (!step->node->args[n]) continue;
      lifetime *life = &lives[step->node->args[n]->id];
      int last = n == 0 && (td_is_view(step->node->op) || step->node->op == TD_OP_READ) ? lives[step->id].last : at;
      for (int loop = 0; loop < open; loop++)
        if (loops[loop].first > life->first) last = (int)td_larger(last, loops[loop].last);
      life->last = (int)td_larger(life->last, last);
    }
  }
  return lives;
}

static void find_changes(td_access *read, const td_step *first, const td_step *last) {
  for (const td_step *step = first; step <= last; step++) {
    if (step->node->op != TD_OP_WRITE && step->node->op != TD_OP_UPDATE) continue;
    if (step->access->window) read->operands_changing |= (uint64_t)1 << step->access->operand;
    else read->scratch_changes |= step->access->memory == read->memory;
  }
}

static int64_t buffer_bytes(const td_step *step) {
  const td_node *node = step->node;
  int64_t size = td_sizes[node->type.dtype];
  if (step->is_jump) return 0;
  switch (node->op) {
  case TD_OP_SCRATCH: return td_type_elements(&node->type) * size * (node->attrs.combine ? 2 : 1);
  case TD_OP_WINDOW: return step->stored ? td_type_elements(&node->type) * size : 0;
  case TD_OP_IOTA: return node->type.shape[node->attrs.axis] * size;
  case TD_OP_ARRAY:
  case TD_OP_WRITE: return 0;
  default:
    if (td_is_view(node->op) && node->op != TD_OP_RESHAPE && !td_is_reversal(node)) return 0;
    return node->type.rank ? td_type_elements(&node->type) * size : 0;
  }
}

/* The smallest that fits, and of those the one that is most likely still in the cache. */
static slot *free_slot(slot *slots, int count, int64_t bytes, int at) {
  slot *best = NULL;
  for (slot *s = slots; count && s < slots + count; s++) {
    if (s->free_after >= at || s->bytes < bytes) continue;
    if (!best || s->bytes < best->bytes || (s->bytes == best->bytes && s->free_after > best->free_after)) best = s;
  }
  return best;
}

static const td_node *viewed(const td_node *node) {
  while (td_is_view(node->op)) node = node->args[0];
  return node;
}

static bool is_mapped(const td_node *node) { return td_is_elementwise(node->op) && !td_is_view(node->op); }

/* An operand whose buffer an elementwise op may overwrite, which halves the cache lines that it touches; or NULL. */
static const td_node *dying_operand(const td_node *node, const lifetime *lives, int at) {
  for (int n = 0; is_mapped(node) && n < node->arg_count; n++) {
    const td_node *arg = node->args[n];
    bool suits = (is_mapped(arg) || arg->op == TD_OP_DOT) && arg->type.rank && lives[arg->id].last == at &&
                 td_sizes[arg->type.dtype] == td_sizes[node->type.dtype];
    for (int other = 0; suits && other < node->arg_count; other++)
      suits = node->args[other] == arg || viewed(node->args[other]) != arg;
    if (suits) return arg;
  }
  return NULL;
}

void td_plan_buffers(td_arena *arena, const td_interp_plan *plan, td_listing *listing, td_listing_kind kind) {
  const lifetime *lives = find_lifetimes(arena, plan, listing);
  slot *slots = NULL;
  int slot_count = 0, *homes = TD_NEW(arena, int, plan->ir->node_count);
  for (int at = 0; at < listing->step_count; at++) {
    td_step *step = &listing->steps[at];
    const td_node *node = step->node;
    if (node->op == TD_OP_READ && kind == TD_FOR_WATCHING) {
      step->access->operands_changing = UINT64_MAX;
      step->access->scratch_changes = true;
    } else if (node->op == TD_OP_READ) find_changes(step->access, step, &listing->steps[lives[step->id].last]);

    /* A spare line keeps buffers whose size is a power of two from falling on the same cache sets. */
    int64_t bytes = buffer_bytes(step);
    if (!bytes) continue;
    bytes = td_round_up(bytes, TD_CACHE_LINE) + TD_CACHE_LINE;
    const td_node *dying = kind == TD_FOR_SPEED && slots ? dying_operand(node, lives, at) : NULL;
    slot *home = dying                     ? &slots[homes[dying->id]]
                 : kind == TD_FOR_WATCHING ? NULL
                                           : free_slot(slots, slot_count, bytes, at);
    if (!home) {
      TD_PUSH(arena, slots, slot_count) = (slot){listing->buffer_bytes, bytes, 0};
      home = &slots[slot_count - 1];
      listing->buffer_bytes += bytes;
    }
    bool is_merged = node->op == TD_OP_SCRATCH && node->attrs.combine;
    home->free_after = is_merged ? listing->step_count : lives[step->id].last;
    step->buffer = home->offset;
    homes[step->id] = (int)(home - slots);
  }
}
