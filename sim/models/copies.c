/* Asynchronous copies: cp.async, TMA's bulk copies with and without a tensor map, and st.async. */
#include "sim/machine/machine.h"

enum { TENSOR_ALIGNMENT = 128 };

static void cp_async(sim_warp *w) {
  sim_stamp stamp = td_sim_enqueue(w, SIM_CP_ASYNC, SIM_WRITES);
  uint32_t bytes = (uint32_t)td_sim_uniform(w, 2);
  if (bytes != 16 && (sim_has(w, ".cg") || (bytes != 4 && bytes != 8)))
    td_sim_fault(w, "bad operand: a copy of %u bytes", bytes);
  bool now = td_sim_is_eager(w);
  SIM_EACH_LANE(lane, w->lanes) {
    uint32_t valid = w->at->ptx->operand_count > 3 ? sim_word(w, 3, lane) : bytes;
    if (valid > bytes) td_sim_fault(w, "bad operand: it reads %u bytes to fill %u", valid, bytes);
    sim_piece piece = {td_sim_shared(w, lane, sim_word(w, 0, lane), (int)bytes, stamp), .time = stamp.time,
                       .bytes = (uint8_t)bytes, .valid = (uint8_t)valid};
    if (valid) piece.from = td_sim_global(w, sim_operand(w, 1, 0)[lane], valid, (int)bytes, SIM_READS);
    td_sim_move_piece(w, &w->queues[SIM_CP_ASYNC].pieces, &piece, now);
  }
}

static void commit_cp_async(sim_warp *w) { td_sim_commit(w, SIM_CP_ASYNC); }
static void wait_for_cp_async(sim_warp *w) { td_sim_wait_for_groups(w, SIM_CP_ASYNC); }
static void commit_stores(sim_warp *w) { td_sim_commit(w, SIM_BULK_STORES); }
static void wait_for_stores(sim_warp *w) { td_sim_wait_for_groups(w, SIM_BULK_STORES); }

/* The global side of a bulk copy. A plain run of bytes is a box of one dimension. */
typedef struct box {
  sim_tensor_map map;
  int64_t start[5], row_bytes, bytes;
  bool is_tensor;
} box;

static box run_at(const sim_warp *w, uint32_t lane, int operand) {
  uint32_t bytes = sim_word(w, 2, lane);
  td_dtype dtype = w->at->ptx->types[0] ? w->at->ptx->types[0] : TD_U8;
  if (bytes % SIM_CHUNK) td_sim_fault(w, "misaligned: a bulk copy of %u bytes", bytes);
  sim_tensor_map map = {.address = sim_operand(w, operand, 0)[lane], .rank = 1, .swizzle = SIM_CHUNK};
  map.dtype = (uint8_t)dtype, map.extents[0] = bytes / (uint32_t)td_dtype_size(dtype);
  return (box){map, .row_bytes = bytes, .bytes = bytes};
}

static box box_at(const sim_warp *w, uint32_t lane, int operand) {
  if (!sim_has(w, ".tensor")) return run_at(w, lane, operand);
  const sim_machine *m = w->machine;
  td_bits number = sim_operand(w, operand, 0)[lane] - SIM_MAP_WINDOW;
  if (number >= (td_bits)m->program->parameter_count || !m->maps[number].rank)
    td_sim_fault(w, "bad operand: its tensor map is no parameter of the kernel");
  box b = {m->maps[number], .is_tensor = true};
  if (!sim_has(w, (char[]){'.', (char)('0' + b.map.rank), 'd', 0}))
    td_sim_fault(w, "bad operand: its tensor map has rank %d", b.map.rank);
  td_sim_expect_members(w, operand, 1 + b.map.rank);
  int size = td_dtype_size(b.map.dtype);
  b.bytes = size, b.row_bytes = (int64_t)size * b.map.box[0];
  for (int d = 0; d < b.map.rank; d++)
    b.start[d] = (int32_t)sim_operand(w, operand, 1 + d)[lane], b.bytes *= b.map.box[d];
  if (b.start[0] * size % SIM_CHUNK)
    td_sim_fault(w, "misaligned: its box starts at element %lld of a row", (long long)b.start[0]);
  if (b.map.swizzle > SIM_CHUNK && b.row_bytes != b.map.swizzle)
    td_sim_fault(w, "not modelled: a box narrower than its swizzle");
  return b;
}

