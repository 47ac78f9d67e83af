#include "cuda/target.h"

#include "cuda/api.h"
#include "cuda/dialect.h"
#include "cuda/matrix.h"

/* Generated code is written here as it will stand, and made a string by the preprocessor. */
#define CODE(...) #__VA_ARGS__ "\n"
#define NUMBER(macro) SPELLED(macro)
#define SPELLED(number) #number
#define PTX(text) "asm volatile(\"" text "\" ::: \"memory\")"
#define PTX_OF_NUMBER(text) "asm volatile(\"" text "\" :: \"n\"($0) : \"memory\")"

/* clang-format off */
static const td_source_syntax syntax = {
    .dialect = td_cuda_dialect,
    .prelude = CODE(struct __align__(8) td_u32x2 { td_u32 x, y; };)
               CODE(struct __align__(16) td_u32x4 { td_u32 x, y, z, w; };)
               CODE(struct __align__(128) td_tensor_map { td_u64 opaque[16]; };)
               CODE(TD_FN td_u32 shared_address(const char *p) { return (td_u32)__cvta_generic_to_shared(p); }),
    .entry = "extern \"C\" __global__ void __launch_bounds__($1, $2) $0",
    .pointer_parameter = "char *$0",
    .plain_parameter = "char *$0",
    .map_parameter = "const __grid_constant__ td_tensor_map $0",
    .shared_declaration = "extern __shared__ __align__(1024) char $0[]",
    .global_space = "",
    .shared_space = "",
    .vector = "$0{$*}",
    .wide_suffix = "LL"};

#define LOAD_MATRICES(name, form) {#name "($0)", CODE( \
  TD_FN td_u32x4 name(const char *row) { \
    td_u32x4 r; \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"(shared_address(row)) : "memory"); \
    return r; \
  })}
#define STORE_MATRICES(name, form) {#name "($0, $1)", CODE( \
  TD_FN void name(char *row, td_u32x4 v) { \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" form ".shared.b16 [%0], {%1, %2, %3, %4};" \
                 :: "r"(shared_address(row)), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory"); \
  })}
#define PAIR(type) {"pair_" #type "($0, $1)", "TD_FN td_u32 pair_" #type CODE((td_f32 low, td_f32 high) { \
    td_u32 r; \
    asm("cvt.rn." #type "x2.f32 %0, %1, %2;" : "=r"(r) : "f"(high), "f"(low)); \
    return r; \
  })}

#define ON_PAIRS(name, result, parameters, text, ...) {#name "($*)", \
  "TD_FN td_" #result " " #name #parameters " {\n  td_" #result " r;\n" \
  "  asm(\"" text ";\" : " #__VA_ARGS__ ");\n  return r;\n}\n"}
