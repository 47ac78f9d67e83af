/* What each lane computes alone: C's operators, and PTX's arithmetic and conversions. */
#include "core/scalar/functions.h"
#include "sim/machine/machine.h"

static void any_op(sim_warp *w) {
  int arity = w->at->slot_count - 1;
  const td_bits *a = sim_slot(w, 1), *b = sim_slot(w, arity > 1 ? 2 : 1), *c = sim_slot(w, arity);
  td_bits *out = sim_slot(w, 0);
  SIM_EACH_LANE(lane, w->lanes) out[lane] = w->at->function((td_bits[]){a[lane], b[lane], c[lane]});
}

#define FROM_I32(x) ((td_i32)(x))
#define FROM_U32(x) ((td_u32)(x))
#define FROM_I64(x) ((td_i64)(x))
#define FROM_U64(x) (x)
#define FROM_F32(x) TD_FLOAT32((td_u32)(x))
#define TO_BOOL(x) (x)
#define TO_U8(x) (x)
#define TO_U16(x) (x)
#define TO_I32(x) ((td_u32)(x))
#define TO_U32(x) (x)
#define TO_I64(x) ((td_u64)(x))
#define TO_U64(x) (x)
#define TO_F32(x) TD_BITS32(x)
#define ARGUMENTS_1(T) FROM_##T(a[lane])
#define ARGUMENTS_2(T) ARGUMENTS_1(T), FROM_##T(b[lane])
#define ARGUMENTS_3(T) ARGUMENTS_2(T), FROM_##T(c[lane])

