/* A block whose row fills the registers has its core to itself. If that row may start anywhere, threads would move it
   an element at a time, while nothing else runs. So TMA copies move its middle, from an aligned element on,
   through a buffer; they overlap the work on other rows. Threads move only the two ends.

   Shared memory holds few such buffers, so a further load is a guest in another row's. Each load starts as soon as the
   row before it has left the buffer, which may be in the task before. */
#include "codegen/analysis/bounds.h"
#include "codegen/analysis/rows.h"
#include "codegen/schedule/schedule.h"

/* Of shared memory, for barriers and for threads to exchange sums. */
enum { SPARE_BYTES = 4096 };
/* A TMA copy needs only vectors, but is faster from the start of a sector of the cache, and in whole lines. */
enum { SECTOR_BYTES = 32, LINE_BYTES = 128 };

/* With its addresses and what is made of it, a row of over a quarter of the registers leaves none for another block. */
static bool can_stream(td_compiler *c, const td_node *access) {
  return (access->op == TD_OP_READ || access->op == TD_OP_WRITE) && td_is_row(c, access) &&
         td_type_elements(&access->type) > c->target->register_file / 4 && td_is_always_inside(c, access);
}

static bool varies_by_task(td_compiler *c, const td_node *access) {
  TD_EACH(point, c->grid->body)
    if (point->op == TD_OP_POINT && td_may_depend(c, access, point)) return true;
  return false;
}

static bool has_whole_rows(const td_compiler *c) {
  return !c->dot_count && !c->merged && !c->share && !c->program->cluster && td_has_tma(c);
}

static int64_t bytes_of(const td_node *access) {
  return td_type_elements(&access->type) * td_dtype_size(access->type.dtype);
}

static bool earns_buffer(td_compiler *c, const int *uses, td_node *access, int64_t room) {
  td_go_before(c->ir, access);
  if (!can_stream(c, access) || td_facts_for(c, td_memory_of(access)).alignment == TD_VECTOR_BYTES) return false;
  bool is_free = access->op == TD_OP_WRITE ? td_is_only_touch(c, uses, access)
                                           : td_is_read_only(c, td_memory_of(access)) && varies_by_task(c, access);
  return is_free && bytes_of(access) <= td_smaller(room, c->allowance.scratch_bytes);
}

bool td_will_stream(td_compiler *c) {
  if (!has_whole_rows(c) || !td_pass_is_on(c, TD_PASS_PIPELINE)) return false;
  TD_EACH(read, c->grid->body)
    if (read->op == TD_OP_READ && td_type_elements(&read->type) <= c->tile_limit &&
        earns_buffer(c, NULL, read, c->target->shared_bytes - SPARE_BYTES))
      return true;
  return false;
}

void td_choose_streams(td_compiler *c) {
  if (!has_whole_rows(c)) return;
  const int *uses = td_count_uses(c->ir);
  int64_t room = c->target->shared_bytes - SPARE_BYTES;
  TD_EACH(access, c->grid->body) {
    if (!earns_buffer(c, uses, access, room)) continue;
    access->attrs.flags |= TD_FLAG_TMA | TD_FLAG_INSIDE;
    room -= bytes_of(access);
  }
}

typedef struct row {
  td_node *access, *buffer;
  td_node *ends;       /* of a load: read while its middle is awaited */
  struct row *partner; /* the other row that uses the buffer, or this one */
  td_node *start;      /* of a load: what its copy follows in its own task; NULL if it starts a task ahead */
  td_node *spent;      /* of a load: the barrier past which its buffer is free */
} row;

typedef struct streamer {
  row *rows; /* in program order */
  int count;
  td_ring barriers; /* a slot for each row */
  td_node *lap;     /* the position of the first slot in this task */
} streamer;

static bool is_load(const row *r) { return r->access->op == TD_OP_READ; }
static int elements_in(int bytes, const td_node *access) { return bytes / td_dtype_size(access->type.dtype); }

/* It has one length wherever the row starts, since a barrier expects a fixed number of bytes. */
static int32_t middle_of(const td_node *access) {
  int line = elements_in(LINE_BYTES, access), longest_head = elements_in(SECTOR_BYTES, access) - 1;
  return (int32_t)((td_type_elements(&access->type) - longest_head) / line) * line;
}

/* The elements ahead of the middle. */
static td_node *make_head(td_compiler *c, const td_node *access) {
  td_node *past_sector = td_make_misalignment(c, access, SECTOR_BYTES);
  return with(c->ir, TD_OP_AND, sub(c->ir, i64(c->ir, 0), past_sector), elements_in(SECTOR_BYTES, access) - 1);
}

/* A guest follows a load, or goes ahead of a store. */
static row *host_for(const streamer *s, const row *guest) {
  for (row *host = s->rows; host < s->rows + s->count; host++)
    if (host->buffer && host->partner == host && is_load(host) == (host < guest) &&
        host->access->type.dtype == guest->access->type.dtype && middle_of(host->access) == middle_of(guest->access))
      return host;
  return NULL;
}

