/* What the generator needs to know of a kind of device. A target is data: docs/targets.md shows how to add one. */
#ifndef TD_CODEGEN_TARGET_H
#define TD_CODEGEN_TARGET_H

#include "codegen/codegen.h"
#include "codegen/layout.h"
#include "core/ir/scalar.h"

/* The instructions that the generator can ask for, with their arguments. A target must have those up to BARRIER. The
   others come in groups, and it has a group's first only if it has them all. */
/* clang-format off */
#define TD_INSTRUCTIONS(X) \
  X(THREAD)            /* the thread's number in its block */ \
  X(BLOCK)             /* the block's number */ \
  X(BLOCK_COUNT) \
  X(FENCE)             /* orders this thread's accesses to arrays, as other blocks see them */ \
  X(BARRIER)           /* (threads) orders the memory accesses of the block's first so many threads */ \
  \
  X(ANY)               /* (bool) whether it holds in any of the lanes that must not drift apart */ \
  \
  X(SHUFFLE)           /* (u32, mask) the value in the lane whose number differs by the mask */ \
  \
  X(WARP_MAX)          /* redux.sync (i32) over all the lanes */ \
  X(WARP_MIN) \
  X(WARP_ADD) \
  \
  X(END_BASIC_BLOCK)   /* does nothing, but the device's compiler schedules what follows apart */ \
  X(OPAQUE_WORD)       /* (u32) the same, though that compiler cannot tell */ \
  \
  X(PAIR_F16)          /* (f32, f32) both rounded, in one word */ \
  X(PAIR_BF16) \
  \
  X(PAIR_E4M3)         /* (f32, f32) both rounded and saturated, in a u16 */ \
  X(PAIR_E5M2) \
  X(WIDEN_E4M3X2)      /* (u16) as two f16 */ \
  \
  /* Arithmetic on words of two elements. A target may have any of these. */ \
  X(ADD_F16X2) X(SUB_F16X2) X(MUL_F16X2) X(FMA_F16X2) X(MIN_F16X2) X(MAX_F16X2) \
  X(ADD_BF16X2) X(SUB_BF16X2) X(MUL_BF16X2) X(FMA_BF16X2) X(MIN_BF16X2) X(MAX_BF16X2) \
  \
  X(LOAD_MATRICES)     /* ldmatrix (pointer): lane l names row l % 8 of 16 bytes in matrix l / 8, and gets word l % 4 */ \
  X(LOAD_TRANSPOSED)   /*   of row l / 4 of each of four matrices; or of each one's transpose, as 16-bit elements */ \
  \
  X(STORE_MATRICES)    /* stmatrix (pointer, vector) */ \
  X(STORE_TRANSPOSED) \
  \
  X(ASYNC_COPY)        /* cp.async (bytes, to, from, condition): zeros where the condition fails */ \
  X(ASYNC_COMMIT)      /* closes a group of them */ \
  X(ASYNC_WAIT)        /* (groups) until at most so many are running */ \
  \
  X(TMA_LOAD)          /* (to, map, mbarrier, coordinates...) */ \
  X(TMA_STORE)         /* (map, from, coordinates...) */ \
  X(TMA_ADD)           /* the same, but it adds to what is there */ \
  X(TMA_COMMIT)        /* closes a group of stores */ \
  X(TMA_WAIT)          /* (groups) until at most so many still read shared memory */ \
  X(TMA_PREFETCH)      /* (map) */ \
  X(PREFETCH_RUN)      /* (address, bytes) into the second-level cache; both multiples of 16 */ \
  X(PROXY_FENCE)       /* shows this thread's writes of shared memory to TMA and wgmma */ \
  X(MBARRIER_INIT)     /* (mbarrier, arrivals) */ \
  X(BLOCK_START)       /* every thread of the block waits until the mbarriers are ready */ \
  X(MBARRIER_EXPECT)   /* (mbarrier, bytes) arrives, and has it wait for the bytes too */ \
  X(MBARRIER_ARRIVE)   /* (mbarrier, condition) */ \
  X(MBARRIER_WAIT)     /* (mbarrier, parity) */ \
  X(MBARRIER_WAIT_WATCHED) /* the same, but traps after some seconds */ \
  X(ASYNC_ARRIVE)      /* (mbarrier) arrives once this thread's cp.async copies have landed */ \
  X(DRAW)              /* (counter, last) gives its value and counts on, from `last` to 0 */ \
  X(WARP)              /* the warp's number, known to be the same in all its lanes */ \
  X(WARP_SYNC) \
  X(ELECT)             /* whether this is the one lane that its warp always elects */ \
  X(GROW_REGISTERS)    /* setmaxnreg (count), for each thread of a warpgroup */ \
  X(SHRINK_REGISTERS) \
  \
  X(TMA_MULTICAST)     /* (to, map, mbarrier, mask of blocks, coordinates...) */ \
  X(MBARRIER_ARRIVE_AT) /* (mbarrier, condition, block of the cluster) */ \
  X(DSMEM_STORE)       /* st.async (pointer, vector, mbarrier, block): stores there, and counts the bytes there */ \
  X(CLUSTER_START)     /* BLOCK_START, for every thread of the cluster */ \
  \
  X(MMA_FENCE)         /* these serve an asynchronous tensor core that reads shared memory, as wgmma does */ \
  X(MMA_COMMIT) \
  X(MMA_WAIT)          /* (groups) */ \
  X(MMA_DRAIN)         /* (groups, warp, a number that no warp has) the same, where they began in another basic block */ \
  X(PIN)               /* (var) no access to it moves across this */ \
  X(LOAD_IF)           /* (pointer, condition, word to give otherwise) from an array, with no branch */ \
  X(READY)             /* (word) it is computed by now */ \
  X(NEVER)             /* false, which no compiler can know */ \
  X(KEEP)              /* (word) a use of it that no compiler can drop, for a branch on NEVER */ \
  \
  X(DEPENDENT_LAUNCH)  /* waits for the launch before this one, and lets the next one start */
