/* Loads, stores, atomics and fences. */
#include "sim/machine/machine.h"

static bool is_shared(td_bits address) { return address >> 32 == SIM_SHARED_WINDOW >> 32; }

static char *bytes_at(const sim_warp *w, uint32_t lane, td_bits address, int bytes, unsigned flags) {
  if (bytes > SIM_CHUNK || !td_is_power_of_two(bytes)) td_sim_fault(w, "not modelled: an access of %d bytes", bytes);
  if (!is_shared(address)) return td_sim_global(w, address, bytes, bytes, flags);
  return td_sim_shared(w, lane, (uint32_t)address, bytes, sim_stamp_of(w, lane, flags));
}

static inline void copy_element(void *to, const void *from, int size) {
  if (size == 4) memcpy(to, from, 4);
  else if (size == 2) memcpy(to, from, 2);
  else memcpy(to, from, (size_t)size);
}

/* Between `count` slots from `first` on, and memory at `base` past each lane's address. */
static void transfer(sim_warp *w, int first, int count, int size, const td_bits *addresses, td_bits base,
                     unsigned flags) {
  SIM_EACH_LANE(lane, w->lanes) {
    char *bytes = bytes_at(w, lane, base + addresses[lane], count * size, flags);
    for (int i = 0; i < count; i++) {
      td_bits *element = &sim_slot(w, first + i)[lane];
      if (flags & SIM_WRITES) copy_element(bytes + i * size, element, size);
      else *element = 0, copy_element(element, bytes + i * size, size);
    }
  }
}

/* C's take the elements, and then the address. */
static void transfer_in_c(sim_warp *w, unsigned flags) {
  int count = w->at->slot_count - w->at->is_guarded - 1;
  transfer(w, 0, count, w->at->number, sim_slot(w, count), 0, flags);
}

void td_sim_load(sim_warp *w) { transfer_in_c(w, SIM_READS); }
void td_sim_store(sim_warp *w) { transfer_in_c(w, SIM_WRITES); }

static td_bits window_of(const sim_warp *w) { return sim_has(w, ".shared") ? SIM_SHARED_WINDOW : 0; }

static void transfer_in_ptx(sim_warp *w, int data, unsigned flags) {
  const sim_ptx *ptx = w->at->ptx;
  transfer(w, ptx->starts[data], sim_members(w, data), td_dtype_size(ptx->types[0]), sim_operand(w, !data, 0),
           window_of(w), flags);
}

static void load(sim_warp *w) { transfer_in_ptx(w, 0, SIM_READS); }
static void store(sim_warp *w) { transfer_in_ptx(w, 1, SIM_WRITES); }

static td_bits flushed(td_bits x) { return x & 0x7f800000 ? x : x & 0x80000000; }

static td_bits updated(const sim_warp *w, uint32_t lane, td_bits old, int first, bool is_global) {
  td_dtype dtype = w->at->ptx->types[0];
  td_op op = w->at->ptx->opcode->op;
  td_bits value = td_bits_from_int(dtype, (int64_t)sim_operand(w, first, 0)[lane]);
  if (op == TD_OP_NONE) return value;
  if (op == TD_OP_EQ) return old == value ? sim_operand(w, first + 1, 0)[lane] : old;
  if (op == TD_OP_MOD) return old >= value ? 0 : old + 1;
  td_scalar_op combine = {op, dtype, dtype};
  /* In global memory, a sum of f32 flushes subnormals. */
  if (dtype == TD_F32 && is_global) return flushed(td_scalar_eval(combine, (td_bits[]){flushed(old), flushed(value)}));
  return td_scalar_eval(combine, (td_bits[]){old, value});
}

/* The lanes take turns, from any one on. */
static void atomic(sim_warp *w) {
  int size = td_dtype_size(w->at->ptx->types[0]), place = w->at->result_count;
  td_bits window = window_of(w);
  for (uint32_t turn = 0, first = td_sim_random(w->machine, SIM_LANES); turn < SIM_LANES; turn++) {
    uint32_t lane = (first + turn) % SIM_LANES;
    if (!(w->lanes >> lane & 1)) continue;
    td_bits address = window + sim_operand(w, place, 0)[lane], old = 0;
    char *bytes = bytes_at(w, lane, address, size, SIM_WRITES | SIM_ATOMIC);
    copy_element(&old, bytes, size);
    copy_element(bytes, &(td_bits){updated(w, lane, old, place + 1, !is_shared(address))}, size);
    if (place) sim_slot(w, 0)[lane] = old;
  }
}