/* The global address of the chunk `at` bytes into the box. Gives how many of its bytes lie inside the tensor. */
static int locate(const box *b, int64_t at, td_bits *address) {
  int64_t size = td_dtype_size(b->map.dtype), column = b->start[0] * size + at % b->row_bytes, row = at / b->row_bytes;
  *address = b->map.address + (td_bits)column;
  for (int d = 1; d < b->map.rank; row /= b->map.box[d++]) {
    uint64_t index = (uint64_t)(b->start[d] + row % b->map.box[d]);
    if (index >= b->map.extents[d]) return 0;
    *address += index * b->map.strides[d];
  }
  return column < 0 ? 0 : (int)td_larger(td_smaller((int64_t)b->map.extents[0] * size - column, SIM_CHUNK), 0);
}

static char *shared_chunk(const sim_warp *w, uint32_t lane, const box *b, uint32_t base, int64_t at, sim_stamp stamp) {
  if (b->is_tensor && base % TENSOR_ALIGNMENT)
    td_sim_fault(w, "misaligned: byte %u of shared memory is no multiple of %d", sim_offset(base), TENSOR_ALIGNMENT);
  stamp.swizzle = b->is_tensor ? b->map.swizzle : 0;
  return td_sim_shared(w, lane, sim_swizzled(base + (uint32_t)at, b->map.swizzle), SIM_CHUNK, stamp);
}

static void load_box(sim_warp *w, uint32_t lane, const box *b, uint32_t to, uint32_t barrier_address) {
  if ((to ^ barrier_address) >> SIM_RANK_SHIFT)
    td_sim_fault(w, "bad operand: its mbarrier is in another block than its data");
  sim_stamp stamp = {.flags = SIM_WRITES | SIM_ASYNC_PROXY};
  sim_barrier *barrier = td_sim_count_bytes(w, lane, barrier_address, b->bytes, &stamp);
  bool now = td_sim_is_eager(w);
  for (int64_t at = 0; at < b->bytes; at += SIM_CHUNK) {
    td_bits from;
    sim_piece piece = {shared_chunk(w, lane, b, to, at, stamp), .bytes = SIM_CHUNK,
                       .valid = (uint8_t)locate(b, at, &from)};
    if (piece.valid) piece.from = td_sim_global(w, from, piece.valid, SIM_CHUNK, SIM_READS);
    td_sim_move_piece(w, &barrier->pieces, &piece, now);
  }
}

/* A multicast writes, and counts its bytes, at the same offsets in each block of its mask. */
static void bulk_load(sim_warp *w) {
  int barrier_operand = sim_has(w, ".tensor") ? 2 : 3;
  bool multicasts = sim_has(w, ".multicast");
  if (w->at->ptx->operand_count <= barrier_operand + multicasts) td_sim_fault(w, "bad operand: it has too few");
  SIM_EACH_LANE(lane, w->lanes) {
    box b = box_at(w, lane, 1);
    uint32_t to = sim_word(w, 0, lane), barrier = sim_word(w, barrier_operand, lane), own = to >> SIM_RANK_SHIFT;
    SIM_EACH_LANE(rank, multicasts ? (uint16_t)sim_word(w, barrier_operand + 1, lane) : 1u << own % SIM_LANES) {
      uint32_t further = (rank - own) << SIM_RANK_SHIFT;
      load_box(w, lane, &b, to + further, barrier + further);
    }
  }
}

static void store_box(sim_warp *w, uint32_t lane, const box *b, sim_stamp stamp) {
  td_op op = w->at->ptx->opcode->op;
  sim_piece piece = {.time = stamp.time, .size = (uint8_t)td_dtype_size(b->map.dtype)};
  if (op && !(piece.combine = td_scalar_function((td_scalar_op){op, b->map.dtype, b->map.dtype})))
    td_sim_fault(w, "bad operand: it cannot combine elements of %s", td_dtype_name(b->map.dtype));
  for (int d = 0; d < b->map.rank; d++)
    if (b->start[d] < 0) td_sim_fault(w, "out of bounds: a store's box starts at %lld", (long long)b->start[d]);
  bool now = td_sim_is_eager(w);
  for (int64_t at = 0; at < b->bytes; at += SIM_CHUNK) {
    td_bits to;
    memcpy(piece.data, shared_chunk(w, lane, b, sim_word(w, 1, lane), at, stamp), SIM_CHUNK);
    if (!(piece.bytes = piece.valid = (uint8_t)locate(b, at, &to))) continue;
    piece.to = td_sim_global(w, to, piece.valid, SIM_CHUNK, SIM_WRITES);
    td_sim_move_piece(w, &w->queues[SIM_BULK_STORES].pieces, &piece, now);
  }
}