/* clang-format on */

typedef enum td_instruction {
#define X(id) TD_DO_##id,
  TD_INSTRUCTIONS(X)
#undef X
      TD_INSTRUCTION_COUNT
} td_instruction;

/* In `use`, $0 to $9 stand for arguments and $* for those after the last one named. */
typedef struct td_spelling {
  const char *use;
  const char *definition; /* written once, ahead of a kernel that uses it; may be NULL */
} td_spelling;

/* An atomic with the arguments (pointer, value, expected, address space). A target must have compare-and-swap, whose
   combine is TD_OP_EQ, for u32 and u64; the generator builds what else is missing from that. */
typedef struct td_atomic_spelling {
  td_op combine;
  unsigned dtypes;
  const char *use;
  /* Of a form that gives no result, and serves global memory alone. It takes `width` elements, packed. */
  int width, generation;
  const char *definition;
  bool acquires; /* it needs no fence after it. Such rows come last */
} td_atomic_spelling;

/* Where a matrix instruction keeps an operand, whose axes are 0 and 1. A thread's elements fill words in order. */
typedef struct td_fragment {
  td_basis threads[7];
  int register_bits;
  td_basis registers[5];
} td_fragment;

typedef struct td_matrix_unit td_matrix_unit;

/* An operand in shared memory is cut along its fast axis into panels whose rows are `swizzle` bytes long. */
typedef struct td_shared_operand {
  int swizzle; /* 0 for an operand in registers */
  int panel_bytes;
  int transposed; /* its fast axis is not k */
  int step_bytes; /* from one step along k to the next, within a panel */
} td_shared_operand;

/* One form of a matrix instruction. Its function takes a pointer to the accumulator's registers; then a and b, each as
   words, or as a pointer into shared memory and 16-byte units to skip; then, if it reads shared memory, whether to add.
 */
typedef struct td_matrix_form {
  const td_matrix_unit *unit;
  int columns;
  int steps; /* along k, an instruction each; more than 1 only if the unit reads shared memory */
  td_shared_operand a, b;
} td_matrix_form;

/* How a dot runs on a tensor core. */
typedef struct td_mma {
  td_matrix_form form;
  bool is_swapped;              /* it multiplies the transposes, b's first, into the transposed var */
  const td_layout *operands[2]; /* of those in registers */
} td_mma;

struct td_matrix_unit {
  const char *name;
  td_dtype operand, accumulator; /* an operand of f32 means tf32 */
  int m, n, k;                   /* of the fragments */
  int thread_bits;               /* of the threads that work together */
  int operand_bytes_per_clock;   /* multiply-adds of a whole multiprocessor, times the size of an operand; for `explain`
                                  */
  int min_rows;                  /* a dot with fewer takes a later row of the table */
  /* A unit that reads shared memory runs asynchronously, and repeats its fragments over a number of columns. */
  bool reads_shared, reads_transposed;
  int column_multiple, max_columns;
  const td_fragment *a, *b, *c;
  td_dot_unit rounding;
  void (*define)(td_text *out, const char *function, const td_matrix_form *form);
};

/* Memory is spelt as pointers to bytes. $0 is a name, unless the comment says otherwise. */
typedef struct td_source_syntax {
  const char *dialect;           /* what core/scalar/dialect.h asks for */
  const char *prelude;           /* defines td_u32x2 and td_u32x4, with members x, y, z and w */
  const char *entry;             /* ($0 name, $1 threads, $2 blocks to fit on a core) up to the parameter list */
  const char *pointer_parameter; /* ($0 name) */
  const char *pointer_setup;     /* a statement, or NULL */
  const char *plain_parameter;   /* of the workspace and the log, which need no setup */
  const char *map_parameter;
  const char *shared_declaration;          /* ($0 name, $1 bytes) */
  const char *global_space, *shared_space; /* qualifiers of a pointer's target */
  const char *vector;                      /* ($0 type, $* words) */
  const char *wide_suffix;                 /* of a 64-bit literal */
} td_source_syntax;

struct td_target {
  const char *name;
  const td_source_syntax *syntax;
  td_spelling instructions[TD_INSTRUCTION_COUNT];
  const td_atomic_spelling *atomics;           /* ends with a NULL `use` */
  const td_matrix_unit *units;                 /* the best first; ends with a NULL name */
  const td_scalar_override *(*overrides)(int); /* of `generation`; may be NULL */
  int generation;
  td_approximator approximator;

  int warp_bits; /* log2 of the threads in what td_config calls a warp */
  int lane_bits; /* how many low bits of the thread's number SHUFFLE can cross */
  int max_threads;
  int register_file;  /* words for one block's threads to share */
  int tile_registers; /* the most elements of one tile that a thread should hold */
  int64_t shared_bytes;
  bool declares_shared;    /* the source states its size, rather than the launch */
  bool loops_over_threads; /* its compiler may turn threads into loops; see codegen/thread/lift.c */
};

static inline bool td_target_has(const td_target *target, td_instruction instruction) {
  return target->instructions[instruction].use != NULL;
}

#endif