#define BINARY_PAIRS(op, mode, type) \
  ON_PAIRS(op##_##type##x2, u32, (td_u32 a, td_u32 b), #op mode #type "x2 %0, %1, %2", "=r"(r) : "r"(a), "r"(b))
#define FMA_PAIRS(type) ON_PAIRS(fma_##type##x2, u32, (td_u32 a, td_u32 b, td_u32 c), \
  "fma.rn." #type "x2 %0, %1, %2, %3", "=r"(r) : "r"(a), "r"(b), "r"(c))
#define SUMS_OF_PAIRS(TYPE, type) \
  [TD_DO_ADD_##TYPE##X2] = BINARY_PAIRS(add, ".rn.", type), \
  [TD_DO_SUB_##TYPE##X2] = BINARY_PAIRS(sub, ".rn.", type), \
  [TD_DO_MUL_##TYPE##X2] = BINARY_PAIRS(mul, ".rn.", type)
#define OTHER_PAIRS(TYPE, type) \
  [TD_DO_FMA_##TYPE##X2] = FMA_PAIRS(type), \
  [TD_DO_MIN_##TYPE##X2] = BINARY_PAIRS(min, ".NaN.", type), \
  [TD_DO_MAX_##TYPE##X2] = BINARY_PAIRS(max, ".NaN.", type)
#define FP8_PAIR(type) ON_PAIRS(pair_##type, u16, (td_f32 low, td_f32 high), \
  "cvt.rn.satfinite." #type "x2.f32 %0, %1, %2", "=h"(r) : "f"(high), "f"(low))
#define FP8_INSTRUCTIONS \
  [TD_DO_PAIR_E4M3] = FP8_PAIR(e4m3), \
  [TD_DO_PAIR_E5M2] = FP8_PAIR(e5m2), \
  [TD_DO_WIDEN_E4M3X2] = ON_PAIRS(widen_e4m3x2, u32, (td_u16 a), "cvt.rn.f16x2.e4m3x2 %0, %1", "=r"(r) : "h"(a))
#define FROM_SM90 AMPERE_INSTRUCTIONS, FP8_INSTRUCTIONS, SUMS_OF_PAIRS(BF16, bf16)

#define REDUX(op) {"warp_" #op "($0)", "TD_FN td_i32 warp_" #op CODE((td_i32 a) { \
    td_i32 r; \
    asm volatile("redux.sync." #op ".s32 %0, %1, 0xffffffff;" : "=r"(r) : "r"(a)); \
    return r; \
  })}

#define AMPERE_INSTRUCTIONS \
  [TD_DO_THREAD] = {.use = "threadIdx.x"}, \
  [TD_DO_BLOCK] = {.use = "blockIdx.x"}, \
  [TD_DO_BLOCK_COUNT] = {.use = "gridDim.x"}, \
  [TD_DO_FENCE] = {.use = PTX("fence.acq_rel.gpu;")}, \
  /* Unlike bar.sync, this does not assume that a warp's lanes arrive together. */ \
  [TD_DO_BARRIER] = {.use = PTX_OF_NUMBER("barrier.sync 1, %0;")}, \
  [TD_DO_ANY] = {.use = "__any_sync(~0u, $0)"}, \
  [TD_DO_SHUFFLE] = {.use = "__shfl_xor_sync(~0u, $0, $1)"}, \
  [TD_DO_WARP_MAX] = REDUX(max), [TD_DO_WARP_MIN] = REDUX(min), [TD_DO_WARP_ADD] = REDUX(add), \
  /* A loop on a condition that never holds, and that no compiler can know. */ \
  [TD_DO_END_BASIC_BLOCK] = {"end_basic_block()", CODE( \
    TD_FN void end_basic_block() { \
      td_u32 grid_depth; \
      do { asm volatile("mov.u32 %0, %%nctaid.z;" : "=r"(grid_depth)); } while (grid_depth == 2); \
    })}, \
  /* ptxas does not look through a permutation of bytes, even one that moves none. */ \
  [TD_DO_OPAQUE_WORD] = {"opaque_word($0)", CODE( \
    TD_FN td_u32 opaque_word(td_u32 a) { \
      td_u32 r; \
      asm volatile("prmt.b32 %0, %1, 0, 0x3210;" : "=r"(r) : "r"(a)); \
      return r; \
    })}, \
  [TD_DO_PAIR_F16] = PAIR(f16), \
  [TD_DO_PAIR_BF16] = PAIR(bf16), \
  SUMS_OF_PAIRS(F16, f16), OTHER_PAIRS(F16, f16), OTHER_PAIRS(BF16, bf16), \
  [TD_DO_LOAD_MATRICES] = LOAD_MATRICES(load_matrices, ""), \
  [TD_DO_LOAD_TRANSPOSED] = LOAD_MATRICES(load_transposed, ".trans"), \
  [TD_DO_ASYNC_COPY] = {"async_copy<$0>($1, $2, $3)", CODE( \
    template <int bytes> TD_FN void async_copy(char *to, const char *from, td_bool inside) { \
      if (bytes == 16) \
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" \
                     :: "r"(shared_address(to)), "l"(from), "r"(inside ? 16 : 0) : "memory"); \
      else \
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" \
                     :: "r"(shared_address(to)), "l"(from), "n"(bytes), "r"(inside ? bytes : 0) : "memory"); \
    })}, \
  [TD_DO_ASYNC_COMMIT] = {.use = PTX("cp.async.commit_group;")}, \
  [TD_DO_ASYNC_WAIT] = {.use = PTX_OF_NUMBER("cp.async.wait_group %0;")}

/* A TMA copy is a family of functions, one for each rank. Its coordinates are the operands from %4 on. */
#define TMA(name, rank, parameters, places, inputs, kind, instruction, before, after, arguments, operands) \
  "TD_FN void " name "(" arguments parameters ") {\n" \
  "  asm volatile(\"cp." kind "async.bulk.tensor." rank "d." instruction " " before places after ";\"\n" \
  "    :: " operands inputs " : \"memory\");\n}\n"
#define FOR_EACH_RANK(name, ...) \
  TMA(name, "1", ", int i", "%4", ", \"r\"(i)", __VA_ARGS__) \
  TMA(name, "2", ", int i, int j", "%4, %5", ", \"r\"(i), \"r\"(j)", __VA_ARGS__) \
  TMA(name, "3", ", int i, int j, int k", "%4, %5, %6", ", \"r\"(i), \"r\"(j), \"r\"(k)", __VA_ARGS__) \
  TMA(name, "4", ", int i, int j, int k, int l", "%4, %5, %6, %7", \
       ", \"r\"(i), \"r\"(j), \"r\"(k), \"r\"(l)", __VA_ARGS__) \
  TMA(name, "5", ", int i, int j, int k, int l, int m", "%4, %5, %6, %7, %8", \
       ", \"r\"(i), \"r\"(j), \"r\"(k), \"r\"(l), \"r\"(m)", __VA_ARGS__)
#define LOAD "shared::cluster.global.mbarrier::complete_tx::bytes"
#define LOAD_ARGUMENTS "char *to, const td_tensor_map &map, char *barrier"
#define LOAD_OPERANDS "\"r\"(shared_address(to)), \"l\"(&map), \"r\"(shared_address(barrier))"

#define TMA_OUT(name, kind, op) {name "($*)", \
  FOR_EACH_RANK(name, kind, "global.shared::cta." op "bulk_group", "[%1, {", "}], [%0]", \
                "const td_tensor_map &map, char *from", "\"r\"(shared_address(from)), \"l\"(&map), \"n\"(0), \"n\"(0)")}

#define MBARRIER_WAIT(name, watch) {#name "($0, $1)", CODE( \
  TD_FN void name(char *barrier, int parity) { \
    td_u32 done; \
    td_i64 start = 0; \
    do { \
      asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}" \
                   : "=r"(done) : "r"(shared_address(barrier)), "r"(parity) : "memory"); \
      watch \
    } while (!done); \
  })}
#define ON_MBARRIER(name, text) {#name "($0, $1)", CODE( \
  TD_FN void name(char *barrier, int value) { \
    asm volatile(text :: "r"(shared_address(barrier)), "r"(value) : "memory"); \
  })}

#define HOPPER_INSTRUCTIONS \
  [TD_DO_STORE_MATRICES] = STORE_MATRICES(store_matrices, ""), \
  [TD_DO_STORE_TRANSPOSED] = STORE_MATRICES(store_transposed, ".trans"), \
  [TD_DO_TMA_LOAD] = {"tma_load($*)", \
    FOR_EACH_RANK("tma_load", "", LOAD, "[%0], [%1, {", "}], [%2]", LOAD_ARGUMENTS, LOAD_OPERANDS ", \"n\"(0)")}, \
  [TD_DO_TMA_MULTICAST] = {"tma_multicast($*)", \
    FOR_EACH_RANK("tma_multicast", "", LOAD ".multicast::cluster", "[%0], [%1, {", "}], [%2], %3", \
                  LOAD_ARGUMENTS ", td_u16 blocks", LOAD_OPERANDS ", \"h\"(blocks)")}, \
  [TD_DO_TMA_STORE] = TMA_OUT("tma_store", "", ""), \
  [TD_DO_TMA_ADD] = TMA_OUT("tma_add", "reduce.", "add."), \
  [TD_DO_TMA_COMMIT] = {.use = PTX("cp.async.bulk.commit_group;")}, \
  [TD_DO_TMA_WAIT] = {.use = PTX_OF_NUMBER("cp.async.bulk.wait_group.read %0;")}, \
  [TD_DO_TMA_PREFETCH] = {.use = "asm volatile(\"prefetch.tensormap [%0];\" :: \"l\"(&$0) : \"memory\")"}, \
  [TD_DO_PREFETCH_RUN] = {.use = "asm volatile(\"cp.async.bulk.prefetch.L2.global [%0], %1;\" :: \"l\"($0), \"r\"($1))"}, \
  [TD_DO_PROXY_FENCE] = {.use = PTX("fence.proxy.async.shared::cta;")}, \
  [TD_DO_MBARRIER_INIT] = ON_MBARRIER(mbarrier_init, "mbarrier.init.shared::cta.b64 [%0], %1;"), \
  [TD_DO_BLOCK_START] = {.use = PTX("fence.mbarrier_init.release.cluster; bar.sync 0;")}, \
  /* The fence publishes the mbarriers. To release all else too would take a MEMBAR of the whole GPU. */ \
  [TD_DO_CLUSTER_START] = {.use = PTX("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; " \
                               "barrier.cluster.wait.acquire;")}, \
  [TD_DO_MBARRIER_EXPECT] = ON_MBARRIER(mbarrier_expect, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"), \
  [TD_DO_MBARRIER_ARRIVE] = ON_MBARRIER(mbarrier_arrive, \
    "{.reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}"), \
  [TD_DO_MBARRIER_ARRIVE_AT] = {"mbarrier_arrive_at($*)", CODE( \
    TD_FN void mbarrier_arrive_at(char *barrier, int arrives, int block) { \
      asm volatile("{.reg .b32 at; .reg .pred p; setp.ne.b32 p, %1, 0; @p mapa.shared::cluster.u32 at, %0, %2; " \
                   "@p mbarrier.arrive.shared::cluster.b64 _, [at];}" \
                   :: "r"(shared_address(barrier)), "r"(arrives), "r"(block) : "memory"); \
    })}, \
  [TD_DO_DSMEM_STORE] = {"dsmem_store($*)", CODE( \
    TD_FN void dsmem_store(char *to, td_u32x4 v, char *barrier, int block) { \
      asm volatile("{.reg .b32 to, at; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 at, %1, %2; " \
                   "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, [at];}" \
                   :: "r"(shared_address(to)), "r"(shared_address(barrier)), "r"(block), \
                      "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory"); \
    })}, \
  [TD_DO_MBARRIER_WAIT] = MBARRIER_WAIT(mbarrier_wait, ), \
  [TD_DO_MBARRIER_WAIT_WATCHED] = MBARRIER_WAIT(mbarrier_wait_watched, \
    if (!done && !start) start = clock64(); \
    if (!done && clock64() - start > 8000000000LL) __trap();), \
  [TD_DO_ASYNC_ARRIVE] = {.use = "asm volatile(\"cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];\" " \
                          ":: \"r\"(shared_address($0)) : \"memory\")"}, \
  [TD_DO_DRAW] = {"(td_i32)atomicInc((td_u32 *)$0, $1)", \
    "__device__ td_u32 " TD_CUDA_COUNTERS "[" NUMBER(TD_CUDA_COUNTER_COUNT) "];\n"}, \
  [TD_DO_WARP] = {.use = "__shfl_sync(~0u, threadIdx.x / 32, 0)"}, \
  [TD_DO_WARP_SYNC] = {.use = "__syncwarp()"}, \
  [TD_DO_ELECT] = {"elect()", CODE( \
    TD_FN td_bool elect() { \
      td_u32 is_elected; \
      asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(is_elected)); \
      return is_elected; \
    })}, \
  [TD_DO_GROW_REGISTERS] = {.use = PTX_OF_NUMBER("setmaxnreg.inc.sync.aligned.u32 %0;")}, \
  [TD_DO_SHRINK_REGISTERS] = {.use = PTX_OF_NUMBER("setmaxnreg.dec.sync.aligned.u32 %0;")}, \
  [TD_DO_MMA_FENCE] = {.use = PTX("wgmma.fence.sync.aligned;")}, \
  [TD_DO_MMA_COMMIT] = {.use = PTX("wgmma.commit_group.sync.aligned;")}, \
  [TD_DO_MMA_WAIT] = {.use = PTX_OF_NUMBER("wgmma.wait_group.sync.aligned %0;")}, \
  /* ptxas 13.0 may move a read of the accumulator above such a wait in one basic block. So the wait gets a loop of \
     its own, on a condition that never holds and that no compiler can know. */ \
  [TD_DO_MMA_DRAIN] = {"drain<$0>($1, $2)", CODE( \
    template <int groups> TD_FN void drain(int warp, int never) { \
      int same; \
      do { \
        asm volatile("wgmma.wait_group.sync.aligned %1; mov.u32 %0, %2;" \
                     : "=r"(same) : "n"(groups), "r"(warp) : "memory"); \
      } while (same == never); \
    })}, \
  [TD_DO_PIN] = {"pin($0)", \
    CODE(TD_FN void pin_one(td_f32 &r) { asm volatile("" : "+f"(r) :: "memory"); }) \
    CODE(TD_FN void pin_one(td_i32 &r) { asm volatile("" : "+r"(r) :: "memory"); }) \
    "template <class T, int n> TD_FN void pin(T (&r)[n]) {\n#pragma unroll\n" \
    "  for (int i = 0; i < n; i++) pin_one(r[i]);\n}\n"}, \
  [TD_DO_LOAD_IF] = {"load_if($*)", CODE( \
    TD_FN td_u32 load_if(const char *from, td_bool wanted, td_u32 otherwise) { \
      td_u32 r = otherwise; \
      asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.u32 %0, [%1];}" \
                   : "+r"(r) : "l"(from), "r"((int)wanted)); \
      return r; \
    })}, \
  [TD_DO_READY] = {.use = "asm volatile(\"\" :: \"r\"($0))"}, \
  [TD_DO_NEVER] = {"never()", CODE( \
    TD_FN td_bool never() { \
      td_u32 grid_depth; \
      asm("mov.u32 %0, %%nctaid.z;" : "=r"(grid_depth)); \
      return grid_depth == 2; \
    })}, \
  [TD_DO_KEEP] = {.use = "asm volatile(\"st.volatile.shared.u32 [%0], %1;\" :: \"r\"(0), \"r\"($0))"}, \
  [TD_DO_DEPENDENT_LAUNCH] = {.use = PTX("griddepcontrol.wait; griddepcontrol.launch_dependents;")}

#define ATOMIC(op, name, set, type) {.combine = TD_OP_##op, .dtypes = (set), .use = #name "((" #type " *)$0, (" #type ")$1)"}
#define ACQUIRING(op, name, form, expected) \
  {.combine = TD_OP_##op, .dtypes = WORDS, .use = "acquire_" #name "($0, $1, " expected ")", .acquires = true, \
   .definition = "TD_FN td_u32 acquire_" #name "(char *at, td_u32 x, td_u32 expected) {\n  td_u32 old;\n" \
   "  asm volatile(\"atom.acquire.gpu.global." form ";\" : \"=r\"(old) : \"l\"(at), \"r\"(x), \"r\"(expected) : \"memory\");\n" \
   "  return old;\n}\n"}
#define ON_BITS(op, name) ATOMIC(op, name, WORDS, td_u32), ATOMIC(op, name, DOUBLE_WORDS, td_u64)
#define ON_NUMBERS(op, name) \
  ATOMIC(op, name, 1u << TD_I32, td_i32), ATOMIC(op, name, 1u << TD_U32, td_u32), \
  ATOMIC(op, name, 1u << TD_I64, td_i64), ATOMIC(op, name, 1u << TD_U64, td_u64)
#define RED(dtype, count, since, type, form, places, ...) \
  {TD_OP_ADD, 1u << TD_##dtype, "add_" #dtype "x" #count "($0, $1)", count, since, .definition = \
   "TD_FN void add_" #dtype "x" #count "(char *to, td_" #type " v) {\n" \
   "  asm volatile(\"red.global.add." form " [%0], " places ";\" :: \"l\"(to), " #__VA_ARGS__ " : \"memory\");\n}\n"}
#define RED_4(dtype, count, form) \
  RED(dtype, count, 90, u32x4, form, "{%1, %2, %3, %4}", "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w))
#define RED_2(dtype, count, form) RED(dtype, count, 90, u32x2, form, "{%1, %2}", "r"(v.x), "r"(v.y))
#define ON_HALVES(dtype, type, since) \
  RED_4(dtype, 8, "noftz.v4." #type "x2"), RED_2(dtype, 4, "noftz.v2." #type "x2"), \
  RED(dtype, 2, since, u32, "noftz." #type "x2", "%1", "r"(v)), RED(dtype, 1, since, type, "noftz." #type, "%1", "h"(v))
enum { WORDS = 1u << TD_I32 | 1u << TD_U32, DOUBLE_WORDS = 1u << TD_I64 | 1u << TD_U64 };
static const td_atomic_spelling atomics[] = {
    RED_4(F32, 4, "v4.f32"), RED_2(F32, 2, "v2.f32"), ON_HALVES(F16, f16, 80), ON_HALVES(BF16, bf16, 90),
    {.combine = TD_OP_EQ, .dtypes = WORDS, .use = "atomicCAS((td_u32 *)$0, (td_u32)$2, (td_u32)$1)"},
    {.combine = TD_OP_EQ, .dtypes = DOUBLE_WORDS, .use = "atomicCAS((td_u64 *)$0, (td_u64)$2, (td_u64)$1)"},
    ON_BITS(NONE, atomicExch), ON_BITS(ADD, atomicAdd), ON_BITS(AND, atomicAnd), ON_BITS(OR, atomicOr),
    ON_BITS(XOR, atomicXor), ON_NUMBERS(MIN, atomicMin), ON_NUMBERS(MAX, atomicMax),
    ATOMIC(ADD, atomicAdd, 1u << TD_F32, td_f32), ATOMIC(ADD, atomicAdd, 1u << TD_F64, td_f64),
    ACQUIRING(EQ, cas, "cas.b32 %0, [%1], %3, %2", "$2"), ACQUIRING(NONE, exch, "exch.b32 %0, [%1], %2", "0"),
    ACQUIRING(ADD, add, "add.u32 %0, [%1], %2", "0"),
    {0}};

#define TARGET(label, capability, kilobytes, matrix_units, ...) \
  {.name = (label), .syntax = &syntax, .instructions = {__VA_ARGS__}, .atomics = atomics, .units = (matrix_units), \
   .overrides = td_cuda_overrides, .generation = (capability), .warp_bits = 5, .lane_bits = 5, .max_threads = 1024, \
   .register_file = 65536, .tile_registers = 128, .approximator = TD_BY_SPECIAL_UNIT, \
   .shared_bytes = (int64_t)(kilobytes) << 10}

/* Later GPUs have TMA copies too, but that path has run on Hopper alone. */
static const td_target targets[] = {
    TARGET("sm_80", 80, 163, td_ampere_units, AMPERE_INSTRUCTIONS),
    TARGET("sm_86", 86, 99, td_ampere_units, AMPERE_INSTRUCTIONS),
    TARGET("sm_89", 89, 99, td_ada_units, AMPERE_INSTRUCTIONS, FP8_INSTRUCTIONS),
    TARGET("sm_90a", 90, 227, td_hopper_units, FROM_SM90, HOPPER_INSTRUCTIONS),
    TARGET("sm_100", 100, 227, td_sm_100_units, FROM_SM90),
    TARGET("sm_120", 120, 99, td_sm_120_units, FROM_SM90)};
/* clang-format on */

const td_target *td_cuda_target(int capability) {
  const td_target *newest = NULL;
  for (size_t i = 0; i < sizeof targets / sizeof *targets; i++)
    if (targets[i].generation <= capability) newest = &targets[i];
  return newest;
}

int td_cuda_float_type(const td_tensor_map *map) {
  switch (map->adds_floats) {
  case TD_F16: return TD_CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  case TD_BF16: return TD_CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  case TD_F32: return TD_CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  default: return 0;
  }
}
