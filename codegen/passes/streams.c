/* A block whose row fills the registers has its core to itself. If that row may start anywhere, threads would move it
   an element at a time, while nothing else runs. So bulk copies move its middle, from the first aligned element on,
   through a buffer; they overlap the work on other tasks. Threads move only the two ends. */
#include "codegen/passes/bulk.h"

/* Of shared memory, for barriers and for threads to exchange sums. */
enum { SPARE_BYTES = 4096 };

typedef struct streamer {
  const int *uses;
  int64_t room;
  bool has_stores;
} streamer;

typedef struct row {
  td_node *access;
  int axis, vector;
  td_type middle;
  td_node *buffer;
  td_node *head; /* the elements ahead of the middle */
} row;

static bool varies_by_task(td_compiler *c, const td_node *access) {
  TD_EACH(point, c->grid->body)
    if (point->op == TD_OP_POINT && td_may_depend(c, access, point)) return true;
  return false;
}

/* With its addresses and what is made of it, a row of over a quarter of the registers leaves none for another block. */
static bool fills_registers(const td_compiler *c, const td_type *type) {
  return td_type_elements(type) > c->target->register_file / 4;
}

static bool is_worth_streaming(td_compiler *c, const streamer *s, const td_node *access) {
  if ((access->op != TD_OP_READ && access->op != TD_OP_WRITE) || access->region != c->grid->body) return false;
  if (!td_is_unaligned_row(c, access) || !fills_registers(c, &access->type)) return false;
  int64_t bytes = td_type_elements(&access->type) * td_dtype_size(access->type.dtype);
  if (bytes > td_smaller(s->room, c->allowance.scratch_bytes) || !td_is_always_inside(c, access)) return false;
  return access->op == TD_OP_WRITE ? td_is_only_touch(c, s->uses, access)
                                   : td_is_read_only(c, td_memory_of(access)) && varies_by_task(c, access);
}

/* The middle has one length wherever the row starts, since a ring expects a fixed number of bytes. */
static row cut_row(td_compiler *c, td_node *access) {
  row r = {.access = access, .axis = td_fast_axis(c, access), .middle = access->type};
  r.vector = TD_VECTOR_BYTES / td_dtype_size(access->type.dtype);
  r.middle.shape[r.axis] = (access->type.shape[r.axis] / r.vector - 1) * r.vector;
  r.buffer = td_make_plain_buffer(c, &r.middle);
  r.head = with(c, TD_OP_AND, sub(c, i64(c, 0), td_make_misalignment(c, access)), r.vector - 1);
  return r;
}

static void copy_middle(td_compiler *c, const row *r, td_op op) {
  td_node *copy = td_node_copy(c->ir, r->access);
  td_advance_access(c, copy, r->axis, r->head);
  copy->type = r->middle, copy->layout = NULL;
  td_make_copy(c, op, copy, r->buffer)->attrs.flags = TD_FLAG_BULK | TD_FLAG_INSIDE;
}

/* Reads or writes the buffer as if it held the whole row. The ends fall outside it. */
static td_node *access_middle(td_compiler *c, const row *r, td_node *value) {
  td_node *starts[TD_MAX_RANK] = {0};
  starts[r->axis] = sub(c, i64(c, 0), r->head);
  td_node *access = value ? td_make_write(c, r->buffer, &r->access->type, starts, value)
                          : td_make_read(c, r->buffer, &r->access->type, starts);
  access->attrs.flags = 0;
  access->layout = r->access->layout;
  return access;
}

/* The access itself, masked down to the elements that the middle may lack. */
static td_node *access_ends(td_compiler *c, const row *r) {
  td_node *index = td_make_iota(c, TD_I32, &r->access->type, r->axis);
  td_node *in_head = with(c, TD_OP_LT, index, r->vector),
          *in_tail = at_most(c, i32(c, r->middle.shape[r->axis]), index);
  td_node *mask = td_make_binary(c, TD_OP_OR, in_head, in_tail), *ends = td_make_like(c, r->access);
  index->layout = in_head->layout = in_tail->layout = mask->layout = r->access->layout;
  ends->args[TD_ACCESS_MASK] = mask;
  ends->attrs.flags |= TD_FLAG_INSIDE;
  return ends;
}

static td_node *stream_load(td_compiler *c, const row *r) {
  copy_middle(c, r, TD_OP_COPY_IN);
  td_node *ends = access_ends(c, r), *whole = choose(c, ends->args[TD_ACCESS_MASK], ends, access_middle(c, r, NULL));
  whole->layout = r->access->layout;
  td_remark_here(c, NULL, "the row is not aligned, so a bulk copy loads all but its ends");
  return whole;
}

static void stream_store(td_compiler *c, const row *r) {
  td_keep_for_bulk_stores(r->buffer);
  td_wait_for_bulk_stores(c, 0);
  td_make_statement(c, TD_OP_BARRIER, 0, NULL);
  access_middle(c, r, r->access->args[TD_ACCESS_VALUE]);
  access_ends(c, r);
  td_make_statement(c, TD_OP_BARRIER, 0, NULL);
  td_node *leader = td_open_leader(c);
  copy_middle(c, r, TD_OP_COPY_OUT);
  td_go_past(c, leader);
  td_remark_here(c, NULL, "the row is not aligned, so a bulk copy stores all but its ends");
}

static td_node *stream(td_compiler *c, td_node *access, void *state) {
  streamer *s = state;
  if (!is_worth_streaming(c, s, access)) return access;
  row r = cut_row(c, access);
  s->room -= td_buffer_of(r.buffer)->storage.bytes;
  if (access->op == TD_OP_READ) return stream_load(c, &r);
  stream_store(c, &r);
  s->has_stores = true;
  return NULL;
}

void td_stream_rows(td_compiler *c) {
  if (c->has_dots || c->merged || !td_has_bulk_copies(c)) return;
  streamer s = {.uses = td_count_uses(c), .room = c->target->shared_bytes - SPARE_BYTES};
  td_rewrite(c, stream, &s);
  td_go_after(c, c->grid);
  if (s.has_stores) td_wait_for_bulk_stores(c, 0);
}
