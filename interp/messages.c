/* Each kind of finding: its name, what it says is wrong, and what would fix it. */
#include <inttypes.h>
#include <string.h>

#include "blockspec/blockspec.h"
#include "core/base/integer.h"
#include "core/ir/ref.h"
#include "interp/findings.h"

typedef struct wording {
  td_arena *arena;
  const td_signature *signature;
  const td_fault *fault;
  td_finding *finding;
} wording;

#define MESSAGE(...) (w->finding->message = td_arena_format(w->arena, __VA_ARGS__))
#define FIX(...) (w->finding->fix = td_arena_format(w->arena, __VA_ARGS__))

static const char *line_of(const wording *w, const td_node *node) {
  const char *file = node->loc.file, *own = w->fault->node->loc.file;
  if (file && own && strcmp(file, own)) return td_arena_format(w->arena, "%s:%d", file, node->loc.line);
  return td_arena_format(w->arena, "line %d", node->loc.line);
}

static const char *accessed_name(const wording *w, const td_node *access) {
  return td_ref_name(w->signature, access->args[TD_ACCESS_MEMORY]);
}

static const char *sink_reached(const wording *w) {
  const td_node *at = w->fault->other;
  if (w->fault->sink == TD_SINK_STORE)
    return td_arena_format(w->arena, "reaches the store to \"%s\" at %s", accessed_name(w, at), line_of(w, at));
  return td_arena_format(w->arena, "%s at %s",
                         w->fault->sink == TD_SINK_CONTROL ? "decides a branch, a loop or a mask" : "becomes an index",
                         line_of(w, at));
}

static void word_window(const wording *w) {
  const td_fault *f = w->fault;
  int64_t side = f->node->type.shape[f->dim];
  if (!side || f->node->attrs.at_offset >> f->dim & 1 || f->index % side) {
    MESSAGE("the window of \"%s\" starts at %" PRId64
            " along dimension %d and misses the array, whose extent is %" PRId64,
            w->finding->ref, f->index, f->dim, f->high);
    FIX("shorten the grid or correct the offset, or state a .fill if the window is meant to lie outside");
    return;
  }
  int64_t block = f->index / side, blocks = td_divide_up(f->high, side);
  MESSAGE("the index map of \"%s\" gives block index %" PRId64
          " along dimension %d, but the allowed range is 0..%" PRId64 " (%" PRId64 " elements in blocks of %" PRId64
          ")",
          w->finding->ref, block, f->dim, blocks - 1, f->high, side);
  if (side > 1 && block > 0 && block % side == 0 && block < f->high)
    FIX("an index map counts blocks, not elements: do not multiply by %" PRId64 ", or give the elements as .offset",
        side);
  else
    FIX("give the grid axis an extent of td_cdiv(extent, %" PRId64
        "), check the order of the indices, or state a .fill",
        side);
}

static void word_index(const wording *w) {
  const td_fault *f = w->fault;
  const char *range = f->high > 0 ? td_arena_format(w->arena, "the allowed range is 0..%" PRId64, f->high - 1)
                                  : "the ref is empty there";
  MESSAGE("a %s \"%s\" has index %" PRId64 " along dimension %d, but %s",
          f->node->op == TD_OP_READ ? "load from" : "store to", w->finding->ref, f->index, f->dim, range);
  FIX("correct the index, or give the access a .mask that is false where the index is out of range");
}

static void word_uninitialized(const wording *w) {
  const td_fault *f = w->fault;
  if (f->node == f->other) MESSAGE("an atomic updates \"%s\" where nothing has written it", w->finding->ref);
  else MESSAGE("\"%s\" is read before it is written, and the value %s", w->finding->ref, sink_reached(w));
  if (f->ref->op == TD_OP_SCRATCH) FIX("store to it first; for an accumulator, under TD_WHEN(td_is_first(step))");
  else if (f->node->op == TD_OP_UPDATE)
    FIX("declare the output .partial, so that a new one starts as zeros, or name an input with its starting values as "
        "its .alias");
  else
    FIX("store to it first, under TD_WHEN(td_is_first(step)), or name an input with its starting values as its .alias");
}

