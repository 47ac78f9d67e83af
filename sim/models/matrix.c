/* The tensor cores: ldmatrix and stmatrix, mma.sync and wgmma.

   In every fragment a lane holds a word of row lane / 4, at byte 4 * (lane % 4). One step along k is 32 bytes. */
#include "core/scalar/functions.h"
#include "interp/tensor_core.h"
#include "sim/machine/machine.h"

enum { ROWS = 16, STEP_BYTES = 32, MOST_COLUMNS = 256, CORE_ROWS = 8, WORD = 4 };

/* One warp's share of an instruction. Each row of a, and each column of b, is the bytes of one step. */
typedef struct sim_matrices {
  uint8_t a[ROWS][STEP_BYTES], b[MOST_COLUMNS][STEP_BYTES];
  union {
    float floats[ROWS * MOST_COLUMNS];
    uint32_t words[ROWS * MOST_COLUMNS];
  } sums;
  float wide_a[ROWS * STEP_BYTES], wide_b[STEP_BYTES * MOST_COLUMNS];
  const td_isa *isa;
  void *workspace;
} sim_matrices;

/* Lanes 8i to 8i + 7 name the rows of matrix i, which is register i of the whole warp. */
static void move_matrices(sim_warp *w, int registers, unsigned flags) {
  int count = sim_has(w, ".x4") ? 4 : sim_has(w, ".x2") ? 2 : 1;
  bool is_transposed = sim_has(w, ".trans");
  if (!sim_has(w, ".m8n8.") || w->at->ptx->types[0] != TD_U16)
    td_sim_fault(w, "not modelled: this shape, or this type");
  td_sim_expect_members(w, registers, count);
  char *rows[SIM_LANES];
  for (uint32_t lane = 0; lane < (uint32_t)(count * CORE_ROWS); lane++)
    rows[lane] = td_sim_shared(w, lane, sim_word(w, !registers, lane), SIM_CHUNK, sim_stamp_of(w, lane, flags));
  for (int i = 0; i < count; i++) {
    td_bits *words = sim_operand(w, registers, i);
    if (!flags) memset(words, 0, sizeof(sim_register));
    for (int lane = 0; lane < SIM_LANES; lane++)
      for (int half = 0; half < 2; half++) {
        int row = lane / 4, column = lane % 4 * 2 + half;
        char *element = rows[i * CORE_ROWS + (is_transposed ? column : row)] + 2 * (is_transposed ? row : column);
        char *held = (char *)&words[lane] + 2 * half;
        memcpy(flags ? element : held, flags ? held : element, 2);
      }
  }
}

static void load_matrices(sim_warp *w) { move_matrices(w, 0, SIM_READS); }
static void store_matrices(sim_warp *w) { move_matrices(w, 1, SIM_WRITES); }

static sim_matrices *matrices_for(sim_warp *w, int rows) {
  sim_machine *m = w->machine;
  const sim_ptx *ptx = w->at->ptx;
  td_dtype operands = ptx->types[1];
  bool is_integer = td_dtype_in(operands, TD_INTEGER);
  if (ptx->m != rows || ptx->k * td_dtype_size(operands) != STEP_BYTES || ptx->n < 8 || ptx->n > MOST_COLUMNS ||
      ptx->n % 8 || ptx->types[2] != operands || ptx->types[0] != (is_integer ? TD_I32 : TD_F32) ||
      (is_integer && ptx->k != STEP_BYTES))
    td_sim_fault(w, "not modelled: this shape, or these types");
  td_sim_expect_members(w, 0, ptx->n / 2);
  if (!m->matrices) {
    m->matrices = TD_NEW(m->arena, sim_matrices, 1);
    m->matrices->workspace = TD_NEW(m->arena, char, td_tensor_core_workspace(ROWS, STEP_BYTES));
    m->matrices->isa = td_isa_chosen();
  }
  return m->matrices;
}

