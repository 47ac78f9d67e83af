/* Keeps vectors where accesses do not start at one.

   A load that is shifted by a constant, as a halo's are, becomes the two aligned loads around it.

   A long row that may start anywhere passes through a buffer, and is shifted as it is read from there. So all but its
   two ends move as aligned vectors. Memory takes parts of a line several times more slowly than whole ones, and loads
   of single narrow elements would each take a register. */
#include "codegen/analysis/rows.h"
#include "codegen/passes.h"

enum { RECENT_LOADS = 32 };

/* Shifted windows */

/* Shifted windows share their aligned loads. */
typedef struct recent_loads {
  td_node *at[RECENT_LOADS];
  int count;
} recent_loads;

static bool is_same_load(const td_node *a, const td_node *b) {
  bool same = a->layout == b->layout && td_same_shape(&a->type, &b->type) && td_walks_alike(a, b);
  for (int i = 0; same && i < a->arg_count; i++) {
    if (a->args[i] == b->args[i]) continue;
    same = i >= TD_ACCESS_DIMS && td_as_sum(a->args[i]).base == td_as_sum(b->args[i]).base &&
           td_as_sum(a->args[i]).fixed == td_as_sum(b->args[i]).fixed;
  }
  return same;
}

/* A load like this one that was made before; or else this one, which is then remembered. */
static td_node *earliest(const td_ir *ir, recent_loads *recent, td_node *read) {
  for (int i = 0; i < td_smaller(recent->count, RECENT_LOADS); i++)
    if (is_same_load(recent->at[i], read) && td_is_visible(recent->at[i], ir->at.region)) return recent->at[i];
  return recent->at[recent->count++ % RECENT_LOADS] = read;
}

static td_node *load_from(td_ir *ir, const td_node *read, int dim, td_offset_value start) {
  td_node *first = td_make_sum(ir, start);
  td_node *moved = td_make_like(ir, read);
  td_access_dim(moved, dim)[TD_DIM_START] = first;
  moved->attrs.flags &= ~(uint32_t)TD_FLAG_INSIDE;
  return moved;
}

static td_node *realign_load(td_compiler *c, td_node *read, void *recent) {
  td_ir *ir = c->ir;
  if (read->op != TD_OP_READ || !td_is_read_only(c, td_memory_of(read)) || !td_is_dense(read)) return read;
  int axis = td_fast_axis(c, read), dim = td_facts_for(c, td_memory_of(read)).unit_axis;
  if (axis < 0) return read;
  td_offset_value start = td_as_sum(td_access_dim(read, dim)[TD_DIM_START]);
  td_registers registers = td_registers_of(&read->type, read->layout);
  int run = td_vector_width(c, load_from(ir, read, dim, (td_offset_value){start.base, 0}));
  run = (int)td_smaller(run, td_register_run(&registers, axis));
  int shift = (int)(start.fixed & (run - 1));
  if (run < 4 || td_vector_width(c, read) >= run) return earliest(ir, recent, read);
  if (!shift) return earliest(ir, recent, load_from(ir, read, dim, start));

  td_node *around[2];
  for (int i = 0; i < 2; i++)
    around[i] = earliest(
        ir, recent, load_from(ir, read, dim, (td_offset_value){start.base, start.fixed - shift + (int64_t)i * run}));
  td_node *funnel = td_make(ir, TD_OP_FUNNEL, read->type, 2, around);
  funnel->layout = read->layout;
  funnel->attrs.axis = axis, funnel->attrs.starts[axis] = shift, funnel->attrs.steps[axis] = run;
  td_remark_on(c, TD_REMARK_REALIGNED_LOAD, read, "the shifted window is taken from aligned vectors");
  return funnel;
}

void td_realign_loads(td_compiler *c) { td_rewrite(c, realign_load, &(recent_loads){0}); }

/* Long rows */

typedef struct row {
  const td_node *access;
  int axis, dim, vector;
  td_node *buffer;
  td_node *start, *aligned; /* the row's first coordinate, and the first from there on where a vector starts */
  td_node *low, *high;      /* the bounds, within the row */
  td_node *first, *end;     /* of the whole vectors between them */
} row;

static bool starts_inside(td_compiler *c, td_node *const *dim) {
  return td_range_of(c->ranges, dim[TD_DIM_LOW]).high <= td_range_of(c->ranges, dim[TD_DIM_START]).low;
}

static bool is_worth_realigning(td_compiler *c, const td_node *access) {
  if (!td_is_long_row(c, access) || c->merged || td_has_flag(access, TD_FLAG_EARLY)) return false;
  const td_node *array = td_memory_of(access);
  td_operand_facts facts = td_facts_for(c, array);
  td_node **dim = td_access_dim(access, facts.unit_axis);
  td_range start = td_range_of(c->ranges, dim[TD_DIM_START]);
  int size = td_dtype_size(access->type.dtype);
  bool has_room = td_type_bytes(&access->type) + (int64_t)3 * TD_VECTOR_BYTES <= c->allowance.scratch_bytes;
  if (facts.alignment == TD_VECTOR_BYTES || td_is_misaligned(c, array) || !td_range_fits(start, TD_I32) || !has_room)
    return false;
  if (access->op == TD_OP_WRITE) return true;
  td_registers registers = td_registers_of(&access->type, access->layout);
  return td_is_realigned_on_loading(c, access) && starts_inside(c, dim) &&
         td_register_run(&registers, td_fast_axis(c, access)) * size >= TD_VECTOR_BYTES;
}

/* The last coordinate up to `at` where a vector starts. */
static td_node *align_down(td_ir *ir, const row *r, td_node *at) {
  return sub(ir, at, with(ir, TD_OP_AND, sub(ir, at, r->aligned), r->vector - 1));
}

