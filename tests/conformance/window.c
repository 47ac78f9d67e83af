/* Window cases: a grid, two block specs and a small body, all built from the case's data. */
#include "tests/conformance/cases.h"

#include <inttypes.h>

enum { MAX_TERMS = 1024, MAX_TABLE = 1024, UNWRITTEN = -7 };

typedef enum term_kind { ADD, SUB, MUL, MIN, MAX, FLOORDIV, MOD, TAB, P0, P1, P2, P3, NUMBER } term_kind;
static const char *const term_words[NUMBER] = {"add", "sub", "mul", "min", "max", "floordiv",
                                               "mod", "tab", "p0",  "p1",  "p2",  "p3"};

typedef struct term {
  term_kind kind;
  int32_t number;
  const struct term *left, *right;
} term;

typedef enum dim_mode { BLOCKED, SQUEEZED, ELEMENT } dim_mode;
typedef enum body_kind { COPY, PID, IOTA, SUM, ACCUM } body_kind;

typedef struct window {
  int rank;
  int64_t shape[TD_MAX_RANK];
  struct dim {
    dim_mode mode;
    int size, low, high;
    const term *index;
  } dims[TD_MAX_RANK];
} window;

typedef struct window_case {
  int grid_rank, table_length, term_count;
  int64_t grid[TD_MAX_RANK];
  bool is_sequential[TD_MAX_RANK];
  int32_t table[MAX_TABLE];
  body_kind body;
  const term *keep; /* of ACCUM: the block starts again where this is 0 */
  window in, out;
  term terms[MAX_TERMS];
  bool has_fill; /* not in the error cases, since a window with a fill may miss its array */
} window_case;

/* Reading */

static const term *read_expression(reader *in, window_case *c) {
  if (c->term_count == MAX_TERMS) reader_fail(in, "the expressions have more than %d terms", MAX_TERMS);
  if (in->fault[0]) return NULL;
  term *t = &c->terms[c->term_count++];
  while (t->kind < NUMBER && !accept_word(in, term_words[t->kind])) t->kind++;
  if (t->kind == NUMBER) t->number = read_int(in);
  else if (t->kind >= P0 && (int)t->kind - P0 >= c->grid_rank) reader_fail(in, "the grid has no axis %d", t->kind - P0);
  if (t->kind <= TAB) t->left = read_expression(in, c);
  if (t->kind < TAB) t->right = read_expression(in, c);
  return t;
}

static void read_window(reader *in, window_case *c, const char *word, window *w) {
  expect_word(in, word);
  w->rank = read_list(in, TD_MAX_RANK, 0, w->shape);
  for (struct dim *dim = w->dims; dim < w->dims + w->rank; dim++) {
    expect_word(in, "dim");
    dim->mode = (dim_mode)read_choice(in, (const char *[]){"blocked", "squeezed", "element", NULL});
    dim->size = read_between(in, 1, INT32_MAX);
    dim->low = read_between(in, 0, INT32_MAX);
    dim->high = read_between(in, 0, INT32_MAX);
    dim->index = read_expression(in, c);
  }
}

static void read_case(reader *in, window_case *c) {
  for (int tags = read_between(in, 0, 64); tags > 0; tags--) read_token(in);
  expect_word(in, "grid");
  c->grid_rank = read_list(in, TD_MAX_RANK, 0, c->grid);
  expect_word(in, "axes");
  read_between(in, c->grid_rank, c->grid_rank);
  for (int d = 0; d < c->grid_rank; d++) c->is_sequential[d] = read_choice(in, (const char *[]){"par", "seq", NULL});
  expect_word(in, "table");
  c->table_length = read_between(in, 0, MAX_TABLE);
  for (int i = 0; i < c->table_length; i++) c->table[i] = read_int(in);
  expect_word(in, "body");
  c->body = (body_kind)read_choice(in, (const char *[]){"copy", "pid", "iota", "sum", "accum", NULL});
  if (c->body == ACCUM) c->keep = read_expression(in, c);
  read_window(in, c, "in", &c->in);
  read_window(in, c, "out", &c->out);
  expect_word(in, "expect");
}

/* The kernel */

typedef struct program {
  td_val point[TD_MAX_RANK];
  td_ref table;
} program;

static td_val evaluate(const program *p, const term *t) {
  if (t->kind == NUMBER) return td_number(t->number);
  if (t->kind >= P0) return p->point[t->kind - P0];
  td_val left = evaluate(p, t->left);
  if (t->kind == TAB) return td_load(td_at(p->table, left));
  td_val right = evaluate(p, t->right);
  switch (t->kind) {
  case ADD: return td_add(left, right);
  case SUB: return td_sub(left, right);
  case MUL: return td_mul(left, right);
  case MIN: return td_min(left, right);
  case MAX: return td_max(left, right);
  case FLOORDIV: return td_floor_div(left, right);
  default: return td_mod(left, right);
  }
}

static td_spec spec_of(const program *p, const window *w, bool has_fill) {
  td_dims none = {.count = w->rank, .stated = true};
  td_spec spec = {sizeof spec, .block = none, .index = none, .offset = none, .halo = none, .halo_end = none};
  if (has_fill) spec.fill = td_number(0);
  for (int d = 0; d < w->rank; d++) {
    const struct dim *dim = &w->dims[d];
    td_val index = evaluate(p, dim->index), zero = td_number(0);
    spec.block.at[d] = dim->mode == SQUEEZED ? TD_SQUEEZED : td_number(dim->size);
    spec.index.at[d] = dim->mode == ELEMENT ? zero : index;
    spec.offset.at[d] = dim->mode == ELEMENT ? index : zero;
    spec.halo.at[d] = td_number(dim->low);
    spec.halo_end.at[d] = td_number(dim->high);
  }
  return spec;
}