/* The registers go down the blocks of 8 rows, and then along k. */
static void gather_fragment(const sim_warp *w, int operand, uint8_t (*rows)[STEP_BYTES], int blocks) {
  td_sim_expect_members(w, operand, 2 * blocks);
  for (int i = 0; i < 2 * blocks; i++) {
    const td_bits *words = sim_operand(w, operand, i);
    for (int lane = 0; lane < SIM_LANES; lane++)
      memcpy(&rows[i % blocks * CORE_ROWS + lane / 4][i / blocks * SIM_CHUNK + lane % 4 * WORD], &words[lane], WORD);
  }
}

/* Where register i of lane 0 lies among the sums, and how much further another lane's does. */
static int sum_of_register(int i, int columns) { return (i & 2) / 2 * CORE_ROWS * columns + i / 4 * 8 + (i & 1); }
static int sum_of_lane(int lane, int columns) { return lane / 4 * columns + lane % 4 * 2; }

static void gather_sums(const sim_warp *w, sim_matrices *x, int operand, bool adds) {
  for (int i = 0, n = w->at->ptx->n; i < n / 2; i++) {
    const td_bits *words = sim_operand(w, operand, i);
    uint32_t *sums = x->sums.words + sum_of_register(i, n);
    for (int lane = 0; lane < SIM_LANES; lane++) sums[sum_of_lane(lane, n)] = adds ? (uint32_t)words[lane] : 0;
  }
}

static void scatter_sums(const sim_warp *w, const sim_matrices *x) {
  for (int i = 0, n = w->at->ptx->n; i < n / 2; i++) {
    td_bits *words = sim_slot(w, i);
    const uint32_t *sums = x->sums.words + sum_of_register(i, n);
    for (int lane = 0; lane < SIM_LANES; lane++) words[lane] = sums[sum_of_lane(lane, n)];
  }
}

static void widen(td_dtype dtype, const uint8_t *step, float *to, int stride) {
  uint16_t halves[STEP_BYTES / 2];
  float floats[STEP_BYTES], *out = floats;
  memcpy(halves, step, STEP_BYTES);
#define WIDEN(count, value)                                               \
  _Pragma("omp simd") for (int k = 0; k < (count); k++) out[k] = (value); \
  break
  switch (dtype) {
  case TD_F16: WIDEN(16, td_cast_f16_to_f32(halves[k]));
  case TD_BF16: WIDEN(16, td_cast_bf16_to_f32(halves[k]));
  case TD_E4M3: WIDEN(32, td_cast_e4m3_to_f32(step[k]));
  case TD_E5M2: WIDEN(32, td_cast_e5m2_to_f32(step[k]));
  case TD_I8: WIDEN(32, (int8_t)step[k]);
  case TD_U8: WIDEN(32, step[k]);
  default: memcpy(floats, step, STEP_BYTES);
  }
#undef WIDEN
  for (int k = 0, count = STEP_BYTES / td_sizes[dtype]; k < count; k++) to[k * stride] = floats[k];
}

static void multiply(const sim_warp *w, sim_matrices *x, td_dot_unit unit) {
  const sim_ptx *ptx = w->at->ptx;
  int n = ptx->n, depth = ptx->k;
  for (int row = 0; row < ROWS; row++) widen(ptx->types[1], x->a[row], x->wide_a + row * depth, 1);
  for (int column = 0; column < n; column++) widen(ptx->types[1], x->b[column], x->wide_b + column, n);
  if (ptx->types[0] == TD_F32)
    td_tensor_core_dot(x->isa, unit, ptx->types[1], x->wide_a, x->wide_b, x->sums.floats, ROWS, n, depth, x->workspace);
  for (int row = 0; ptx->types[0] == TD_I32 && row < ROWS; row++)
    for (int k = 0; k < depth; k++)
#pragma omp simd
      for (int column = 0; column < n; column++)
        x->sums.words[row * n + column] += (uint32_t)(int32_t)(x->wide_a[row * depth + k] * x->wide_b[k * n + column]);
  scatter_sums(w, x);
}

static td_dot_unit unit_of_mma(int generation, td_dtype operands) {
  if (generation < 90) return TD_UNIT_AMPERE;
  if (generation < 120 && td_dtype_size(operands) == 1) return TD_UNIT_FP8_AS_F16;
  return generation == 90 ? TD_UNIT_HOPPER : TD_UNIT_BLACKWELL;
}