/* A sum of a vector, or of pairs of 16-bit floats. Each element is an atomic of its own. */
static void add_packed(sim_warp *w) {
  td_dtype dtype = sim_has(w, ".bf16") ? TD_BF16 : sim_has(w, ".f16") ? TD_F16 : TD_F32;
  int size = td_dtype_size(dtype), in_member = sim_has(w, "x2") ? 2 : 1, count = sim_members(w, 1) * in_member;
  SIM_EACH_LANE(lane, w->lanes) {
    char *bytes = td_sim_global(w, sim_operand(w, 0, 0)[lane], count * size, count * size, SIM_WRITES | SIM_ATOMIC);
    for (int i = 0; i < count; i++, bytes += size) {
      td_bits terms[2] = {0}, value = sim_operand(w, 1, i / in_member)[lane] >> 16 * (i % in_member);
      copy_element(&terms[0], bytes, size);
      copy_element(&terms[1], &value, size);
      if (dtype == TD_F32) terms[0] = flushed(terms[0]), terms[1] = flushed(terms[1]);
      td_bits sum = td_scalar_eval((td_scalar_op){TD_OP_ADD, dtype, dtype}, terms);
      copy_element(bytes, &(td_bits){dtype == TD_F32 ? flushed(sum) : sum}, size);
    }
  }
}

static void to_shared(sim_warp *w) {
  SIM_EACH_LANE(lane, w->lanes) sim_slot(w, 0)[lane] = sim_word(w, 1, lane);
}

static void in_rank(sim_warp *w) {
  SIM_EACH_LANE(lane, w->lanes) {
    uint32_t rank = sim_word(w, 2, lane);
    if (rank >= (uint32_t)w->machine->blocks) td_sim_fault(w, "out of bounds: its cluster has no rank %u", rank);
    sim_slot(w, 0)[lane] = rank << SIM_RANK_SHIFT | sim_word(w, 1, lane) % (1u << SIM_RANK_SHIFT);
  }
}

#define SEMANTICS "relaxed acquire release acq_rel cta cluster gpu sys "
#define SPACES "global shared shared::cta "
#define ATOMIC(name, operands, id, dtypes) \
  { "atom", SEMANTICS SPACES name, atomic, operands, SIM_RESULT, 80, TD_OP_##id, dtypes }

/* clang-format off */
const sim_opcode td_sim_memory_opcodes[] = {
    {"ld", SEMANTICS SPACES "volatile nc ca cg cs v2 v4", load, 2, SIM_RESULT, 80, TD_OP_NONE, TD_ANY & ~(1u << TD_I8 | 1u << TD_I16)},
    {"st", SEMANTICS SPACES "volatile cg cs v2 v4", store, 2, 0, 80, TD_OP_NONE, TD_ANY},
    ATOMIC("exch", 3, NONE, TD_INTEGER),
    ATOMIC("cas", 4, EQ, TD_INTEGER),
    ATOMIC("add", 3, ADD, TD_INTEGER | 1u << TD_F32 | 1u << TD_F64),
    ATOMIC("inc", 3, MOD, 1u << TD_U32),
    ATOMIC("min", 3, MIN, TD_INTEGER),
    ATOMIC("max", 3, MAX, TD_INTEGER),
    ATOMIC("and", 3, AND, TD_INTEGER),
    ATOMIC("or", 3, OR, TD_INTEGER),
    ATOMIC("xor", 3, XOR, TD_INTEGER),
    {"red", SEMANTICS SPACES "add", atomic, 2, 0, 80, TD_OP_ADD, TD_INTEGER | 1u << TD_F32 | 1u << TD_F64},
    SIM_OPCODE("red.global.add.noftz", "f16x2", add_packed, 2, 0, 80),
    SIM_OPCODE("red.global.add", "noftz v2 v4 f16x2 bf16x2", add_packed, 2, 0, 90),
    SIM_OPCODE("cvta.to.shared", "", to_shared, 2, SIM_RESULT, 80),
    SIM_OPCODE("mapa.shared::cluster", "", in_rank, 3, SIM_RESULT, 90),
    SIM_OPCODE("fence.proxy.async", "shared::cta shared::cluster", td_sim_proxy_fence, 0, 0, 90),
    /* Memory here is sequentially consistent, and barriers order all of it. */
    SIM_OPCODE("fence.proxy.async.global", "", td_sim_no_op, 0, 0, 90),
    SIM_OPCODE("fence.mbarrier_init.release.cluster", "", td_sim_no_op, 0, 0, 90),
    SIM_OPCODE("fence", SEMANTICS "sc", td_sim_no_op, 0, 0, 80),
    {0}};
/* clang-format on */
