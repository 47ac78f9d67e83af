#include "cuda/dialect.h"

const char td_cuda_dialect[] = "#define TD_FN static __device__ __forceinline__\n"
                               "typedef long long td_i64;\n"
                               "typedef unsigned long long td_u64;\n"
                               "typedef double td_f64;\n"
                               "#define TD_BITS32(a) __float_as_uint(a)\n"
                               "#define TD_BITS64(a) ((td_u64)__double_as_longlong(a))\n"
                               "#define TD_FLOAT32(a) __uint_as_float(a)\n"
                               "#define TD_FLOAT64(a) __longlong_as_double((td_i64)(a))\n"
                               "#define TD_MATH32(name) name##f\n"
                               "#define TD_MATH64(name) name\n"
                               "#define TD_CLZ32(a) __clz((int)(a))\n"
                               "#define TD_CLZ64(a) __clzll((td_i64)(a))\n"
                               "#define TD_POPCOUNT32(a) __popc(a)\n"
                               "#define TD_POPCOUNT64(a) __popcll(a)\n"
                               "#define TD_MUL_HIGH64(a, b) __umul64hi(a, b)\n";

/* Inline PTX names the register class of each type by a letter. */
#define CLASS_f16 "h"
#define CLASS_bf16 "h"
#define CLASS_f32 "f"
#define CLASS_f64 "d"
#define CLASS_i64 "l"
#define CLASS_u64 "l"