static void mma(sim_warp *w) {
  sim_matrices *x = matrices_for(w, ROWS);
  td_sim_expect_members(w, 0, 4), td_sim_expect_members(w, 3, 4);
  gather_fragment(w, 1, x->a, 2), gather_fragment(w, 2, x->b, 1), gather_sums(w, x, 3, true);
  multiply(w, x, unit_of_mma(w->machine->code->generation, w->at->ptx->types[1]));
}

typedef struct descriptor {
  uint32_t start, leading, stride, span; /* in bytes; a span of 16 is no swizzle */
} descriptor;

static descriptor decode(const sim_warp *w, int operand) {
  static const uint32_t spans[] = {SIM_CHUNK, 128, 64, 32};
  td_bits bits = td_sim_uniform(w, operand);
  if (bits & ~0xc0003fff3fff3fffu)
    td_sim_fault(w, "not modelled: a descriptor with a base offset, or reserved bits set");
  return (descriptor){(bits & 0x3fff) << 4, (bits >> 16 & 0x3fff) << 4, (bits >> 32 & 0x3fff) << 4, spans[bits >> 62]};
}

/* The manual's canonical layouts. A chunk lies along k if the operand is K-major, and else along m or n. */
static uint32_t chunk_offset(descriptor d, bool is_k_major, uint32_t line, uint32_t chunk) {
  uint32_t in_group = line % CORE_ROWS * d.span, group = line / CORE_ROWS, per_span = d.span / SIM_CHUNK;
  if (is_k_major) return in_group + group * d.stride + chunk * (per_span == 1 ? d.leading : SIM_CHUNK);
  if (per_span == 1) return in_group + group * d.leading + chunk * d.stride;
  return in_group + group * d.stride + chunk % per_span * SIM_CHUNK + chunk / per_span * d.leading;
}

static const char *read_chunk(const sim_warp *w, descriptor d, uint32_t offset, sim_stamp stamp) {
  stamp.swizzle = (uint8_t)d.span;
  uint32_t address = (uint32_t)w->block->rank << SIM_RANK_SHIFT | sim_swizzled(d.start + offset, d.span);
  return td_sim_shared(w, 0, address, SIM_CHUNK, stamp);
}

static void read_operand(const sim_warp *w, int operand, bool is_transposed, uint32_t first, uint32_t count,
                         uint8_t (*rows)[STEP_BYTES], sim_stamp stamp) {
  descriptor d = decode(w, operand);
  for (uint32_t row = 0; !is_transposed && row < count; row++)
    for (uint32_t chunk = 0; chunk < 2; chunk++)
      memcpy(&rows[row][chunk * SIM_CHUNK], read_chunk(w, d, chunk_offset(d, true, first + row, chunk), stamp),
             SIM_CHUNK);
  for (uint32_t k = 0; is_transposed && k < STEP_BYTES / 2; k++)
    for (uint32_t row = 0; row < count; row += 8) {
      const char *halves = read_chunk(w, d, chunk_offset(d, false, k, (first + row) / 8), stamp);
      for (uint32_t i = 0; i < 8; i++) memcpy(&rows[row + i][2 * k], halves + 2 * i, 2);
    }
}

static bool is_in_flight(const sim_warp *w, const sim_wgmma_register *r) {
  return r->busy_until > w->queues[SIM_WGMMAS].completed;
}

void td_sim_check_wgmma_registers(sim_warp *w) {
  for (int i = 0; i < w->at->slot_count; i++) {
    int slot = w->at->slots[i];
    if (slot < 0 || slot >= w->machine->code->wgmma_registers) continue;
    sim_wgmma_register *r = &w->wgmma_registers[slot];
    bool writes = i < w->at->result_count;
    if (is_in_flight(w, r) && (writes || r->is_accumulator))
      td_sim_fault(w, "register in flight: it %s %s of %s ahead of the wait for that", writes ? "writes" : "reads",
                   r->is_accumulator ? "the accumulator" : "an operand", td_sim_describe(w->machine, r->user));
    if (writes) r->fences = w->fences;
  }
}

