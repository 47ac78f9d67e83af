#include "opencl/target.h"

#include "opencl/dialect.h"
#include "opencl/matrix.h"

/* clang-format off */
#define SYNTAX(attributes) { \
    .dialect = td_opencl_dialect, \
    .prelude = "typedef uint2 td_u32x2;\ntypedef uint4 td_u32x4;\n#define TD_OPTIMISE\n" \
               "#ifdef cl_khr_int64_base_atomics\n" \
               "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n#endif\n", \
    .entry = "__kernel TD_OPTIMISE __attribute__((reqd_work_group_size($1, 1, 1)))" attributes " void $0", \
    .pointer_parameter = "__global char *$0, td_i64 $0_offset", \
    .pointer_setup = "$0 += $0_offset", \
    .plain_parameter = "__global char *$0", \
    .shared_declaration = "__local char $0[$1] __attribute__((aligned(16)))", \
    .global_space = "__global ", \
    .shared_space = "__local ", \
    .vector = "(($0)($*))", \
    .wide_suffix = "L"}
static const td_source_syntax plain = SYNTAX("");
static const td_source_syntax lanes_of_8 = SYNTAX(" __attribute__((intel_reqd_sub_group_size(8)))");
static const td_source_syntax lanes_of_16 = SYNTAX(" __attribute__((intel_reqd_sub_group_size(16)))");

/* NVIDIA's OpenCL ends in the same assembler as CUDA, whose fusion of these is avoided as in cuda/dialect.c. */
/* clang-format off */
#define UNFUSED(op, type, comparison) {"td_" #op "_" #type, \
    "TD_FN td_" #type " td_" #op "_" #type "(td_" #type " a, td_" #type " b) {\n" \
    "  td_" #type " r = a " comparison " b ? a : b;\n#ifdef cl_nv_pragma_unroll\n  td_u32 low = (td_u32)r;\n" \
    "  __asm__(\"prmt.b32 %0, %0, 0, 0x3210;\" : \"+r\"(low));\n" \
    "  r = (td_" #type ")((td_u64)r >> 32 << 32 | low);\n#endif\n  return r;\n}\n"}
#define EXTREMES(type) UNFUSED(min, type, "<"), UNFUSED(max, type, ">")
/* clang-format on */

static const td_scalar_override *overrides(int generation) {
  static const td_scalar_override rows[] = {
      EXTREMES(i8),
      EXTREMES(i16),
      EXTREMES(i32),
      EXTREMES(i64),
      EXTREMES(u8),
      EXTREMES(u16),
      EXTREMES(u32),
      EXTREMES(u64),
      /* These need no cl_khr_fp16, and many devices have an instruction for each. */
      {"td_cast_f16_to_f32", "TD_FN td_f32 td_cast_f16_to_f32(td_f16 a) { return vload_half(0, (const half *)&a); }\n"},
      {"td_cast_f32_to_f16", "TD_FN td_f16 td_cast_f32_to_f16(td_f32 a) {\n"
                             "  td_f16 r;\n  vstore_half_rte(a, 0, (half *)&r);\n  return r;\n}\n"},
      {NULL, NULL}};
  (void)generation;
  return rows;
}

