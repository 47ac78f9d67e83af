/* Whether two accesses to one memory need a barrier between them: not if they miss each other, nor if each element
   that both reach belongs to one thread. */
#include "codegen/analysis/conflicts.h"

#include "codegen/rewrite.h"

/* What an access reaches along one dimension. */
typedef struct span {
  td_offset_value start;
  int64_t length;
  int depth;     /* of the loops in which the start's base may change */
  bool is_block; /* it starts at a multiple of its length */
} span;

typedef struct td_touched {
  const td_node *access;
  int width;
  bool has_replicas;
  span spans[TD_MAX_RANK];
} td_touched;

static int loops_around(const td_node *node) {
  int depth = 0;
  for (; node; node = node->region->owner) depth += td_is_loop(node);
  return depth;
}

static bool is_multiple(td_compiler *c, const td_node *value, int64_t length) {
  int64_t factor;
  if (td_is_power_of_two(length)) return td_known_multiple(c->ranges, value, (int)length) == length;
  if (value->op == TD_OP_MUL && !td_range_of(c->ranges, value).may_wrap) value = value->args[1];
  return td_is_const_int(value, &factor) && factor % length == 0;
}

const td_touched *td_touched_by(td_compiler *c, const td_node *access, int width) {
  if (!td_is_box(access) || access->args[TD_ACCESS_MEMORY]->op == TD_OP_SLOT) return NULL;
  td_touched *reach = TD_NEW(c->arena, td_touched, 1);
  bool has_replicas = !access->layout || td_thread_bits_on(access->layout, TD_REPLICATED, c->thread_bits);
  *reach = (td_touched){.access = access, .width = width, .has_replicas = has_replicas};
  for (int d = 0; d < td_access_rank(access); d++) {
    td_node *start = td_access_dim(access, d)[TD_DIM_START];
    span *s = &reach->spans[d];
    s->start = td_as_sum(start);
    s->length = access->attrs.axes[d] < 0 ? 1 : access->type.shape[access->attrs.axes[d]];
    s->depth = loops_around(s->start.base);
    s->is_block = is_multiple(c, start, s->length);
  }
  return reach;
}

static bool have_one_base(const span *a, const span *b, int steady_depth) {
  return a->start.base == b->start.base && a->depth <= steady_depth;
}

static bool miss_each_other(const td_touched *first, const td_touched *second, int steady_depth) {
  for (int d = 0; d < td_access_rank(first->access); d++) {
    const span *a = &first->spans[d], *b = &second->spans[d];
    bool are_apart = a->start.fixed + a->length <= b->start.fixed || b->start.fixed + b->length <= a->start.fixed;
    if (are_apart && have_one_base(a, b, steady_depth)) return true;
  }
  return false;
}

/* Only the first of the threads that hold an element writes it, but all read it. And a compiler may reorder one
   thread's accesses if they have different widths, since those are different types. */
static bool have_one_owner(const td_touched *first, const td_touched *second, int steady_depth) {
  const td_node *x = first->access, *y = second->access;
  if (x->layout != y->layout || first->width != second->width || !first->width) return false;
  if (!td_same_shape(&x->type, &y->type) || !td_walks_alike(x, y) || (first->has_replicas && x->op != y->op))
    return false;
  for (int d = 0; d < td_access_rank(x); d++) {
    const span *a = &first->spans[d], *b = &second->spans[d];
    bool coincide = have_one_base(a, b, steady_depth) && a->start.fixed == b->start.fixed;
    if (!coincide && !(a->is_block && b->is_block)) return false;
  }
  return true;
}

bool td_need_barrier(const td_touch *a, const td_touch *b, int steady_depth) {
  if (a->memory != b->memory) return true;
  if (a->commuting_op) return a->commuting_op != b->commuting_op;
  if (!a->reach || !b->reach) return true;
  return !miss_each_other(a->reach, b->reach, steady_depth) && !have_one_owner(a->reach, b->reach, steady_depth);
}

int td_steady_depth(const td_node *loop) { return loops_around(loop) - 1; }

bool td_is_same_place(const td_node *access, const td_node *write) {
  bool same = access->op != TD_OP_UPDATE && td_walks_alike(access, write) &&
              td_same_shape(&access->type, &write->type) && td_is_dense(access);
  for (int i = TD_ACCESS_DIMS; same && i < write->arg_count; i++) same = access->args[i] == write->args[i];
  return same;
}

bool td_miss_each_other(td_compiler *c, const td_node *a, const td_node *b) {
  if (td_memory_of(a) != td_memory_of(b)) return false;
  const td_touched *first = td_touched_by(c, a, 0), *second = td_touched_by(c, b, 0);
  return first && second && miss_each_other(first, second, INT32_MAX);
}
