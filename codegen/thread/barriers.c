/* Puts a barrier between any two accesses in which two threads may meet in memory, if one of them writes. */
#include "codegen/analysis/conflicts.h"
#include "codegen/passes.h"

enum { MOST_TO_TELL_APART = 64 }; /* so that this pass stays linear, and the device's compiler too */

/* The accesses since the last barrier. */
typedef struct pending {
  const td_touch **touches;
  int count;
} pending;

static void add_touch(td_compiler *c, pending *p, const td_touch *touch) {
  for (int i = p->count - 1; i >= 0; i--)
    if (p->touches[i] == touch) return;
  TD_PUSH(c->arena, p->touches, p->count) = touch;
}

static void add_all(td_compiler *c, pending *p, const pending *more) {
  for (int i = 0; i < more->count; i++) add_touch(c, p, more->touches[i]);
}

static const td_touch *touch_of(const td_node *node, int i) {
  return node->args[i] && node->args[i]->op == TD_OP_POINTER ? node->args[i]->attrs.touch : NULL;
}

static bool overlap(const td_compiler *c, const td_node *first, const td_node *second) {
  const td_buffer *a = td_buffer_of(first), *b = td_buffer_of(second);
  if (!a || !b) return td_may_overlap(c, first, second);
  if (a == b) return !a->is_sequenced;
  return a->is_spilled == b->is_spilled && a->offset < b->offset + td_slot_bytes(b) * b->slots &&
         b->offset < a->offset + td_slot_bytes(a) * a->slots;
}

/* `loop` is the one that has come round since the pending accesses, or NULL. Only then can an access meet itself. */
static bool meets(const td_compiler *c, const pending *p, td_node *root, const td_node *loop) {
  bool again = loop && !td_has_flag(loop, TD_FLAG_INDEPENDENT);
  int steady_depth = loop ? td_steady_depth(loop) : INT32_MAX;
  TD_WITHIN(node, root) {
    for (int arg = 0; arg < node->arg_count; arg++) {
      const td_touch *touch = touch_of(node, arg);
      for (int i = 0; touch && i < p->count; i++) {
        const td_touch *earlier = p->touches[i];
        if ((earlier == touch && !again) || (!earlier->writes && !touch->writes)) continue;
        if (!overlap(c, earlier->memory, touch->memory)) continue;
        if (p->count > MOST_TO_TELL_APART || td_need_barrier(earlier, touch, steady_depth)) return true;
      }
    }
  }
  return false;
}

static void put_barrier_before(td_ir *ir, td_node *node) {
  td_go_before(ir, node);
  td_make_statement(ir, TD_OP_BARRIER, 0, NULL);
}

/* What one step of a loop leaves pending meets the start of the next. Tasks share no element of an array. */
static void close_loop(td_compiler *c, td_node *loop, const pending *left) {
  pending carried = {0};
  for (int i = 0; i < left->count; i++)
    if (!td_has_flag(loop, TD_FLAG_TASKS) || td_buffer_of(left->touches[i]->memory))
      add_touch(c, &carried, left->touches[i]);
  for (td_node *node = loop->body->first; carried.count && node && node->op != TD_OP_BARRIER; node = node->next) {
    if (!meets(c, &carried, node, loop)) continue;
    put_barrier_before(c->ir, node);
    return;
  }
}

/* A barrier goes ahead of a whole branch or loop and not inside it, so a region starts with nothing pending that
   matters to it. Returns what it leaves pending. */
static pending synchronize(td_compiler *c, td_region *region) {
  pending p = {0}, at_leave = {0};
  if (!region) return p;
  TD_EACH(node, region) {
    bool needs_barrier = p.count && meets(c, &p, node, NULL);
    if (needs_barrier) put_barrier_before(c->ir, node);
    if (needs_barrier || node->op == TD_OP_BARRIER) p = (pending){0};
    if (node->op == TD_OP_LEAVE) add_all(c, &at_leave, &p);
    for (int arg = 0; arg < node->arg_count; arg++)
      if (touch_of(node, arg)) add_touch(c, &p, touch_of(node, arg));
    pending body = synchronize(c, node->body), other = synchronize(c, node->other);
    if (td_is_loop(node)) close_loop(c, node, &body);
    add_all(c, &p, &body);
    add_all(c, &p, &other);
  }
  add_all(c, &p, &at_leave);
  return p;
}

void td_place_barriers(td_compiler *c) { synchronize(c, c->kernel->body); }
