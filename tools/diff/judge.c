/* Holding what the device left in memory against what the interpreter did. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/integer.h"
#include "core/ir/scalar.h"
#include "tools/diff/comparison.h"
#include "tools/diff/elements.h"

/* Numbers the values of a dtype in ascending order. */
static td_bits rank_of(td_dtype dtype, td_bits bits) {
  td_bits sign = (td_bits)1 << (8 * td_dtype_size(dtype) - 1);
  if (td_dtype_in(dtype, TD_FLOAT)) return bits & sign ? sign - (bits ^ sign) : sign + bits;
  return td_dtype_in(dtype, TD_SIGNED) ? bits ^ sign : bits;
}

static double difference_of(td_dtype dtype, const td_diff_element *e) {
  if (!td_dtype_in(dtype, TD_FLOAT)) return e->ulps;
  return isnan(e->expected - e->actual) ? INFINITY : fabs(e->expected - e->actual);
}

static td_verdict judge_element(const td_comparison *c, int operand, const td_array_cursor *at, td_diff_element *e) {
  td_dtype dtype = c->actual.arrays[operand].dtype;
  td_bits expected = td_bits_at(&c->expected.arrays[operand], at->offset);
  td_bits actual = td_bits_at(&c->actual.arrays[operand], at->offset);
  if (expected == actual) return TD_SAME;
  double derived = td_allowed_at(&c->allowed[operand], at->position);
  *e = (td_diff_element){at->index, td_bits_to_double(dtype, expected), td_bits_to_double(dtype, actual),
                         fmax(derived, 0), INFINITY};
  if (isnan(e->expected) && isnan(e->actual)) return TD_SAME;
  td_bits from = rank_of(dtype, expected), to = rank_of(dtype, actual);
  if (!isnan(e->expected) && !isnan(e->actual)) e->ulps = (double)(from < to ? to - from : from - to);
  if (c->options.exact || derived < 0) return TD_WRONG;
  if (isinf(derived)) return TD_UNCHECKED;
  if (c->options.has_tolerance && isfinite(e->expected)) {
    e->allowed = c->options.absolute + c->options.relative * fabs(e->expected);
    if (e->ulps <= c->options.ulps) return TD_CLOSE;
  }
  return difference_of(dtype, e) <= e->allowed ? TD_CLOSE : TD_WRONG;
}

td_verdict td_judge_element(const td_comparison *c, int operand, int64_t position, td_diff_element *element) {
  td_array_cursor at = td_cursor_at(&c->actual.arrays[operand], position);
  return judge_element(c, operand, &at, element);
}

typedef struct range {
  int64_t low, high;
} range;

/* What the failed elements have in common. */
typedef struct pattern {
  int64_t sides[TD_MAX_RANK]; /* of the output's block; 0 where it is whole or at any offset */
  range indices[TD_MAX_RANK], in_block[TD_MAX_RANK];
  int64_t at_edge, untouched, unexpected;
} pattern;

static pattern new_pattern(const td_comparison *c, int operand) {
  pattern p = {0};
  for (int axis = 0; axis < TD_MAX_RANK; axis++) p.indices[axis] = p.in_block[axis] = (range){INT64_MAX, -1};
  TD_WALK(node, &c->call.instance->bound->top)
    if (node->op == TD_OP_WINDOW && node->args[0]->attrs.index == operand)
      for (int axis = 0; axis < node->type.rank; axis++)
        p.sides[axis] = node->attrs.at_offset >> axis & 1 ? 0 : node->type.shape[axis];
  return p;
}

static void include(range *r, int64_t value) { *r = (range){td_smaller(r->low, value), td_larger(r->high, value)}; }

static bool is_untouched(const td_comparison *c, int operand, const td_array_cursor *at) {
  return td_bits_at(&c->actual.arrays[operand], at->offset) == td_bits_at(&c->before.arrays[operand], at->offset);
}

static void add_to_pattern(const td_comparison *c, int operand, const td_array_cursor *at, pattern *p) {
  const td_array *array = &c->actual.arrays[operand];
  bool is_at_edge = false;
  for (int axis = 0; axis < array->rank; axis++) {
    int64_t index = at->index.at[axis], side = p->sides[axis];
    include(&p->indices[axis], index);
    if (!side) continue;
    include(&p->in_block[axis], index % side);
    is_at_edge |= array->shape[axis] > side && index / side == array->shape[axis] / side;
  }
  p->at_edge += is_at_edge;
  p->untouched += is_untouched(c, operand, at);
  p->unexpected += td_allowed_at(&c->allowed[operand], at->position) == TD_NOT_WRITTEN;
}

static bool is_band(range r, int64_t extent) { return 2 * (r.high - r.low + 1) <= extent; }