static const char *verb_of(const td_node *access) {
  return access->op == TD_OP_READ ? "reads" : access->op == TD_OP_WRITE ? "writes" : "atomically updates";
}

static void word_race(const wording *w) {
  const td_fault *f = w->fault;
  MESSAGE("grid point %s %s %s%s, which grid point %s %s at %s", td_coords_text(w->arena, &f->point, "()"),
          verb_of(f->node), w->finding->ref, td_coords_text(w->arena, &f->in_array, "[]"),
          td_coords_text(w->arena, &f->other_point, "()"), verb_of(f->other), line_of(w, f->other));
  int axis = 0;
  while (axis + 1 < f->point.rank && f->point.at[axis] == f->other_point.at[axis]) axis++;
  if (f->node->op == TD_OP_WRITE && f->other->op == TD_OP_WRITE)
    FIX("give each point its own elements, make grid axis %d td_sequential, or use an atomic", axis);
  else
    FIX("points run at once, so none may read what another changes: make grid axis %d td_sequential, use atomics "
        "alone, or write to a separate array",
        axis);
}

static void word_overlap(const wording *w) {
  if (w->fault->other == w->fault->node) {
    MESSAGE("the strides of output \"%s\" put several of its elements at one address", w->finding->ref);
    FIX("pass an array whose elements are distinct");
    return;
  }
  const char *other = td_ref_name(w->signature, w->fault->other);
  MESSAGE("output \"%s\" shares memory with \"%s\" and is not declared its alias", w->finding->ref, other);
  if (w->signature->operands[w->fault->other->args[0]->attrs.index].is_output) FIX("pass separate arrays");
  else FIX("pass separate arrays, or to work in place declare the output with .alias = \"%s\"", other);
}

static td_op combine_of(const td_node *fold) {
  return fold->op == TD_OP_DOT ? TD_OP_ADD : td_is_elementwise(fold->op) ? fold->op : fold->attrs.combine;
}

/* Of an op that combines elements. */
static const char *fold_name(const td_node *fold) {
  switch (combine_of(fold)) {
  case TD_OP_ADD: return fold->op == TD_OP_DOT ? "dot" : "sum";
  case TD_OP_MUL:
  case TD_OP_FMA: return "product";
  case TD_OP_FMIN:
  case TD_OP_MIN: return "minimum";
  case TD_OP_FMAX:
  case TD_OP_MAX: return "maximum";
  default: return fold->op == TD_OP_UPDATE ? "atomic" : td_ops[fold->op].name;
  }
}

static const char *identity_of(td_op combine) {
  switch (combine) {
  case TD_OP_ADD: return "0";
  case TD_OP_MUL:
  case TD_OP_FMA: return "1";
  case TD_OP_FMIN:
  case TD_OP_MIN: return "INFINITY";
  case TD_OP_FMAX:
  case TD_OP_MAX: return "-INFINITY";
  default: return "a neutral value";
  }
}

static void word_padding(const wording *w) {
  const td_node *by = w->fault->corrupted_at;
  if (!by && td_is_undefined_fill(w->fault->ref->origin)) {
    MESSAGE("an undefined element from past the edge of \"%s\" %s", w->finding->ref, sink_reached(w));
    FIX("select another value for these elements as soon as they are loaded; times zero, a NaN stays a NaN");
    return;
  }
  if (!by) {
    MESSAGE("a zero from past the edge of \"%s\" %s", w->finding->ref, sink_reached(w));
    FIX("state a .fill in the block spec of \"%s\" if that is meant, or else mask these elements", w->finding->ref);
    return;
  }
  const char *what = w->fault->is_mean ? "mean" : fold_name(by);
  MESSAGE("a zero from past the edge of \"%s\" changes the %s at %s, which %s", w->finding->ref, what, line_of(w, by),
          sink_reached(w));
  if (w->fault->is_mean)
    FIX("divide the sum by the number of real elements, or state a .fill in the block spec of \"%s\" if the padding is "
        "meant to count",
        w->finding->ref);
  else if (by->op == TD_OP_UPDATE) FIX("give the atomic a .mask that is false for these elements");
  else
    FIX("select %s for these elements just before the %s, or state a .fill in the block spec of \"%s\" that does no "
        "harm",
        identity_of(combine_of(by)), what, w->finding->ref);
}

