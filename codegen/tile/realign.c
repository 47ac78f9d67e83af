/* Keeps vectors where accesses do not start at one.

   A load that is shifted by a constant, as a halo's are, becomes the two aligned loads around it.

   A long row that may start anywhere is stored through a buffer, shifted so that all but its two ends go out as aligned
   vectors. Memory takes parts of a line several times more slowly than whole ones. The cache does as much for loads. */
#include "codegen/analysis/rows.h"
#include "codegen/passes.h"

enum { LEAST_ROW_BYTES = 4096, RECENT_LOADS = 32 };

/* Loads */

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
  td_node *first = start.base ? with(ir, TD_OP_ADD, start.base, start.fixed) : i64(ir, start.fixed);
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

/* Stores */

typedef struct row {
  const td_node *write;
  int axis, dim, vector;
  td_node *buffer;
  td_node *origin; /* the coordinate of the buffer's first element, which is aligned */
} row;

static bool is_worth_realigning(td_compiler *c, const td_node *write) {
  if (write->op != TD_OP_WRITE || c->merged || td_has_flag(write, TD_FLAG_TMA) || !td_is_row(c, write)) return false;
  td_operand_facts facts = td_facts_for(c, td_memory_of(write));
  int64_t bytes = td_type_elements(&write->type) * td_dtype_size(write->type.dtype);
  const td_node *start = td_access_dim(write, facts.unit_axis)[TD_DIM_START];
  return facts.alignment < TD_VECTOR_BYTES && bytes >= LEAST_ROW_BYTES &&
         td_range_fits(td_range_of(c->ranges, start), TD_I32) &&
         bytes <= td_smaller(c->target->shared_bytes / 2, c->allowance.scratch_bytes - (int64_t)2 * TD_VECTOR_BYTES);
}

/* Stores the part of `count` elements from `start` that lies from `low` up to `high`. */
static void store_part(td_compiler *c, const row *r, td_node *start, int count, td_node *low, td_node *high) {
  bool is_aligned = count > r->vector;
  td_type type = r->write->type;
  td_node *starts[TD_MAX_RANK] = {0};
  type.shape[r->axis] = count;
  starts[r->axis] = is_aligned ? NULL : sub(c->ir, start, r->origin);
  td_node *read = td_make_read(c->ir, r->buffer, &type, starts), *write = td_make_like(c->ir, r->write);
  if (!is_aligned) read->attrs.flags &= ~(uint32_t)TD_FLAG_INSIDE;
  write->attrs.flags = is_aligned ? TD_FLAG_ALIGNED : 0;
  write->type = type;
  write->args[TD_ACCESS_VALUE] = read;
  td_node **dim = td_access_dim(write, r->dim);
  dim[TD_DIM_START] = start, dim[TD_DIM_LOW] = low, dim[TD_DIM_HIGH] = high;
  read->layout = write->layout =
      td_intern_layout(c, td_blocked_layout(&type, r->axis, is_aligned ? r->vector : 1, td_whole_thread_bits(c)));
}

/* The last coordinate up to `at` where a vector starts. */
static td_node *align_down(td_ir *ir, const row *r, td_node *at) {
  return sub(ir, at, with(ir, TD_OP_AND, sub(ir, at, r->origin), r->vector - 1));
}

static td_node *realign(td_compiler *c, td_node *write, void *state) {
  td_ir *ir = c->ir;
  (void)state;
  if (!is_worth_realigning(c, write)) return write;
  int size = td_dtype_size(write->type.dtype);
  row r = {write, td_fast_axis(c, write), td_facts_for(c, td_memory_of(write)).unit_axis, TD_VECTOR_BYTES / size, NULL,
           NULL};
  td_node **dim = td_access_dim(write, r.dim), *start = dim[TD_DIM_START], *starts[TD_MAX_RANK] = {0};

  starts[r.axis] = td_make_misalignment(c, write, TD_VECTOR_BYTES);
  r.origin = sub(ir, start, starts[r.axis]);

  td_type shifted = write->type;
  shifted.shape[r.axis] = (int32_t)td_round_up(write->type.shape[r.axis] + r.vector - 1, r.vector);
  r.buffer = td_make_plain_buffer(c, &shifted);
  td_make_write(ir, r.buffer, &write->type, starts, write->args[TD_ACCESS_VALUE])->layout = write->layout;

  td_node *low = td_make_binary(ir, TD_OP_MAX, dim[TD_DIM_LOW], start);
  td_node *high =
      td_make_binary(ir, TD_OP_MIN, dim[TD_DIM_HIGH], with(ir, TD_OP_ADD, start, write->type.shape[r.axis]));
  td_node *first = align_down(ir, &r, with(ir, TD_OP_ADD, low, r.vector - 1));
  td_node *end = td_make_binary(ir, TD_OP_MAX, align_down(ir, &r, high), first);
  store_part(c, &r, low, r.vector, low, td_make_binary(ir, TD_OP_MIN, first, high));
  store_part(c, &r, end, r.vector, end, high);
  store_part(c, &r, r.origin, shifted.shape[r.axis], first, end);
  td_remark_on(c, TD_REMARK_REALIGNED_STORE, write, "the store is realigned in shared memory");
  return NULL;
}

void td_realign_stores(td_compiler *c) { td_rewrite(c, realign, NULL); }