#define ATOMIC(op, name, set, type) \
  { .combine = TD_OP_##op, .dtypes = (set), .use = #name "((volatile $3" #type " *)$0, (" #type ")$1)" }
enum { WORDS = 1u << TD_I32 | 1u << TD_U32, DOUBLE_WORDS = 1u << TD_I64 | 1u << TD_U64 };
static const td_atomic_spelling atomics[] = {
    {.combine = TD_OP_EQ, .dtypes = WORDS, .use = "atomic_cmpxchg((volatile $3uint *)$0, (uint)$2, (uint)$1)"},
    {.combine = TD_OP_EQ, .dtypes = DOUBLE_WORDS, .use = "atom_cmpxchg((volatile $3ulong *)$0, (ulong)$2, (ulong)$1)"},
    ATOMIC(NONE, atomic_xchg, WORDS, uint),
    ATOMIC(ADD, atomic_add, WORDS, uint),
    ATOMIC(AND, atomic_and, WORDS, uint),
    ATOMIC(OR, atomic_or, WORDS, uint),
    ATOMIC(XOR, atomic_xor, WORDS, uint),
    ATOMIC(MIN, atomic_min, 1u << TD_I32, int),
    ATOMIC(MIN, atomic_min, 1u << TD_U32, uint),
    ATOMIC(MAX, atomic_max, 1u << TD_I32, int),
    ATOMIC(MAX, atomic_max, 1u << TD_U32, uint),
    ATOMIC(NONE, atom_xchg, DOUBLE_WORDS, ulong),
    ATOMIC(ADD, atom_add, DOUBLE_WORDS, ulong),
    {0}};

/* PoCL 3.1 can lose stores when related branches stand on either side of a lone barrier, but not of two. And
   unless it optimises for size, it may keep bools across a barrier as bits and read them back as bytes. */
static const char barrier_definition[] =
    "#define TD_BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)\n"
    "#ifdef POCL_DEVICE_ADDRESS_BITS\n#define td_barrier() (TD_BARRIER, TD_BARRIER)\n"
    "#undef TD_OPTIMISE\n#define TD_OPTIMISE __attribute__((minsize))\n"
    "#else\n#define td_barrier() TD_BARRIER\n#endif\n";

/* NVIDIA's OpenCL ends in the same assembler as CUDA, and takes its instructions. */
static const char any_definition[] =
    "TD_FN td_bool td_any(td_u32 holds) {\n#ifdef cl_nv_pragma_unroll\n"
    "  __asm__ volatile(\"{.reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.any.pred p, p, -1; selp.u32 %0, 1, 0, p;}\"\n"
    "                   : \"+r\"(holds));\n#endif\n  return (td_bool)holds;\n}\n";

#define EVERYWHERE                                                                                                   \
  .atomics = atomics, .max_threads = 256, .register_file = 65536, .shared_bytes = 32 << 10, .declares_shared = true, \
  .loops_over_threads = true, .overrides = overrides, .instructions[TD_DO_THREAD].use = "get_local_id(0)",           \
  .instructions[TD_DO_BLOCK].use = "get_group_id(0)", .instructions[TD_DO_BLOCK_COUNT].use = "get_num_groups(0)",    \
  .instructions[TD_DO_FENCE].use = "mem_fence(CLK_GLOBAL_MEM_FENCE)",                                                \
  .instructions[TD_DO_BARRIER] = {"td_barrier()", barrier_definition},                                               \
  .instructions[TD_DO_ANY] = {"td_any($0)", any_definition}
#define INTEL(label, spelling, bits, matrix_units)                                                    \
  {                                                                                                   \
    EVERYWHERE, .name = (label), .syntax = &(spelling), .units = (matrix_units), .warp_bits = (bits), \
                .lane_bits = (bits), .tile_registers = 64,                                            \
                .instructions[TD_DO_SHUFFLE].use = "intel_sub_group_shuffle_xor($0, $1)"              \
  }

/* With no sub-groups there are no lanes to cross, and every exchange goes through local memory. */
static const td_target portable = {EVERYWHERE, .name = "opencl", .syntax = &plain, .warp_bits = 5,
                                   .tile_registers = 32};
static const td_target intel_8 = INTEL("opencl-intel8", lanes_of_8, 3, td_intel_units_8);
static const td_target intel_16 = INTEL("opencl-intel", lanes_of_16, 4, td_intel_units_16);
/* clang-format on */

const td_target *td_opencl_target(int matrix_lanes) {
  return matrix_lanes == 16 ? &intel_16 : matrix_lanes == 8 ? &intel_8 : &portable;
}