static const char *operation(const wording *w) {
  const td_node *node = w->fault->node;
  const double *operands = w->fault->operands;
  if (!td_is_elementwise(node->op)) return td_arena_format(w->arena, "a %s", fold_name(node));
  int digits = td_dtype_in(node->args[0]->type.dtype, TD_FLOAT) ? 7 : 19;
  const char *name = td_ops[node->op].name;
  if (node->arg_count == 1) return td_arena_format(w->arena, "%s(%.*g)", name, digits, operands[0]);
  return td_arena_format(w->arena, "%s(%.*g, %.*g%s)", name, digits, operands[0], digits, operands[1],
                         node->arg_count > 2 ? ", ..." : "");
}

static const char *dtype_of(const wording *w) { return td_dtype_name(w->fault->node->type.dtype); }

static void word_unwritten(const wording *w) {
  MESSAGE("%" PRId64 " of the %" PRId64 " elements of \"%s\" %s never written", w->fault->count, w->fault->high,
          w->finding->ref, w->fault->count == 1 ? "is" : "are");
  FIX("make the grid cover the array (td_cdiv, not a division that rounds down) and store on every path, or declare "
      "the output .partial");
}

static void word_division(const wording *w) {
  MESSAGE("%s divides an integer by zero, and the result %s", operation(w), sink_reached(w));
  FIX("divide by td_max(divisor, 1), or select another result where the divisor is 0");
}

static void word_overflow(const wording *w) {
  MESSAGE("%s does not fit in %s, and the result %s", operation(w), dtype_of(w), sink_reached(w));
  if (w->fault->node->type.dtype == TD_I64) FIX("bring the operands into range first");
  else FIX("cast to TD_I64 before the arithmetic, and stay there");
}

static void word_not_finite(const wording *w) {
  MESSAGE("%s gives %s in %s, which %s", operation(w), w->fault->is_nan ? "NaN" : "an infinity", dtype_of(w),
          sink_reached(w));
  FIX("keep the operands in range (subtract the maximum before td_exp, add a little before dividing), use a wider "
      "dtype, or select another result");
}

static void word_assertion(const wording *w) {
  const char *text = w->fault->node->attrs.text;
  MESSAGE("%s", text ? text : "it does not hold");
  w->finding->fix = "";
}

static void word_loop_step(const wording *w) {
  MESSAGE("the loop's step is %" PRId64 ", but must be at least 1", w->fault->index);
  FIX("a loop only counts up: compute a falling index from a rising one, or step by td_max(step, 1)");
}

static const struct {
  const char *name;
  void (*word)(const wording *w);
} kinds[] = {
    [TD_FINDING_WINDOW_OUT_OF_RANGE] = {"window-out-of-range", word_window},
    [TD_FINDING_INDEX_OUT_OF_RANGE] = {"index-out-of-range", word_index},
    [TD_FINDING_UNINITIALIZED] = {"uninitialized", word_uninitialized},
    [TD_FINDING_UNWRITTEN] = {"unwritten", word_unwritten},
    [TD_FINDING_RACE] = {"race", word_race},
    [TD_FINDING_OVERLAP] = {"overlap", word_overlap},
    [TD_FINDING_PADDING] = {"padding", word_padding},
    [TD_FINDING_DIVISION_BY_ZERO] = {"division-by-zero", word_division},
    [TD_FINDING_INDEX_OVERFLOW] = {"index-overflow", word_overflow},
    [TD_FINDING_NOT_FINITE] = {"not-finite", word_not_finite},
    [TD_FINDING_ASSERTION] = {"assertion", word_assertion},
    [TD_FINDING_LOOP_STEP] = {"loop-step", word_loop_step},
};

const char *td_finding_kind_name(td_finding_kind kind) {
  return (unsigned)kind < TD_COUNT(kinds) ? kinds[kind].name : NULL;
}

void td_write_message(td_arena *arena, const td_signature *signature, const td_fault *fault, td_finding *finding) {
  kinds[fault->kind].word(&(wording){arena, signature, fault, finding});
}
