/* From a wrong element to the first op that differs: finds the grid point that wrote it, and compares that point
   again with every intermediate value written to logs. */
#include <inttypes.h>

#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/ir/shorthand.h"
#include "interp/findings.h"
#include "tools/diff/bounds/twins.h"
#include "tools/diff/comparison.h"
#include "tools/diff/elements.h"

enum { MOST_EVENTS = 1 << 20, MOST_LOGGED_ELEMENTS = 1 << 24 };

/* The values of each dtype go to one log, end to end. The trail, which takes the place of TD_NO_DTYPE, has a number for
   each of them: the node's id, and above that the index of the loop around it. */
enum { TRAIL = TD_NO_DTYPE, ID_BITS = 24 };

typedef struct search {
  const td_comparison *outer;
  int operand;
  const td_coords *element;
  td_verdict verdict;
  td_diff_report *report;
  td_text *out;

  int64_t point;
  td_node **nodes;                  /* by id */
  const td_node *writer;            /* of the element */
  int64_t capacity[TD_DTYPE_COUNT]; /* of each log */
  int logs[TD_DTYPE_COUNT];         /* their operands; 0 for none */
  td_array arrays[TD_DTYPE_COUNT];
  td_instance instance;
  td_comparison inner;
} search;

static bool is_store(const td_node *node) { return node->op == TD_OP_WRITE || node->op == TD_OP_UPDATE; }

/* To the grid's body, after its POINTs. */
static void go_into_grid(td_ir *ir) {
  td_node *grid = ir->top.last;
  ir->at = (td_ir_cursor){grid->body, grid->body->first, grid->loc, NULL};
  TD_EACH(node, grid->body)
    if (node->op == TD_OP_POINT) ir->at.before = node->next;
}

/* The grid point as one number, in row-major order. */
static td_node *make_point_number(td_ir *ir) {
  const td_node *grid = ir->top.last;
  td_node *position = i64(ir, 0);
  go_into_grid(ir);
  TD_EACH(node, grid->body)
    if (node->op == TD_OP_POINT) position = add(ir, mul(ir, position, grid->args[node->attrs.axis]), node);
  return position;
}

static td_node *make_tagged(td_ir *ir, td_node *value, const td_node *node) {
  return with(ir, TD_OP_ADD, with(ir, TD_OP_SHL, value, ID_BITS), node->id);
}

static const td_node *tagged_node(const search *s, int64_t tagged) { return s->nodes[tagged & ((1 << ID_BITS) - 1)]; }

/* Runs `ir` in the interpreter on copies of the outputs, so that the comparison's arrays stay as they are. */
static td_status rehearse(search *s, const td_ir *ir, td_binding binding, const td_coords *point, td_error *err) {
  td_resolved *call = TD_NEW(s->outer->arena, td_resolved, 1);
  td_resolved_copy(call, &s->outer->call);
  td_status status = td_stage_arrays(call, NULL, &s->inner.expected, err);
  for (int n = 0; n < call->signature->operand_count; n++) binding.arrays[n] = &s->inner.expected.arrays[n];
  if (!status) status = td_interpret_form(s->outer, ir, &binding, NULL, point, err);
  td_stage_free(&s->inner.expected);
  return status;
}