static void find_rows(td_compiler *c, streamer *s) {
  TD_EACH(access, c->grid->body) {
    td_go_before(c->ir, access);
    if (!td_has_flag(access, TD_FLAG_INSIDE) || !can_stream(c, access)) continue;
    bool can_run_ahead =
        access->op == TD_OP_READ && td_is_read_only(c, td_memory_of(access)) && td_can_remat(c, c->grid, access);
    bool is_host = td_has_flag(access, TD_FLAG_TMA) && (can_run_ahead || access->op == TD_OP_WRITE);
    if (!is_host && (!can_run_ahead || td_vector_width(c, access) == elements_in(TD_VECTOR_BYTES, access))) continue;
    td_go_before(c->ir, c->grid);
    td_type middle = {access->type.dtype, 1, {middle_of(access)}};
    TD_PUSH(c->arena, s->rows, s->count) =
        (row){.access = access, .buffer = is_host ? td_make_plain_buffer(c, &middle) : NULL};
  }
  for (row *r = s->rows; r < s->rows + s->count; r++) r->partner = r;
  for (row *r = s->rows; r < s->rows + s->count; r++) {
    if (r->buffer) td_keep_for_tma_stores(r->buffer);
    row *host = r->buffer ? NULL : host_for(s, r);
    if (host) host->partner = r, r->partner = host, r->buffer = host->buffer;
  }
}

/* A barrier right after the load would keep the whole row in registers until it is used. So it follows the first op
   that does more than convert the row, unless the buffer is wanted before that. */
static void mark_spent(td_ir *ir, row *r) {
  td_node *value = r->access, *last = r->access;
  while (last->next && last->next != r->partner->access) {
    last = last->next;
    if (!td_mentions(last, value)) continue;
    if (last->op != TD_OP_CAST && last->op != TD_OP_RESHAPE) break;
    value = last;
  }
  td_go_after(ir, last);
  r->spent = td_make_statement(ir, TD_OP_BARRIER, 0, NULL);
}

static void copy_middle(td_compiler *c, const td_node *access, td_op op, td_node *buffer, td_ring *barriers) {
  td_node *middle = td_node_copy(c->ir, access);
  int axis = td_fast_axis(c, access);
  td_advance_access(c->ir, middle, axis, make_head(c, access));
  middle->type.shape[axis] = middle_of(access);
  middle->layout = NULL;
  middle->attrs.flags = TD_FLAG_TMA | TD_FLAG_1D | TD_FLAG_INSIDE;
  middle->attrs.ring = barriers;
  td_make_copy(c->ir, op, middle, buffer);
}

static void start_load(td_compiler *c, streamer *s, const row *r, td_node *task) {
  td_ir *ir = c->ir;
  td_node *leader = td_open_leader(c);
  td_open_if(ir, less(ir, task, c->grid->args[1]));
  if (!is_load(r->partner)) td_make_instruction(c, TD_DO_TMA_WAIT, TD_NODES(i32(ir, 0)));
  td_remat remat = {.ir = c->ir, .scope = c->grid};
  td_remember(c->arena, &remat.copies, c->grid, task);
  td_node *access = td_remat_value(&remat, r->access), *slot = i32(ir, r - s->rows);
  td_node *bytes = i32(ir, td_buffer_of(r->buffer)->storage.bytes);
  td_make_instruction(c, TD_DO_MBARRIER_EXPECT, TD_NODES(td_ring_mbarrier(ir, &s->barriers, slot, false), bytes));
  access->attrs.mbarrier = (int32_t)(r - s->rows);
  copy_middle(c, access, TD_OP_COPY_IN, r->buffer, &s->barriers);
  td_go_past(ir, leader);
  td_make_instruction(c, TD_DO_WARP_SYNC, 0, NULL);
}

static void schedule_load(td_compiler *c, streamer *s, row *r) {
  td_go_before(c->ir, r->access);
  if (is_load(r->partner) && r->partner >= r) {
    td_go_before(c->ir, c->grid);
    start_load(c, s, r, c->grid->args[0]);
    td_go_after(c->ir, r->partner->spent);
    start_load(c, s, r, add(c->ir, c->grid, c->grid->args[2]));
    return;
  }
  /* The last task's store needs a while to leave, so a load behind it starts when the first load is spent. */
  const row *before = is_load(r->partner) ? r->partner : s->rows;
  if (before->spent && td_comes_before(before->spent, r->access)) td_go_after(c->ir, before->spent);
  start_load(c, s, r, c->grid);
  r->start = c->ir->at.before->prev;
}

