/* Gives each buffer its offset in shared memory or the workspace. Those that are never live together may overlap. */
#include <stdlib.h>

#include "codegen/schedule/schedule.h"

enum { LEAST_WORTH_SPILLING = 1024 };

typedef struct live_range {
  td_node *node;
  td_buffer *buffer;
  int first, last; /* positions in program order */
} live_range;

typedef struct allocator {
  td_compiler *c;
  int *starts, *ends; /* of each node, with its regions */
  live_range *ranges;
  int count;
} allocator;

static int number_region(allocator *a, const td_region *region, int position) {
  if (!region) return position;
  TD_EACH(node, region) {
    a->starts[node->id] = position++;
    position = a->ends[node->id] = number_region(a, node->other, number_region(a, node->body, position));
  }
  return position;
}

static live_range *range_for(allocator *a, td_node *node) {
  for (int i = 0; i < a->count; i++)
    if (a->ranges[i].node == node) return &a->ranges[i];
  td_buffer *buffer = td_buffer_of(node);
  TD_PUSH(a->c->arena, a->ranges, a->count) =
      (live_range){node, buffer, buffer->is_permanent ? 0 : INT32_MAX, buffer->is_permanent ? INT32_MAX : 0};
  return &a->ranges[a->count - 1];
}

/* A buffer that is declared outside a loop lives through all of it. */
static void note_use(allocator *a, td_node *buffer, const td_node *use) {
  for (const td_node *owner = use->region->owner; !td_is_inside(buffer, owner); owner = owner->region->owner)
    if (owner->op != TD_OP_IF) use = owner;
  live_range *t = range_for(a, buffer);
  t->first = (int)td_smaller(t->first, a->starts[use->id]);
  t->last = (int)td_larger(t->last, a->ends[use->id]);
}

static int64_t bytes_of(const td_buffer *buffer) { return td_slot_bytes(buffer) * buffer->slots; }

/* The strictest alignment first, and then the largest, leaves the fewest gaps. */
static int compare_ranges(const void *first, const void *second) {
  const live_range *a = first, *b = second;
  int64_t order = td_buffer_alignment(b->buffer) - td_buffer_alignment(a->buffer);
  if (!order) order = bytes_of(b->buffer) - bytes_of(a->buffer);
  if (!order) order = a->node->id - b->node->id;
  return td_compare(order, 0);
}

static int64_t lowest_free_offset(const allocator *a, int placed) {
  const live_range *t = &a->ranges[placed];
  int64_t offset = 0;
  for (int i = 0; i < placed; i++) {
    const live_range *other = &a->ranges[i];
    int64_t end = other->buffer->offset + bytes_of(other->buffer);
    if (other->buffer->is_spilled != t->buffer->is_spilled || other->last <= t->first || t->last <= other->first)
      continue;
    if (offset >= end || offset + bytes_of(t->buffer) <= other->buffer->offset) continue;
    offset = td_round_up(end, td_buffer_alignment(t->buffer));
    i = -1;
  }
  return offset;
}

/* Gives up first the stages past two, then large scratch, then the second stage. Then it starts again without TMA
   loads, since a spilled operand changes a dot's unit, and that must not follow from an array's address. */
static void tighten(const allocator *a, int64_t needed) {
  td_compiler *c = a->c;
  int stages = c->program->config.stages;
  int64_t largest[2] = {0};
  for (int i = 0; i < a->count; i++) {
    const td_buffer *buffer = a->ranges[i].buffer;
    if (!buffer->is_spilled && !buffer->is_fixed)
      largest[buffer->is_operand] = td_larger(largest[buffer->is_operand], buffer->storage.bytes);
  }
  bool spills_scratch = largest[0] >= LEAST_WORTH_SPILLING || !largest[1];
  if ((c->config.stages > 1 && c->ring_count && !spills_scratch && c->outer_stages < 2) || (!largest[0] && !largest[1]))
    td_give_up(c, TD_ERR_UNSUPPORTED, "with %d stages it needs %lld bytes of shared memory, and %s has %lld", stages,
               (long long)needed, c->target->name, (long long)c->target->shared_bytes);
  if (c->outer_stages > 1 && (stages <= 2 || c->config.stages)) c->allowance.has_outer_stages = false;
  else if (c->ring_count && !c->config.stages && stages > (spills_scratch ? 2 : 1)) c->allowance.stages = stages - 1;
  else if (spills_scratch && c->staging_bytes >= largest[0]) c->allowance.has_staged_stores = false;
  else if (spills_scratch) c->allowance.scratch_bytes = largest[0] - 1;
  else if (td_has_mbarriers(c)) c->allowance = td_full_allowance(c->target, false);
  else c->allowance.operand_bytes = largest[1] - 1;
}

void td_allocate(td_compiler *c) {
  allocator a = {
      .c = c, .starts = TD_NEW(c->arena, int, c->ir->node_count), .ends = TD_NEW(c->arena, int, c->ir->node_count)};
  number_region(&a, c->kernel->body, 0);
  TD_WALK(node, c->kernel->body)
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i] && node->args[i]->op == TD_OP_POINTER && td_buffer_of(node->args[i]->args[0]))
        note_use(&a, node->args[i]->args[0], node);
  if (a.count) qsort(a.ranges, (size_t)a.count, sizeof *a.ranges, compare_ranges);

  td_program *program = c->program;
  for (int i = 0; i < a.count; i++) {
    td_buffer *buffer = a.ranges[i].buffer;
    int64_t *total = buffer->is_spilled ? &program->workspace_bytes : &program->shared_bytes;
    buffer->offset = lowest_free_offset(&a, i);
    *total = td_larger(*total, buffer->offset + bytes_of(buffer));
    c->ir->at.loc = a.ranges[i].node->loc;
    if (buffer->is_spilled)
      td_remark_on(c, TD_REMARK_SPILLED, a.ranges[i].node, "%lld bytes are kept in global memory",
                   (long long)bytes_of(buffer));
  }
  c->ir->at.loc = (td_loc){0};
  c->overflows = program->shared_bytes > c->target->shared_bytes;
  if (c->overflows) tighten(&a, program->shared_bytes);
}