static void claim_registers(sim_warp *w, int count, uint32_t time) {
  for (int i = 0; i < count; i++) {
    if (w->at->slots[i] < 0) continue;
    sim_wgmma_register *r = &w->wgmma_registers[w->at->slots[i]];
    bool is_accumulator = i < w->at->result_count;
    if (r->fences == w->fences)
      td_sim_fault(w, "wgmma fence: no wgmma.fence has followed the last write of its registers");
    if (is_in_flight(w, r) && r->is_accumulator != is_accumulator)
      td_sim_fault(w, "register in flight: it takes a register of %s ahead of the wait for that",
                   td_sim_describe(w->machine, r->user));
    r->busy_until = time, r->is_accumulator = is_accumulator, r->user = w->at;
  }
}

/* Each warp of the warpgroup makes its own 16 rows. The operands are d, a, b, whether to add; for floats, the signs of
   a and b; and for 16-bit ones, whether each that is in shared memory is transposed. */
static void wgmma(sim_warp *w) {
  sim_matrices *x = matrices_for(w, 4 * ROWS);
  const sim_ptx *ptx = w->at->ptx;
  bool a_is_shared = sim_members(w, 1) == 1, has_signs = ptx->types[0] == TD_F32, may_transpose = ptx->k == 16;
  if (ptx->operand_count != 4 + 2 * has_signs + may_transpose * (1 + a_is_shared))
    td_sim_fault(w, "bad operand: it has %d", ptx->operand_count);
  if (has_signs && (td_sim_uniform(w, 4) != 1 || td_sim_uniform(w, 5) != 1))
    td_sim_fault(w, "not modelled: a negated operand");
  if (w->index >= w->machine->warps / 4 * 4) td_sim_fault(w, "lanes apart: its warpgroup has fewer than four warps");

  sim_stamp stamp = td_sim_enqueue(w, SIM_WGMMAS, SIM_READS | SIM_ASYNC_PROXY);
  claim_registers(w, ptx->starts[a_is_shared ? 1 : 2], stamp.time);
  if (!a_is_shared) gather_fragment(w, 1, x->a, 2);
  else read_operand(w, 1, may_transpose && td_sim_uniform(w, 6), (uint32_t)w->index % 4 * ROWS, ROWS, x->a, stamp);
  read_operand(w, 2, may_transpose && td_sim_uniform(w, ptx->operand_count - 1), 0, (uint32_t)ptx->n, x->b, stamp);
  gather_sums(w, x, 0, td_sim_uniform(w, 3));
  multiply(w, x, TD_UNIT_HOPPER);
}

static void wgmma_fence(sim_warp *w) { w->fences++; }
static void wgmma_commit(sim_warp *w) { td_sim_commit(w, SIM_WGMMAS); }
static void wgmma_wait(sim_warp *w) { td_sim_wait_for_groups(w, SIM_WGMMAS); }

#define MATRICES "sync aligned x1 x2 x4 trans shared shared::cta"

/* clang-format off */
const sim_opcode td_sim_matrix_opcodes[] = {
    SIM_OPCODE("ldmatrix", MATRICES, load_matrices, 2, SIM_RESULT, 80),
    SIM_OPCODE("stmatrix", MATRICES, store_matrices, 2, 0, 90),
    SIM_OPCODE("mma.sync", "aligned row col", mma, 4, SIM_RESULT, 80),
    SIM_OPCODE("wgmma.mma_async", "sync aligned", wgmma, 4, SIM_RESULT | SIM_WGMMA | SIM_ONE_GENERATION, 90),
    SIM_OPCODE("wgmma.fence", "sync aligned", wgmma_fence, 0, SIM_ONE_GENERATION, 90),
    SIM_OPCODE("wgmma.commit_group", "sync aligned", wgmma_commit, 0, SIM_ONE_GENERATION, 90),
    SIM_OPCODE("wgmma.wait_group", "sync aligned", wgmma_wait, 1, SIM_ONE_GENERATION, 90),
    {0}};
/* clang-format on */