/* The commonest ops get a loop each, which runs in idle lanes too: op, function, arity, result, operand. */
/* clang-format off */
#define ON_NUMBERS(X, T, t) \
  X(ADD, add_##t, 2, T, T) X(SUB, sub_##t, 2, T, T) X(MUL, mul_##t, 2, T, T) X(EQ, eq_##t, 2, BOOL, T) \
  X(NE, ne_##t, 2, BOOL, T) X(LT, lt_##t, 2, BOOL, T) X(LE, le_##t, 2, BOOL, T)
#define ON_INTEGERS(X, T, t) ON_NUMBERS(X, T, t) \
  X(AND, and_##t, 2, T, T) X(OR, or_##t, 2, T, T) X(XOR, xor_##t, 2, T, T) X(SHL, shl_##t, 2, T, T) X(SHR, shr_##t, 2, T, T)
#define LOOPS(X) \
  ON_INTEGERS(X, I32, i32) ON_INTEGERS(X, U32, u32) ON_INTEGERS(X, I64, i64) ON_INTEGERS(X, U64, u64) \
  ON_NUMBERS(X, F32, f32) X(FMA, fma_f32, 3, F32, F32) X(CAST, cast_i32_to_i64, 1, I64, I32) \
  X(CAST, cast_i64_to_i32, 1, I32, I64) X(CAST, cast_u64_to_u32, 1, U32, U64) X(CAST, cast_i32_to_u8, 1, U8, I32) \
  X(CAST, cast_u32_to_u16, 1, U16, U32)

#define X(op, function, arity, Result, Operand) \
  static void function(sim_warp *w) { \
    const td_bits *a = sim_slot(w, 1), *b = sim_slot(w, arity > 1 ? 2 : 1), *c = sim_slot(w, arity); \
    td_bits *out = sim_slot(w, 0); \
    (void)b, (void)c; \
    _Pragma("omp simd") \
    for (int lane = 0; lane < SIM_LANES; lane++) out[lane] = TO_##Result(td_##function(ARGUMENTS_##arity(Operand))); \
  }
LOOPS(X)
#undef X
/* clang-format on */

sim_model *td_sim_arithmetic(td_scalar_op op) {
  static const struct {
    td_scalar_op op;
    sim_model *model;
  } loops[] = {
#define X(id, function, arity, result, operand) {{TD_OP_##id, TD_##result, TD_##operand}, function},
      LOOPS(X)
#undef X
  };
  for (int i = 0; i < TD_COUNT(loops); i++)
    if (loops[i].op.op == op.op && loops[i].op.operand == op.operand && loops[i].op.result == op.result)
      return loops[i].model;
  return any_op;
}

void td_sim_move(sim_warp *w) {
  td_bits *to = sim_slot(w, 0);
  const td_bits *from = sim_slot(w, 1);
  if (w->lanes == SIM_ALL_LANES) memmove(to, from, sizeof(sim_register));
  else
    SIM_EACH_LANE(lane, w->lanes) to[lane] = from[lane];
}

void td_sim_select(sim_warp *w) {
  const td_bits *a = sim_slot(w, 1), *b = sim_slot(w, 2), *condition = sim_slot(w, 3);
  td_bits *out = sim_slot(w, 0);
  SIM_EACH_LANE(lane, w->lanes) out[lane] = b[lane] ^ ((a[lane] ^ b[lane]) & -(td_bits)(condition[lane] != 0));
}

/* The first of two values goes to the upper half. */
static void convert_pair(sim_warp *w, td_dtype to, float largest) {
  td_scalar_fn *narrow = td_scalar_function((td_scalar_op){TD_OP_CAST, to, TD_F32});
  SIM_EACH_LANE(lane, w->lanes) {
    td_bits pair = 0;
    for (int i = 1; i <= 2; i++) {
      float x = TD_FLOAT32(sim_word(w, i, lane));
      x = x != x ? NAN : x > largest ? largest : x < -largest ? -largest : x;
      pair = pair << 8 * td_dtype_size(to) | narrow(&(td_bits){TD_BITS32(x)});
    }
    sim_slot(w, 0)[lane] = pair;
  }
}

static void to_f16_pair(sim_warp *w) { convert_pair(w, TD_F16, INFINITY); }
static void to_bf16_pair(sim_warp *w) { convert_pair(w, TD_BF16, INFINITY); }
static void to_e4m3_pair(sim_warp *w) { convert_pair(w, TD_E4M3, 448); }
static void to_e5m2_pair(sim_warp *w) { convert_pair(w, TD_E5M2, 57344); }

static void from_e4m3_pair(sim_warp *w) {
  SIM_EACH_LANE(lane, w->lanes) {
    uint32_t pair = sim_word(w, 1, lane);
    sim_slot(w, 0)[lane] =
        (td_bits)td_cast_e4m3_to_f16((td_e4m3)(pair >> 8)) << 16 | td_cast_e4m3_to_f16((td_e4m3)pair);
  }
}

static void on_pairs(sim_warp *w) {
  td_dtype dtype = sim_has(w, ".bf16x2") ? TD_BF16 : TD_F16;
  td_op op = w->at->ptx->opcode->op;
  td_scalar_fn *function = td_scalar_function((td_scalar_op){op, dtype, dtype});
  SIM_EACH_LANE(lane, w->lanes) {
    td_bits low[TD_MAX_ARITY], high[TD_MAX_ARITY];
    for (int i = 0; i < td_ops[op].arity; i++)
      low[i] = sim_word(w, 1 + i, lane) & 0xffff, high[i] = sim_word(w, 1 + i, lane) >> 16;
    sim_slot(w, 0)[lane] = function(high) << 16 | function(low);
  }
}

/* Each digit of the selector picks one of eight bytes, or with its top bit that byte's sign. */
static void permute_bytes(sim_warp *w) {
  SIM_EACH_LANE(lane, w->lanes) {
    td_bits bytes = sim_slot(w, 2)[lane] << 32 | (uint32_t)sim_slot(w, 1)[lane], result = 0;
    for (int i = 0; i < 4; i++) {
      td_bits digit = sim_slot(w, 3)[lane] >> 4 * i, byte = bytes >> 8 * (digit & 7) & 0xff;
      result |= (digit & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    sim_slot(w, 0)[lane] = result;
  }
}

#define OP(name, modifiers, id, types) \
  { name, modifiers, NULL, 2, SIM_RESULT, 80, TD_OP_##id, types }
#define MODEL(name, model, operands, generation) SIM_OPCODE(name, "", model, operands, SIM_RESULT, generation)

/* clang-format off */
#define PAIRS(name, id, operands, bf16_since) \
  {name ".f16x2", "", on_pairs, operands, SIM_RESULT, 80, TD_OP_##id, 0}, \
  {name ".bf16x2", "", on_pairs, operands, SIM_RESULT, bf16_since, TD_OP_##id, 0}

const sim_opcode td_sim_scalar_opcodes[] = {
    OP("mov", "", NONE, TD_ANY),
    OP("add", "rn", ADD, TD_NUMERIC),
    OP("sub", "rn", SUB, TD_NUMERIC),
    OP("mul", "rn lo", MUL, TD_NUMERIC),
    OP("mul.hi", "", MUL_HIGH, TD_INTEGER),
    OP("fma.rn", "", FMA, TD_FLOAT),
    OP("neg", "", NEG, TD_NUMERIC),
    OP("abs", "", ABS, TD_NUMERIC),
    OP("min", "", MIN, TD_INTEGER),
    OP("max", "", MAX, TD_INTEGER),
    OP("min", "", FMIN, TD_FLOAT),
    OP("max", "", FMAX, TD_FLOAT),
    OP("min.NaN", "", MIN, TD_FLOAT),
    OP("max.NaN", "", MAX, TD_FLOAT),
    OP("and", "", AND, TD_LOGICAL),
    OP("or", "", OR, TD_LOGICAL),
    OP("xor", "", XOR, TD_LOGICAL),
    OP("not", "", NOT, TD_LOGICAL),
    OP("shl", "", SHL, TD_INTEGER),
    OP("shr", "", SHR, TD_INTEGER),
    OP("clz", "", CLZ, TD_INTEGER),
    OP("popc", "", POPCOUNT, TD_INTEGER),
    OP("setp.eq", "", EQ, TD_NUMERIC),
    OP("setp.ne", "", NE, TD_INTEGER),
    OP("setp.lt", "", LT, TD_NUMERIC),
    OP("setp.le", "", LE, TD_NUMERIC),
    PAIRS("add.rn", ADD, 3, 90), PAIRS("sub.rn", SUB, 3, 90), PAIRS("mul.rn", MUL, 3, 90),
    PAIRS("fma.rn", FMA, 4, 80), PAIRS("min.NaN", MIN, 3, 80), PAIRS("max.NaN", MAX, 3, 80),
    MODEL("prmt", permute_bytes, 4, 80),
    MODEL("selp", td_sim_select, 4, 80),
    /* These are the special function unit's, and not the definitions of core/scalar. */
    OP("div.full", "", DIV_APPROX, TD_ONLY_F32),
    OP("rsqrt.approx", "", RSQRT_APPROX, TD_ONLY_F32),
    OP("ex2.approx.ftz", "", EXP2_APPROX, TD_ONLY_F32),
    OP("lg2.approx", "", LOG2_APPROX, TD_ONLY_F32),
    OP("tanh.approx", "", TANH_APPROX, TD_ONLY_F32),
    OP("cvt", "rn", CAST, TD_FLOAT),
    OP("cvt", "rzi", CAST, TD_INTEGER),
    MODEL("cvt.rn.f16x2.f32", to_f16_pair, 3, 80),
    MODEL("cvt.rn.bf16x2.f32", to_bf16_pair, 3, 80),
    MODEL("cvt.rn.satfinite.e4m3x2.f32", to_e4m3_pair, 3, 89),
    MODEL("cvt.rn.satfinite.e5m2x2.f32", to_e5m2_pair, 3, 89),
    MODEL("cvt.rn.f16x2.e4m3x2", from_e4m3_pair, 2, 89),
    {0}};
/* clang-format on */
