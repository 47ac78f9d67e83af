// CUDA's built-ins, as the PTX that they stand for. The simulator reads this ahead of every program.

#define static
#define extern
#define inline
#define volatile
#define __device__
#define __global__
#define __forceinline__
#define __noinline__
#define __restrict__
#define __grid_constant__
#define __align__(bytes)
#define __launch_bounds__(threads, blocks)
#define true 1
#define false 0

typedef unsigned long size_t;

#define __NULLARY(name, R, ptx) R name() { R r; asm(ptx : "=r"(r)); return r; }
#define __UNARY(name, R, T, ptx) R name(T a) { R r; asm(ptx " %0, %1;" : "=r"(r) : "r"(a)); return r; }
#define __BINARY(name, T, ptx) T name(T a, T b) { T r; asm(ptx " %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b)); return r; }

// Launches have one dimension.
struct __dim { unsigned x; };
#define __DIM(name, special) __dim name() { __dim r; asm("mov.u32 %0, " special ";" : "=r"(r.x)); return r; }
__DIM(__tid, "%%tid.x") __DIM(__ntid, "%%ntid.x") __DIM(__ctaid, "%%ctaid.x") __DIM(__nctaid, "%%nctaid.x")
#define threadIdx __tid()
#define blockDim __ntid()
#define blockIdx __ctaid()
#define gridDim __nctaid()
__NULLARY(clock64, long, "mov.u64 %0, %%clock64;")

__UNARY(__float_as_uint, unsigned, float, "mov.b32")
__UNARY(__uint_as_float, float, unsigned, "mov.b32")
__UNARY(__double_as_longlong, long, double, "mov.b64")
__UNARY(__longlong_as_double, double, long, "mov.b64")
__UNARY(__float2int_rz, int, float, "cvt.rzi.s32.f32")
__UNARY(__float2uint_rz, unsigned, float, "cvt.rzi.u32.f32")
__UNARY(__clz, int, int, "clz.b32")
__UNARY(__clzll, int, long, "clz.b64")
__UNARY(__popc, int, unsigned, "popc.b32")
__UNARY(__popcll, int, unsigned long, "popc.b64")
__UNARY(__cvta_generic_to_shared, size_t, void *, "cvta.to.shared.u64")
__BINARY(__mulhi, int, "mul.hi.s32")
__BINARY(__umulhi, unsigned, "mul.hi.u32")
__BINARY(__umul64hi, unsigned long, "mul.hi.u64")
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))

void __trap() { asm("trap;"); }
void __threadfence() { asm("fence.sc.gpu;"); }
void __syncthreads() { asm("bar.sync 0;"); }
void __syncwarp(unsigned mask) { asm("bar.warp.sync %0;" :: "r"(mask)); }
void __syncwarp() { __syncwarp(~0u); }

#define __VOTE(name, ptx) \
  unsigned name(unsigned mask, bool a) { unsigned r; asm(ptx " %0, %1, %2;" : "=r"(r) : "r"(a), "r"(mask)); return r; }
__VOTE(__any_sync, "vote.sync.any.pred")
__VOTE(__all_sync, "vote.sync.all.pred")
__VOTE(__ballot_sync, "vote.sync.ballot.b32")

#define __SHUFFLE(name, mode) template <class T> T name(unsigned mask, T a, int b) { \
  T r; asm("shfl.sync." mode ".b32 %0, %1, %2, 31, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(mask)); return r; }
__SHUFFLE(__shfl_sync, "idx")
__SHUFFLE(__shfl_xor_sync, "bfly")

#define __ATOMIC(name, T, ptx) \
  T name(T *p, T a) { T r; asm("atom." ptx " %0, [%1], %2;" : "=r"(r) : "l"(p), "r"(a)); return r; }
#define __ON_BITS(name, op) __ATOMIC(name, int, op ".b32") __ATOMIC(name, unsigned, op ".b32") \
  __ATOMIC(name, unsigned long, op ".b64")
#define __ON_NUMBERS(name, op) __ATOMIC(name, int, op ".s32") __ATOMIC(name, unsigned, op ".u32") \
  __ATOMIC(name, long, op ".s64") __ATOMIC(name, unsigned long, op ".u64")
__ON_BITS(atomicExch, "exch") __ON_BITS(atomicAnd, "and") __ON_BITS(atomicOr, "or") __ON_BITS(atomicXor, "xor")
__ON_NUMBERS(atomicAdd, "add") __ON_NUMBERS(atomicMin, "min") __ON_NUMBERS(atomicMax, "max")
__ATOMIC(atomicAdd, float, "add.f32") __ATOMIC(atomicAdd, double, "add.f64") __ATOMIC(atomicInc, unsigned, "inc.u32")

#define __SWAP(T, ptx) T atomicCAS(T *p, T expected, T a) { \
  T r; asm(ptx " %0, [%1], %2, %3;" : "=r"(r) : "l"(p), "r"(expected), "r"(a)); return r; }
__SWAP(unsigned, "atom.cas.b32") __SWAP(unsigned long, "atom.cas.b64")