static void bulk_store(sim_warp *w) {
  sim_stamp stamp = td_sim_enqueue(w, SIM_BULK_STORES, SIM_READS | SIM_ASYNC_PROXY);
  sim_visit(w->block, stamp);
  SIM_EACH_LANE(lane, w->lanes) {
    box b = box_at(w, lane, 0);
    store_box(w, lane, &b, stamp);
  }
}

static void store_async(sim_warp *w) {
  int size = td_dtype_size(w->at->ptx->types[0]), count = sim_members(w, 1), bytes = size * count;
  if (size < 4 || bytes > SIM_CHUNK) td_sim_fault(w, "bad operand: %d elements of %d bytes", count, size);
  SIM_EACH_LANE(lane, w->lanes) {
    uint32_t to = sim_word(w, 0, lane), barrier = sim_word(w, 2, lane);
    if ((to ^ barrier) >> SIM_RANK_SHIFT)
      td_sim_fault(w, "bad operand: its mbarrier is in another block than its data");
    sim_stamp stamp = {.flags = SIM_WRITES};
    td_sim_count_bytes(w, lane, barrier, bytes, &stamp);
    char *data = td_sim_shared(w, lane, to, bytes, stamp);
    for (int i = 0; i < count; i++) memcpy(data + i * size, &sim_operand(w, 1, i)[lane], (size_t)size);
  }
}

#define HINTS "L2::cache_hint "
#define TENSOR "1d 2d 3d 4d 5d tile " HINTS
#define LOAD "shared::cluster shared::cta global multicast::cluster mbarrier::complete_tx::bytes"
#define STORE "global shared::cta bulk_group "
#define REDUCTION(name, id)                                                                         \
  {"cp.reduce.async.bulk.tensor", TENSOR STORE name, bulk_store, 2, 0, 90, TD_OP_##id, 0}, {        \
    "cp.reduce.async.bulk", HINTS STORE "noftz " name, bulk_store, 3, 0, 90, TD_OP_##id, TD_NUMERIC \
  }

/* It changes only the timing, but its addresses must be right. */
static void prefetch_run(sim_warp *w) {
  SIM_EACH_LANE(lane, w->lanes) {
    if (sim_word(w, 1, lane) % 16) td_sim_fault(w, "bad operand: a prefetch of %u bytes", sim_word(w, 1, lane));
    td_sim_global(w, sim_operand(w, 0, 0)[lane], sim_word(w, 1, lane), 16, 0);
  }
}

/* clang-format off */
const sim_opcode td_sim_copy_opcodes[] = {
    SIM_OPCODE("cp.async", "ca cg shared shared::cta global L2::128B L2::256B", cp_async, 3, 0, 80),
    SIM_OPCODE("cp.async.commit_group", "", commit_cp_async, 0, 0, 80),
    SIM_OPCODE("cp.async.wait_group", "", wait_for_cp_async, 1, 0, 80),
    SIM_OPCODE("cp.async.bulk.tensor", TENSOR LOAD, bulk_load, 3, 0, 90),
    SIM_OPCODE("cp.async.bulk.tensor", TENSOR STORE, bulk_store, 2, 0, 90),
    SIM_OPCODE("cp.async.bulk", HINTS LOAD, bulk_load, 4, 0, 90),
    SIM_OPCODE("cp.async.bulk", HINTS STORE, bulk_store, 3, 0, 90),
    REDUCTION("add", ADD), REDUCTION("and", AND), REDUCTION("or", OR), REDUCTION("xor", XOR),
    REDUCTION("min", MIN), REDUCTION("max", MAX),
    SIM_OPCODE("cp.async.bulk.prefetch", "L2 global", prefetch_run, 2, 0, 90),
    SIM_OPCODE("cp.async.bulk.commit_group", "", commit_stores, 0, 0, 90),
    SIM_OPCODE("cp.async.bulk.wait_group", "read", wait_for_stores, 1, 0, 90),
    SIM_OPCODE("st.async", "weak shared::cluster mbarrier::complete_tx::bytes v2 v4", store_async, 3, 0, 90),
    {0}};
/* clang-format on */