static const char *pattern_text(td_arena *arena, const td_array *array, const td_diff_output *o, const pattern *p) {
  td_text out = {.arena = arena};
  if (p->untouched == o->failed) td_append(&out, "; never stored by the device");
  if (p->unexpected == o->failed) td_append(&out, "; stored by the device alone");
  if (p->at_edge == o->failed) td_append(&out, "; only in blocks that hang over the array's edge");
  for (int axis = 0; axis < array->rank; axis++) {
    range all = p->indices[axis], in_block = p->in_block[axis];
    if (is_band(all, array->shape[axis]))
      td_append(&out, "; only at %" PRId64 " to %" PRId64 " along axis %d", all.low, all.high, axis);
    else if (p->sides[axis] && is_band(in_block, p->sides[axis]) && all.high - all.low >= p->sides[axis])
      td_append(&out, "; only at %" PRId64 " to %" PRId64 " of each block of %" PRId64 " along axis %d", in_block.low,
                in_block.high, p->sides[axis], axis);
  }
  return out.length ? out.data + 2 : 2 * o->failed > o->compared ? "all over the array" : "scattered";
}

static void keep_if_worst(td_diff_output *o, const td_diff_element *e) {
  double excess = difference_of(o->dtype, e) - e->allowed;
  int at = o->worst_count;
  for (; at > 0 && excess > difference_of(o->dtype, &o->worst[at - 1]) - o->worst[at - 1].allowed; at--)
    if (at < TD_DIFF_WORST) o->worst[at] = o->worst[at - 1];
  if (at < TD_DIFF_WORST) o->worst[at] = *e;
  if (o->worst_count < TD_DIFF_WORST) o->worst_count++;
}

td_diff_output *td_judge_output(const td_comparison *c, int operand) {
  const td_array *array = &c->actual.arrays[operand];
  td_diff_output *o = TD_NEW(c->arena, td_diff_output, 1);
  o->name = td_arena_string(c->arena, c->call.signature->operands[operand].name);
  o->dtype = array->dtype;
  pattern p = new_pattern(c, operand);
  TD_EACH_ELEMENT(at, array) {
    double allowed = td_allowed_at(&c->allowed[operand], at.position);
    bool is_missed = allowed == TD_MUST_CHANGE && is_untouched(c, operand, &at);
    if (allowed < 0 && c->options.sample && !is_missed) continue;
    o->compared++;
    if (isinf(allowed)) o->unbounded++;
    else if (allowed > o->largest_allowed) o->largest_allowed = allowed;
    td_diff_element e;
    td_verdict v = judge_element(c, operand, &at, &e);
    if (v == TD_SAME) continue;
    o->unequal++;
    o->most_ulps = fmax(o->most_ulps, e.ulps);
    o->largest_difference = fmax(o->largest_difference, difference_of(o->dtype, &e));
    o->unchecked += v == TD_UNCHECKED;
    if (v != TD_WRONG) continue;
    o->failed++;
    keep_if_worst(o, &e);
    add_to_pattern(c, operand, &at, &p);
  }
  o->pattern = o->failed ? pattern_text(c->arena, array, o, &p) : "";
  return o;
}

/* Names the place of a byte by the operand of its buffer that is nearest, an input before an output. */
static void append_stray_place(const td_comparison *c, const void *buffer, int64_t byte, td_text *out) {
  const td_operand *nearest = NULL;
  td_span span = {0};
  int64_t least = INT64_MAX;
  for (int n = 0; n < c->call.signature->operand_count; n++) {
    if (c->before.arrays[n].data != buffer) continue;
    td_span s = td_array_span(&c->before.arrays[n]);
    int64_t distance = td_larger(0, td_larger(s.low - byte, byte - s.high + 1));
    if (distance > least || (distance == least && c->call.signature->operands[n].is_output)) continue;
    least = distance;
    span = s;
    nearest = &c->call.signature->operands[n];
  }
  if (!nearest) return;
  if (byte < span.low) td_append(out, "%" PRId64 " bytes before", span.low - byte);
  else if (byte >= span.high) td_append(out, "%" PRId64 " bytes past the end of", byte - span.high);
  else td_append(out, "at byte %" PRId64 "%s of", byte - span.low, nearest->is_output ? ", between the elements" : "");
  td_append(out, " the %s \"%s\"\n", nearest->is_output ? "output" : "input", nearest->name);
}

int64_t td_judge_strays(const td_comparison *c, td_text *out) {
  int64_t total = 0;
  for (int b = 0; b < c->before.buffer_count; b++) {
    char *before = c->before.buffers[b], *after = c->actual.buffers[b];
    size_t size = (size_t)c->before.sizes[b];
    for (int n = 0; n < c->call.signature->operand_count; n++) {
      td_array restored = c->before.arrays[n];
      if (restored.data != before || !c->call.signature->operands[n].is_output) continue;
      if (after == c->actual.buffers[b]) after = td_arena_copy(c->arena, after, size);
      restored.data = after;
      td_copy_elements(&restored, &c->before.arrays[n]);
    }
    if (memcmp(before, after, size) == 0) continue;
    int64_t count = 0, first = 0;
    for (size_t at = 0; at < size; at++)
      if (before[at] != after[at] && count++ == 0) first = (int64_t)at;
    td_append(out, "  %" PRId64 " bytes changed that must not, the first ", count);
    append_stray_place(c, before, first, out);
    total += count;
  }
  return total;
}