static row measure(td_compiler *c, const td_node *access) {
  td_ir *ir = c->ir;
  row r = {access, td_fast_axis(c, access), td_facts_for(c, td_memory_of(access)).unit_axis,
           TD_VECTOR_BYTES / td_dtype_size(access->type.dtype), .buffer = NULL};
  td_node **dim = td_access_dim(access, r.dim);
  td_type padded = access->type;
  padded.shape[r.axis] = (int32_t)td_round_up(padded.shape[r.axis], r.vector) + 2 * r.vector;
  r.buffer = td_make_plain_buffer(c, &padded);
  r.start = dim[TD_DIM_START];
  r.aligned = add(ir, r.start, td_make_distance_to_vector(c, access));
  r.low = starts_inside(c, dim) ? r.start : td_make_binary(ir, TD_OP_MAX, dim[TD_DIM_LOW], r.start);
  r.high = td_make_binary(ir, TD_OP_MIN, dim[TD_DIM_HIGH], with(ir, TD_OP_ADD, r.start, access->type.shape[r.axis]));
  r.first = r.low == r.start ? r.aligned : align_down(ir, &r, with(ir, TD_OP_ADD, r.low, r.vector - 1));
  r.end = td_make_binary(ir, TD_OP_MAX, align_down(ir, &r, r.high), r.first);
  return r;
}

/* An access like the row's, not yet placed, to what lies from `low` up to `high` of one vector's worth at `low`; or
   with no bounds given, to the whole vectors. */
static td_node *part_of(td_compiler *c, const row *r, td_node *low, td_node *high) {
  td_node *part = td_node_copy(c->ir, r->access), **dim = td_access_dim(part, r->dim);
  part->type.shape[r->axis] = low ? r->vector : r->buffer->type.shape[r->axis] - 2 * r->vector;
  part->args[TD_ACCESS_MASK] = NULL, part->attrs.ends_row = false;
  part->attrs.flags = low ? 0 : TD_FLAG_ALIGNED;
  part->layout =
      td_intern_layout(c, td_blocked_layout(&part->type, r->axis, low ? 1 : r->vector, td_whole_thread_bits(c)));
  dim[TD_DIM_START] = low ? low : r->aligned;
  if (r->low != r->start) dim[TD_DIM_LOW] = low ? low : r->first;
  dim[TD_DIM_HIGH] = low ? high : r->end;
  return part;
}

/* Loads a tile like `model` from the buffer, or stores `model` there. */
static td_node *in_buffer(td_compiler *c, const row *r, td_op op, td_node *model, td_node *start) {
  td_node *starts[TD_MAX_RANK] = {0};
  starts[r->axis] = start;
  td_node *access = op == TD_OP_READ ? td_make_read(c->ir, r->buffer, &model->type, starts)
                                     : td_make_write(c->ir, r->buffer, &model->type, starts, model);
  access->layout = model->layout;
  bool is_end = model->type.shape[r->axis] == r->vector;
  if (is_end) access->attrs.flags &= ~(uint32_t)TD_FLAG_INSIDE;
  access->attrs.is_shifted = op == TD_OP_READ && !is_end;
  return access;
}

static void store_part(td_compiler *c, const row *r, td_node *part) {
  td_node *start = sub(c->ir, td_access_dim(part, r->dim)[TD_DIM_START], r->start);
  part->args[TD_ACCESS_VALUE] = in_buffer(c, r, TD_OP_READ, part, start);
  td_place(c->ir, part);
}

static void store_row(td_compiler *c, const row *r) {
  td_make_write(c->ir, r->buffer, &r->access->type, NULL, r->access->args[TD_ACCESS_VALUE])->layout = r->access->layout;
  store_part(c, r, part_of(c, r, NULL, NULL));
  store_part(c, r, part_of(c, r, r->low, td_make_binary(c->ir, TD_OP_MIN, r->first, r->high)));
  store_part(c, r, part_of(c, r, r->end, r->high));
}

/* The ends are stored over the fill that the vectors leave in their place. */
static td_node *load_row(td_compiler *c, const row *r) {
  td_ir *ir = c->ir;
  td_node *origin = with(ir, TD_OP_SUB, r->aligned, r->vector), *start = sub(ir, r->start, origin);
  td_node *head = td_place(ir, part_of(c, r, r->start, r->high)), *tail = td_place(ir, part_of(c, r, r->end, r->high));
  in_buffer(c, r, TD_OP_WRITE, td_place(ir, part_of(c, r, NULL, NULL)), i64(ir, r->vector));
  td_node *first = in_buffer(c, r, TD_OP_WRITE, head, start);
  td_access_dim(first, r->axis)[TD_DIM_HIGH] = i64(ir, r->vector);
  td_node *last = in_buffer(c, r, TD_OP_WRITE, tail, sub(ir, r->end, origin));
  td_access_dim(last, r->axis)[TD_DIM_LOW] = i64(ir, r->vector);
  return in_buffer(c, r, TD_OP_READ, (td_node *)r->access, start);
}

static td_node *realign_row(td_compiler *c, td_node *access, void *state) {
  (void)state;
  if (!is_worth_realigning(c, access)) return access;
  row r = measure(c, access);
  bool loads = access->op == TD_OP_READ;
  td_remark_on(c, TD_REMARK_REALIGNED_ROW, access, "the %s is realigned in shared memory", loads ? "load" : "store");
  if (loads) return load_row(c, &r);
  store_row(c, &r);
  return NULL;
}

void td_realign_rows(td_compiler *c) { td_rewrite(c, realign_row, NULL); }