/* clang-format off */
#define FUNCTION(name, result, parameters, body) \
  {"td_" name, "TD_FN td_" #result " td_" name "(" parameters ") {\n  " body "\n}\n"}
#define PTX(name, result, parameters, text, inputs) \
  FUNCTION(name, result, parameters, \
           "td_" #result " r;\n  asm(\"" text "\" : \"=" CLASS_##result "\"(r) : " inputs ");\n  return r;")
#define INPUT(type, name) "\"" CLASS_##type "\"(" #name ")"

#define UNARY(name, type, instruction) PTX(name, type, "td_" #type " a", instruction " %0, %1;", INPUT(type, a))
#define BINARY(name, type, instruction) \
  PTX(name, type, "td_" #type " a, td_" #type " b", instruction " %0, %1, %2;", INPUT(type, a) ", " INPUT(type, b))
#define FMA(type) \
  PTX("fma_" #type, type, "td_" #type " a, td_" #type " b, td_" #type " c", "fma.rn." #type " %0, %1, %2, %3;", \
      INPUT(type, a) ", " INPUT(type, b) ", " INPUT(type, c))
#define CAST(from, to, instruction) \
  PTX("cast_" #from "_to_" #to, to, "td_" #from " a", instruction " %0, %1;", INPUT(from, a))
#define EXPRESSION(name, result, parameters, value) FUNCTION(name, result, parameters, "return " value ";")

/* The instruction saturates, so a magnitude that should overflow takes the next code: NaN or infinity. */
#define TO_FP8(type, overflows) \
  FUNCTION("cast_f32_to_" #type, type, "td_f32 a", \
           "td_u16 r;\n  asm(\"cvt.rn.satfinite." #type "x2.f32 %0, %1, %1;\" : \"=h\"(r) : \"f\"(a));\n" \
           "  return (td_" #type ")(r + (fabsf(a) " overflows "));")

/* ptxas 13.0 drops the negation of an operand when it fuses two of these into one of three operands. It does not
   look through a permutation of bytes, even one that moves none. */
#define UNFUSED(op, type, kind) \
  FUNCTION(#op "_" #type, type, "td_" #type " a, td_" #type " b", \
           "td_u32 r;\n  asm(\"" #op "." #kind "32 %0, %1, %2; prmt.b32 %0, %0, 0, 0x3210;\" : \"=r\"(r) " \
           ": \"r\"((td_u32)a), \"r\"((td_u32)b));\n  return (td_" #type ")r;")
/* And NVVM cannot make these narrower. */
#define WIDE(op, type, kind) \
  PTX(#op "_" #type, type, "td_" #type " a, td_" #type " b", #op "." #kind "64 %0, %1, %2;", "\"l\"(a), \"l\"(b)")
#define EXTREMES(op) \
  UNFUSED(op, i8, s), UNFUSED(op, i16, s), UNFUSED(op, i32, s), WIDE(op, i64, s), \
  UNFUSED(op, u8, u), UNFUSED(op, u16, u), UNFUSED(op, u32, u), WIDE(op, u64, u)

/* In a loop's address such as that of (i / 3 + 4) % 9, NVVM 13.0 moves a constant out of the remainder, and then
   extends what is left, though negative, with zeros. It does not look through a `mov`, which ptxas drops. */
#define QUOTIENT(type, bits, class) \
  FUNCTION("quotient_" #type, type, "td_" #type " a, td_" #type " b", \
           "td_u" #bits " r;\n  asm(\"mov.b" #bits " %0, %1;\" : \"=" class "\"(r) " \
           ": \"" class "\"((td_u" #bits ")(a / b)));\n  return (td_" #type ")r;")
#define QUOTIENTS(kind) \
  QUOTIENT(kind##8, 32, "r"), QUOTIENT(kind##16, 32, "r"), QUOTIENT(kind##32, 32, "r"), QUOTIENT(kind##64, 64, "l")

/* A device takes the rows from those of its own generation to the end. */
enum { FROM_SM90 = 0, FROM_SM89 = 20, FROM_SM80 = 23 };
static const td_scalar_override overrides[] = {
    [FROM_SM90] =
    EXTREMES(min),
    EXTREMES(max),
    BINARY("add_bf16", bf16, "add.rn.bf16"),
    BINARY("sub_bf16", bf16, "sub.rn.bf16"),
    BINARY("mul_bf16", bf16, "mul.rn.bf16"),
    CAST(f64, bf16, "cvt.rn.bf16.f64"),

    [FROM_SM89] =
    TO_FP8(e4m3, "> 464.0f"),
    TO_FP8(e5m2, ">= 61440.0f"),
    FUNCTION("cast_e4m3_to_f32", f32, "td_e4m3 a",
             "td_u32 pair;\n  asm(\"cvt.rn.f16x2.e4m3x2 %0, %1;\" : \"=r\"(pair) : \"h\"((td_u16)a));\n"
             "  return td_cast_f16_to_f32((td_f16)pair);"),

    [FROM_SM80] =
    CAST(f16, f32, "cvt.f32.f16"),
    CAST(f32, f16, "cvt.rn.f16.f32"),
    CAST(f64, f16, "cvt.rn.f16.f64"),
    CAST(f32, bf16, "cvt.rn.bf16.f32"),
    EXPRESSION("cast_f32_to_i32", i32, "td_f32 a", "__float2int_rz(a)"),
    EXPRESSION("cast_f32_to_u32", u32, "td_f32 a", "__float2uint_rz(a)"),
    EXPRESSION("cast_f32_to_i16", i16, "td_f32 a", "(td_i16)td_min_i32(td_max_i32(__float2int_rz(a), -32768), 32767)"),
    EXPRESSION("cast_f32_to_u16", u16, "td_f32 a", "(td_u16)td_min_u32(__float2uint_rz(a), 65535u)"),
    EXPRESSION("cast_f32_to_i8", i8, "td_f32 a", "(td_i8)td_min_i32(td_max_i32(__float2int_rz(a), -128), 127)"),
    EXPRESSION("cast_f32_to_u8", u8, "td_f32 a", "(td_u8)td_min_u32(__float2uint_rz(a), 255u)"),
    EXPRESSION("mul_high_i32", i32, "td_i32 a, td_i32 b", "__mulhi(a, b)"),
    EXPRESSION("mul_high_u32", u32, "td_u32 a, td_u32 b", "__umulhi(a, b)"),
    BINARY("add_f16", f16, "add.rn.f16"),
    BINARY("sub_f16", f16, "sub.rn.f16"),
    BINARY("mul_f16", f16, "mul.rn.f16"),
    FMA(f16),
    FMA(bf16),
    BINARY("min_f16", f16, "min.NaN.f16"),
    BINARY("max_f16", f16, "max.NaN.f16"),
    BINARY("min_bf16", bf16, "min.NaN.bf16"),
    BINARY("max_bf16", bf16, "max.NaN.bf16"),
    BINARY("min_f32", f32, "min.NaN.f32"),
    BINARY("max_f32", f32, "max.NaN.f32"),
    BINARY("fmin_f32", f32, "min.f32"),
    BINARY("fmax_f32", f32, "max.f32"),
    EXPRESSION("at_least_f32", f32, "td_f32 x, td_f32 least", "td_max_f32(x, least)"),
    EXPRESSION("at_most_f32", f32, "td_f32 x, td_f32 most", "td_min_f32(x, most)"),
    /* ptxas does not look through a permutation of bytes, even one that moves none. */
    PTX("opaque_f32", f32, "td_f32 a", "prmt.b32 %0, %1, 0, 0x3210;", INPUT(f32, a)),
    QUOTIENTS(i),
    QUOTIENTS(u),
    BINARY("div_approx_f32", f32, "div.full.f32"),
    UNARY("rsqrt_approx_f32", f32, "rsqrt.approx.f32"),
    UNARY("exp2_approx_f32", f32, "ex2.approx.ftz.f32"),
    UNARY("log2_approx_f32", f32, "lg2.approx.f32"),
    UNARY("tanh_approx_f32", f32, "tanh.approx.f32"),
    {NULL, NULL}};
/* clang-format on */

const td_scalar_override *td_cuda_overrides(int capability) {
  if (capability < 80) return NULL;
  return &overrides[capability >= 90 ? FROM_SM90 : capability == 89 ? FROM_SM89 : FROM_SM80];
}