/* Each store to the output also stores its grid point and its own id in a twin. */
static td_status find_writer(search *s, td_error *err) {
  const td_comparison *c = s->outer;
  td_ir *ir = td_private_form(c);
  int count;
  td_node **twins = TD_NEW(c->arena, td_node *, ir->node_count), **nodes = td_nodes_in_order(ir, &count);
  s->nodes = TD_NEW(c->arena, td_node *, ir->node_count);
  td_node *point = with(ir, TD_OP_ADD, make_point_number(ir), 1);
  for (int n = 0; n < count; n++) {
    td_node *node = nodes[n];
    s->nodes[node->id] = node;
    if (node->op == TD_OP_ARRAY && node->attrs.index == s->operand)
      twins[node->id] = td_twin_memory(ir, node, TD_I64, NULL);
    if (node->op == TD_OP_WINDOW && twins[node->args[0]->id])
      twins[node->id] = td_twin_memory(ir, node, TD_I64, twins[node->args[0]->id]);
    if (!is_store(node) || !twins[node->args[TD_ACCESS_MEMORY]->id]) continue;
    td_go_beside(ir, node);
    td_node *twin =
        td_make_twin_access(ir, node, twins[node->args[TD_ACCESS_MEMORY]->id], make_tagged(ir, point, node));
    if (node->op == TD_OP_UPDATE) twin->attrs.combine = TD_OP_MAX;
  }
  td_array writers = td_dense_like(c->arena, &c->before.arrays[s->operand], TD_I64);
  td_binding binding = c->call.binding;
  binding.arrays[c->call.signature->operand_count] = &writers;
  TD_TRY(rehearse(s, ir, binding, NULL, err));
  int64_t tagged = (int64_t)td_bits_at(&writers, td_offset_of(&writers, s->element));
  if (!tagged) return TD_OK;

  s->writer = tagged_node(s, tagged);
  s->point = (tagged >> ID_BITS) - 1;
  const td_node *grid = ir->top.last;
  td_bits extents[TD_MAX_RANK];
  td_formula_eval(td_formula_new(c->arena, ir, grid->args, grid->arg_count), &binding, extents);
  td_array points = td_array_view(NULL, TD_U8, grid->arg_count, (const int64_t *)extents);
  s->report->point = td_cursor_at(&points, s->point).index;
  return TD_OK;
}

typedef struct logbook {
  td_node *window, *capacity, *length;
} logbook;

static td_node *make_length_access(td_ir *ir, td_op op, const logbook *l, td_node *value) {
  return td_make(ir, op, td_scalar_type(TD_I64), TD_ACCESS_DIMS, (td_node *[TD_ACCESS_DIMS]){l->length, value});
}

static logbook new_log(search *s, td_ir *ir, int kind) {
  td_dtype dtype = kind == TRAIL ? TD_I64 : (td_dtype)kind;
  td_type whole = {.dtype = dtype, .rank = 1};
  td_go_before(ir, ir->top.last);
  logbook l = {.capacity = i64(ir, s->capacity[kind])};
  td_node *array = td_make(ir, TD_OP_ARRAY, whole, 1, &l.capacity);
  array->name = td_arena_format(ir->arena, "logged_%s", kind == TRAIL ? "ops" : td_dtype_name(dtype));
  array->attrs.index = s->logs[kind] = td_add_output(ir, array->name, dtype, 1);
  s->arrays[kind] = td_dense_like(ir->arena, &(td_array){.rank = 1, .shape = {s->capacity[kind]}}, dtype);

  go_into_grid(ir);
  l.window = td_make(ir, TD_OP_WINDOW, whole, 2, (td_node *[]){array, i64(ir, 0)});
  l.length = td_make(ir, TD_OP_SCRATCH, td_scalar_type(TD_I64), 0, NULL);
  l.length->name = "logged";
  make_length_access(ir, TD_OP_WRITE, &l, i64(ir, 0));
  return l;
}

static void make_entry(td_ir *ir, const logbook *l, td_node *value, td_node *is_wanted) {
  int64_t count = td_type_elements(&value->type);
  if (value->type.rank > 1)
    value = td_make(ir, TD_OP_RESHAPE, (td_type){value->type.dtype, 1, {(int32_t)count}}, 1, &value);
  td_node *zero = i64(ir, 0), *start = make_length_access(ir, TD_OP_READ, l, zero);
  td_node *args[TD_ACCESS_DIMS + TD_DIM_ARGS] = {l->window, value, is_wanted, NULL, start, zero, l->capacity};
  td_node *write = td_make(ir, TD_OP_WRITE, value->type, TD_COUNT(args), args);
  write->attrs.axes[0] = value->type.rank ? 0 : -1;
  write->attrs.steps[0] = 1;
  make_length_access(ir, TD_OP_WRITE, l, with(ir, TD_OP_ADD, start, count));
}

static td_node *loop_around(const td_node *node) {
  td_node *owner = node->region->owner;
  while (owner && owner->op != TD_OP_FOR) owner = owner->region->owner;
  return owner;
}