static td_val row_major_places(td_builder *b, td_dims shape) {
  int64_t count = 1;
  for (int d = 0; d < shape.count; d++) count *= shape.at[d].as.i;
  return td_reshape(td_arange(b, count), shape);
}

static void window_kernel(td_builder *b) {
  const window_case *c = td_user(b);
  program p = {0};
  td_val step = td_number(0);
  for (int d = 0; d < c->grid_rank; d++) {
    p.point[d] = c->is_sequential[d] ? td_sequential(b, c->grid[d]) : td_parallel(b, c->grid[d]);
    step = td_add(td_mul(step, c->grid[d]), p.point[d]);
  }
  if (c->table_length) p.table = td_input(b, "table", TD_I32);
  td_spec in = spec_of(&p, &c->in, c->has_fill), out = spec_of(&p, &c->out, c->has_fill);
  out.partial = true;
  /* A case may add to what the output held before, which a kernel has to say. */
  if (c->body == ACCUM) td_input(b, out.alias = "before", TD_I32);
  td_ref x = td_trace_input(b, (td_loc){__FILE__, __LINE__}, "in", TD_I32, &in);
  td_ref o = td_trace_output(b, (td_loc){__FILE__, __LINE__}, "out", TD_I32, &out);

  switch (c->body) {
  case COPY: td_store(o, td_load(x)); break;
  case PID: td_store(o, td_cast(step, TD_I32)); break;
  case IOTA: td_store(o, td_cast(td_add(td_mul(step, 1000), row_major_places(b, td_shape_of(o))), TD_I32)); break;
  case SUM: td_store(o, td_sum(td_load(x))); break;
  case ACCUM:
    TD_WHEN(td_eq(evaluate(&p, c->keep), 0)) td_store(o, 0);
    td_store(o, td_add(td_load(o), td_load(x)));
  }
}

/* Checking */

static td_status call(trial *t, window_case *c, const td_array *out, const td_debug *debug) {
  td_array in = trial_array(t, TD_I32, c->in.rank, c->in.shape), table = td_array_of(c->table, TD_I32, c->table_length);
  if (t->in->fault[0]) return TD_ERR_FILE;
  for (int64_t k = td_array_elements(&in); k-- > 0;) set_element(&in, k, (double)k);
  for (int64_t k = td_array_elements(out); k-- > 0;) set_element(out, k, UNWRITTEN);
  td_arg args[5] = {td_bind("in", &in), td_bind("out", out)}, *next = args + 2;
  if (c->table_length) *next++ = td_bind("table", &table);
  if (c->body == ACCUM) *next = td_bind("before", out);
  td_status status = trial_call(t, window_kernel, c, args, debug);
  td_array_free(&in);
  return status;
}

static void check_values(trial *t, window_case *c, const td_array *out) {
  int count = (int)count_elements(t->in, out->rank, out->shape);
  read_between(t->in, count, count);
  c->has_fill = true;
  bool ran = trial_ok(t, call(t, c, out, NULL));
  for (int k = 0; k < count; k++) {
    if (accept_word(t->in, "?")) continue;
    int32_t wanted = read_int(t->in);
    if (ran && get_element(out, k) != wanted)
      trial_fail(t, "element %d is %.0f, not %d", k, get_element(out, k), wanted);
  }
}

static void check_error(trial *t, window_case *c, const td_array *out) {
  static const char *const operands[] = {"in", "out", NULL};
  const char *operand = operands[read_choice(t->in, operands)];
  int dim = read_int(t->in), step = read_int(t->in);
  if (!trial_ok(t, td_device_open("checked", &t->device, &t->err))) return;

  td_findings *findings = NULL;
  td_status status = call(t, c, out, &(td_debug){sizeof(td_debug), .findings = &findings});
  const td_finding *first = NULL;
  for (int n = td_findings_count(findings); n-- > 0;)
    if (td_findings_at(findings, n)->kind == TD_FINDING_WINDOW_OUT_OF_RANGE) first = td_findings_at(findings, n);
  if (status != TD_ERR_FINDING || !first) {
    trial_fail(t, "no window was reported out of range: %s", status ? t->err.message : "the call succeeded");
  } else {
    int64_t found = 0;
    for (int d = 0; d < c->grid_rank; d++) found = found * c->grid[d] + first->point.at[d];
    if (strcmp(first->ref, operand) != 0 || first->dim != dim || found != step)
      trial_fail(t, "the finding is %s %d %" PRId64 ", not %s %d %d", first->ref, first->dim, found, operand, dim,
                 step);
  }
  td_findings_free(findings);
}

void run_window_case(trial *t) {
  window_case c = {0};
  read_case(t->in, &c);
  td_array out = trial_array(t, TD_I32, c.out.rank, c.out.shape);
  if (read_choice(t->in, (const char *[]){"values", "error", NULL}) == 0) check_values(t, &c, &out);
  else check_error(t, &c, &out);
  td_array_free(&out);
}
