/* Merging the parts of split-K through the workspace. Each part has a slot there, which holds its registers in the
   order of the threads, so that every access coalesces whatever the layout. */
#include "codegen/thread/expand/expand.h"

enum { ELEMENTS_IN_FLIGHT = 32 }; /* for each thread */
enum { VAR, PHASE, POINTS, SHARES, TO_MERGE };

typedef struct slots {
  td_compiler *c;
  td_op combine;
  td_node *memory;
  td_node *first, *stride; /* bytes: to the slot of this point's first part, and from each part's to the next */
  td_node *count;          /* of the parts to merge */
} slots;

/* Where one thread's registers lie in a slot. */
typedef struct placement {
  td_node *var, *offset;
  int width, vectors;
  int64_t vector_bytes; /* from one vector to the next */
} placement;

static td_node *vector_pointer(const slots *s, const placement *p, td_node *part, int vector) {
  td_ir *ir = s->c->ir;
  td_node *offset = add(ir, add(ir, s->first, p->offset), mul(ir, part, s->stride));
  return td_make_pointer(ir, s->memory, offset, vector * p->vector_bytes);
}

static void store_part(const slots *s, const placement *p, td_node *part, td_node *condition) {
  for (int vector = 0; vector < p->vectors; vector++) {
    td_node *packed = td_get_vector(s->c, p->var, vector, p->width);
    td_make_statement(s->c->ir, TD_OP_PUT, TD_NODES(vector_pointer(s, p, part, vector), condition, packed));
  }
}

static td_node *identities(const slots *s, td_dtype dtype, int width) {
  td_node *elements[TD_VECTOR_BYTES];
  for (int i = 0; i < width; i++) elements[i] = td_make_constant(s->c->ir, dtype, td_identity(s->combine, dtype));
  return td_pack(s->c, elements, width);
}

/* Adds the parts to the var, which holds the identity. A step loads several before it needs the first. */
static void merge_parts(const slots *s, const placement *p) {
  td_compiler *c = s->c;
  td_ir *ir = c->ir;
  td_dtype dtype = p->var->type.dtype;
  int together = (int)td_larger(ELEMENTS_IN_FLIGHT / (p->vectors * p->width), 1);
  td_node *identity = identities(s, dtype, p->width), **loaded = TD_NEW(c->arena, td_node *, together * p->vectors);
  td_node *loop = td_open_for(ir, i64(ir, 0), s->count, i64(ir, together));
  for (int n = 0; n < together * p->vectors; n++) {
    td_node *part = with(ir, TD_OP_ADD, loop, n / p->vectors);
    td_node *exists = n < p->vectors ? truth(ir, true) : less(ir, part, s->count);
    loaded[n] = td_make_fetch(ir, vector_pointer(s, p, part, n % p->vectors), exists, identity);
  }
  for (int n = 0; n < together * p->vectors; n++)
    td_combine_vector(c, p->var, n % p->vectors, p->width, s->combine, loaded[n]);
  td_go_past(ir, loop);
}

/* The blocks of a point share out a slot's elements, whoever's they are, and leave the totals in the first slot. */
static void fold(const slots *s, const placement *whole, td_node *share, td_node *shares) {
  td_compiler *c = s->c;
  td_ir *ir = c->ir;
  td_dtype dtype = whole->var->type.dtype;
  int64_t bytes = (int64_t)whole->width * td_dtype_size(dtype);
  td_node *thread = cast(ir, td_make_id(c, TD_DO_THREAD), TD_I64);
  td_node *first = add(ir, with(ir, TD_OP_MUL, share, td_thread_count(c)), thread);
  td_node *step = with(ir, TD_OP_MUL, with(ir, TD_OP_MAX, shares, 1), td_thread_count(c));
  td_node *vector = td_open_for(ir, first, i64(ir, whole->vectors * whole->vector_bytes / bytes), step);
  td_node *total = td_make_var(ir, (td_type){dtype, 1, {whole->width}}, "total");
  td_combine_vector(c, total, 0, whole->width, TD_OP_NONE, identities(s, dtype, whole->width));
  placement p = {total, with(ir, TD_OP_MUL, vector, bytes), whole->width, 1, 0};
  merge_parts(s, &p);
  store_part(s, &p, i64(ir, 0), truth(ir, true));
}

static slots reserve_slots(td_compiler *c, const td_node *merge, int64_t bytes) {
  td_ir *ir = c->ir;
  td_ir_cursor saved = ir->at;
  td_go_before(ir, c->kernel);
  slots s = {c, merge->args[VAR]->attrs.combine, .count = merge->args[TO_MERGE]};
  s.memory = td_make_own_array(c, TD_PARTS_OPERAND, "parts", TD_U8, NULL);
  s.stride = with(ir, TD_OP_MUL, merge->args[POINTS], bytes);
  td_node **used = &c->kernel->args[TD_RESULT_PART_BYTES], *base = *used ? *used : i64(ir, 0);
  *used = add(ir, base, mul(ir, s.stride, c->kernel->args[TD_RESULT_PARTS]));
  ir->at = saved;
  s.first = add(ir, base, with(ir, TD_OP_MUL, td_make_binary(ir, TD_OP_MOD, c->grid, merge->args[POINTS]), bytes));
  return s;
}

static td_node *open_phase(td_ir *ir, const td_node *merge, td_phase phase) {
  return td_open_if(ir, with(ir, TD_OP_EQ, merge->args[PHASE], phase));
}

void td_expand_workspace_merge(td_expander *e, const td_node *merge) {
  td_compiler *c = e->c;
  td_ir *ir = c->ir;
  td_layout layout = td_layout_of(merge->args[VAR]);
  uint32_t replicas = td_thread_bits_on(&layout, TD_REPLICATED, c->thread_bits);
  uint32_t holders = td_all_thread_bits(c) & ~replicas;
  placement p = {.var = td_registers_var(e, merge->args[VAR])};
  int size = td_dtype_size(p.var->type.dtype), count = (int)td_type_elements(&p.var->type);
  p.width = (int)td_smaller(1 << td_log2_up(count), TD_VECTOR_BYTES / size);
  p.vectors = (int)td_divide_up(count, p.width);
  p.vector_bytes = (int64_t)p.width * size << __builtin_popcount(holders);
  td_node *holder = cast(ir, td_gather_bits(ir, td_make_id(c, TD_DO_THREAD), holders), TD_I64);
  p.offset = with(ir, TD_OP_MUL, holder, (int64_t)p.width * size);
  slots s = reserve_slots(c, merge, td_round_up(p.vectors * p.vector_bytes, TD_VECTOR_BYTES));
  td_node *share = td_make_binary(ir, TD_OP_FLOOR_DIV, c->grid, merge->args[POINTS]);

  td_node *branch = open_phase(ir, merge, TD_PHASE_SUM);
  store_part(&s, &p, share, td_is_first_in(c, replicas));
  td_go_past(ir, branch);
  branch = open_phase(ir, merge, TD_PHASE_FOLD);
  fold(&s, &p, share, merge->args[SHARES]);
  td_go_past(ir, branch);
  open_phase(ir, merge, TD_PHASE_FINISH);
  merge_parts(&s, &p);
}