/* Tiles, and the scalars that come from memory. The others are index arithmetic, whose faults show in what is read. */
static bool is_logged(const td_node *node, const bool *logged) {
  bool is_value = node->op == TD_OP_READ || (td_ops[node->op].op_class == TD_PURE && node->op != TD_OP_WINDOW);
  if (!is_value || !node->region->owner) return false;
  for (int i = 0; i < node->arg_count; i++)
    if (node->args[i] && logged[node->args[i]->id]) return true;
  return node->op == TD_OP_READ || node->type.rank > 0;
}

/* The kernel with its logs, or NULL if they do not fit in a signature. A reduction axis is no longer split. */
static td_ir *with_logs(search *s) {
  td_ir *ir = td_private_form(s->outer);
  int count;
  td_node **nodes = td_nodes_in_order(ir, &count);
  bool *logged = TD_NEW(ir->arena, bool, ir->node_count);
  unsigned kinds = 1u << TRAIL;
  for (td_node **node = nodes; node < nodes + count; node++)
    if ((logged[(*node)->id] = is_logged(*node, logged))) kinds |= 1u << (*node)->type.dtype;
  if (2 * (ir->signature->operand_count + __builtin_popcount(kinds)) > TD_MAX_OPERANDS) return NULL;

  logbook logs[TD_DTYPE_COUNT];
  for (int kind = 0; kind < TD_DTYPE_COUNT; kind++)
    if (kinds >> kind & 1) logs[kind] = new_log(s, ir, kind);
  td_node *is_wanted = with(ir, TD_OP_EQ, make_point_number(ir), s->point);
  for (int n = 0; n < count; n++) {
    td_node *node = nodes[n];
    if (node->op == TD_OP_FOR) node->attrs.flags &= ~(uint32_t)TD_FLAG_REDUCTION;
    if (node->op == TD_OP_SCRATCH) node->attrs.combine = TD_OP_NONE;
    if (!logged[node->id]) continue;
    td_go_beside(ir, node);
    td_node *loop = loop_around(node);
    make_entry(ir, &logs[TRAIL], make_tagged(ir, loop ? loop : i64(ir, 0), node), is_wanted);
    make_entry(ir, &logs[node->type.dtype], node, is_wanted);
  }
  return ir;
}

static void bind_logs(const search *s, td_binding *binding) {
  for (int kind = 0; kind < TD_DTYPE_COUNT; kind++)
    if (s->logs[kind]) binding->arrays[s->logs[kind]] = &s->arrays[kind];
}

/* Runs the point with the trail alone, and gives the logs room for as much of it as they may take. */
static td_status size_logs(search *s, bool *is_whole, td_error *err) {
  s->capacity[TRAIL] = MOST_EVENTS;
  td_ir *ir = with_logs(s);
  s->capacity[TRAIL] = 0;
  if (!ir) return TD_OK;
  td_binding binding = s->outer->call.binding;
  bind_logs(s, &binding);
  TD_TRY(rehearse(s, ir, binding, &s->report->point, err));
  const int64_t *trail = s->arrays[TRAIL].data;
  for (int64_t total = 0; s->capacity[TRAIL] < MOST_EVENTS && total < MOST_LOGGED_ELEMENTS;) {
    if ((*is_whole = !trail[s->capacity[TRAIL]])) break;
    const td_type *type = &tagged_node(s, trail[s->capacity[TRAIL]++])->type;
    s->capacity[type->dtype] += td_type_elements(type);
    total += td_type_elements(type);
  }
  return TD_OK;
}

static void blame(search *s, const td_node *node) {
  s->report->cause = td_ops[node->op].name;
  s->report->cause_loc = node->loc;
  if (node->loc.file) s->report->cause_loc.file = td_arena_string(s->outer->arena, node->loc.file);
}