/* The access itself, masked down to the elements that the middle may lack. */
static td_node *access_ends(td_compiler *c, const td_node *access) {
  td_node *index = td_make_iota(c->ir, TD_I32, &access->type, td_fast_axis(c, access));
  td_node *mask = at_most(c->ir, i32(c->ir, middle_of(access)), index);
  index->layout = mask->layout = access->layout;
  if (!is_number(make_head(c, access), 0)) {
    td_node *in_head = with(c->ir, TD_OP_LT, index, elements_in(SECTOR_BYTES, access));
    mask = td_make_binary(c->ir, TD_OP_OR, in_head, mask);
    in_head->layout = mask->layout = access->layout;
  }
  td_node *ends = td_make_like(c->ir, access);
  ends->args[TD_ACCESS_MASK] = mask;
  return ends;
}

/* Rows that one op combines are read together, so the waits for them all come first. */
static void await_load(td_compiler *c, streamer *s, row *r) {
  const row *first = s->rows;
  while (first < r && (!first->spent || td_comes_before(first->spent, r->access) ||
                       (r->start && !td_comes_before(r->start, first->access))))
    first++;
  td_go_before(c->ir, r->access);
  r->ends = access_ends(c, r->access);
  td_go_before(c->ir, first->access);
  td_wait_for_slot(c, &s->barriers, with(c->ir, TD_OP_ADD, s->lap, r - s->rows), false);
}

/* Reads or writes the buffer as if it held the whole row. The ends fall outside it. */
static td_node *access_middle(td_compiler *c, const row *r, td_node *value) {
  td_node *start = sub(c->ir, i64(c->ir, 0), make_head(c, r->access));
  td_node *access = value ? td_make_write(c->ir, r->buffer, &r->access->type, &start, value)
                          : td_make_read(c->ir, r->buffer, &r->access->type, &start);
  access->attrs.axes[0] = (int8_t)td_fast_axis(c, r->access);
  access->attrs.flags = 0;
  access->layout = r->access->layout;
  return access;
}

static td_node *load_row(td_compiler *c, const row *r) {
  td_node *whole = choose(c->ir, r->ends->args[TD_ACCESS_MASK], r->ends, access_middle(c, r, NULL));
  whole->layout = r->access->layout;
  return whole;
}

static void store_row(td_compiler *c, const row *r) {
  /* A guest has seen to both. */
  if (r->partner == r) {
    td_wait_for_tma_stores(c, 0);
    td_make_statement(c->ir, TD_OP_BARRIER, 0, NULL);
  }
  access_middle(c, r, r->access->args[TD_ACCESS_VALUE]);
  access_ends(c, r->access);
  td_make_statement(c->ir, TD_OP_BARRIER, 0, NULL);
  td_open_leader(c);
  copy_middle(c, r->access, TD_OP_COPY_OUT, r->buffer, NULL);
  td_go_after(c->ir, c->grid);
  td_wait_for_tma_stores(c, 0);
}

static td_node *replace_access(td_compiler *c, td_node *node, void *state) {
  const streamer *s = state;
  const row *r = s->rows, *end = r + s->count;
  while (r < end && r->access != node) r++;
  if (r == end || !r->buffer) return node;
  td_remark_on(c, is_load(r) ? TD_REMARK_TMA_LOAD : TD_REMARK_TMA_STORE, node, "TMA %s the row, all but its ends",
               is_load(r) ? "loads" : "stores");
  if (is_load(r)) return load_row(c, r);
  store_row(c, r);
  return NULL;
}

static void declare_barriers(td_compiler *c, streamer *s) {
  td_ir *ir = c->ir;
  td_go_before(ir, c->grid);
  s->barriers.slots = s->count;
  td_make_mbarriers(c, &s->barriers, 1, 1);
  td_make_instruction(c, TD_DO_BLOCK_START, 0, NULL);
  td_node *lap = td_make_var(ir, td_scalar_type(TD_I32), "lap");
  td_go_before(ir, c->grid->body->first);
  s->lap = td_make_get(ir, lap);
  td_make_set(ir, lap, with(ir, TD_OP_XOR, s->lap, 1 << td_log2_up(s->count)));
}

void td_stream_rows(td_compiler *c) {
  if (c->dot_count) return;
  streamer *s = TD_NEW(c->arena, streamer, 1);
  find_rows(c, s);
  row *end = s->rows + s->count;
  bool has_buffer = false;
  for (row *r = s->rows; r < end; r++) has_buffer |= r->buffer != NULL;
  if (!has_buffer) return;
  c->program->persistent = true;
  declare_barriers(c, s);
  for (row *r = s->rows; r < end; r++)
    if (r->buffer && is_load(r)) mark_spent(c->ir, r);
  /* Backwards, so that loads which start at one place start in order. */
  for (int n = s->count - 1; n >= 0; n--)
    if (s->rows[n].spent) schedule_load(c, s, &s->rows[n]);
  for (row *r = s->rows; r < end; r++)
    if (r->spent) await_load(c, s, r);
  td_rewrite(c, replace_access, s);
}