static bool find_first_difference(search *s) {
  const td_comparison *c = &s->inner;
  int64_t starts[TD_DTYPE_COUNT] = {0};
  for (int64_t event = 0; event < s->capacity[TRAIL]; event++) {
    int64_t tagged = (int64_t)td_bits_at(&c->expected.arrays[s->logs[TRAIL]], event);
    if (!tagged) break;
    const td_node *node = tagged_node(s, tagged);
    td_array tile = {.rank = node->type.rank};
    for (int axis = 0; axis < tile.rank; axis++) tile.shape[axis] = node->type.shape[axis];
    td_dtype dtype = node->type.dtype;
    int64_t count = td_type_elements(&node->type), failed = 0;
    if (starts[dtype] + count > s->capacity[dtype]) break;
    td_diff_element first, element;
    td_coords in_tile;
    for (int64_t i = 0; i < count; i++)
      if (td_judge_element(c, s->logs[dtype], starts[dtype] + i, &element) == s->verdict && failed++ == 0) {
        first = element;
        in_tile = td_cursor_at(&tile, i).index;
      }
    starts[dtype] += count;
    if (!failed) continue;
    bool is_wrong = s->verdict == TD_WRONG;
    blame(s, node);
    td_append(s->out, "the first op that differs%s is the %s", is_wrong ? "" : " with no bound",
              td_op_text(c->arena, node));
    if (loop_around(node)) td_append(s->out, ", at index %" PRId64 " of its loop", tagged >> ID_BITS);
    td_append(s->out, "\n    %" PRId64 " of its %" PRId64 " elements %s; ", failed, count,
              is_wrong ? "are wrong" : "do");
    td_append(s->out, "%s", td_coords_text(c->arena, &in_tile, "[]"));
    td_append_element(s->out, c, s->logs[dtype], &first);
    return true;
  }
  return false;
}

static td_status compare_logs(search *s, td_error *err) {
  const td_comparison *outer = s->outer;
  td_comparison *c = &s->inner;
  c->arena = outer->arena;
  /* A tolerance that was stated for the outputs says nothing of the values before them. */
  c->options = (td_diff_options){.exact = outer->options.exact, .has_tolerance = outer->options.has_tolerance};
  c->follows_order = outer->follows_order;
  td_ir *for_interpreter = with_logs(s);
  s->instance.trace = outer->call.instance->trace;
  s->instance.bound = with_logs(s);

  td_resolved *call = TD_NEW(c->arena, td_resolved, 1);
  td_resolved_copy(call, &outer->call);
  call->instance = &s->instance;
  call->signature = s->instance.bound->signature;
  call->config.split = 0;
  call->options.print = td_print_nothing;
  call->options.debug = NULL;
  bind_logs(s, &call->binding);
  TD_TRY(td_form_for(call->instance, &call->binding, call->points, &call->form, err));
  TD_TRY(td_comparison_begin(c, call, err));
  TD_TRY(td_comparison_find_order(c, err));
  TD_TRY(td_comparison_expect(c, for_interpreter, &s->report->point, err));
  return td_comparison_run(c, &c->call, err);
}

static td_status investigate(search *s, td_error *err) {
  td_arena *arena = s->outer->arena;
  TD_GUARD(arena, err);
  if (s->outer->call.signature->operand_count == TD_MAX_OPERANDS) return TD_OK;
  TD_TRY(find_writer(s, err));
  if (!s->writer) return TD_OK;
  td_append(s->out, "  grid point %s wrote %s element, by the %s\n", td_coords_text(arena, &s->report->point, "[]"),
            s->verdict == TD_WRONG ? "the worst" : "such an", td_op_text(arena, s->writer));

  bool is_whole = false;
  TD_TRY(size_logs(s, &is_whole, err));
  if (!s->capacity[TRAIL] && !is_whole) return TD_OK;
  TD_TRY(compare_logs(s, err));
  td_append(s->out, "  run again with every value captured, ");
  if (find_first_difference(s)) return TD_OK;
  if (s->verdict == TD_UNCHECKED) {
    td_append(s->out, "no op before that store lost its bound\n");
    return TD_OK;
  }
  if (!is_whole) {
    td_append(s->out, "its first %" PRId64 " ops agree; the rest did not fit\n", s->capacity[TRAIL]);
    return TD_OK;
  }
  blame(s, s->writer);
  td_append(s->out, "all its ops agree: suspect that store, a race, or a step that capturing changes\n");
  return TD_OK;
}

td_status td_find_cause(const td_comparison *c, int operand, const td_coords *element, td_verdict verdict,
                        td_diff_report *report, td_text *out, td_error *err) {
  search *s = TD_NEW(c->arena, search, 1);
  *s = (search){c, operand, element, verdict, report, .out = out};
  pthread_mutex_init(&s->instance.lock, NULL);
  td_status status = investigate(s, err);
  td_comparison_end(&s->inner);
  td_instance_clear(&s->instance);
  return status;
}
