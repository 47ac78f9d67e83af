/* The state that the passes share while they compile one kernel. */
#ifndef TD_CODEGEN_COMPILER_H
#define TD_CODEGEN_COMPILER_H

#include "blockspec/blockspec.h"
#include "codegen/target.h"
#include "core/base/integer.h"
#include "core/ir/numbering.h"
#include "core/ir/range.h"
#include "core/ir/shorthand.h"

/* The generator's flags on a node: id, name. */
/* clang-format off */
#define TD_LOWERED_FLAGS(X) \
  X(TASKS,       tasks)       /* FOR: over the parallel points */ \
  X(INDEPENDENT, independent) /* a loop in whose steps an access never meets an element twice */ \
  X(INSIDE,      inside)      /* an access whose coordinates are known to be in range */ \
  X(ALIGNED,     aligned)     /* an access whose start and bounds lie where vectors start */ \
  X(TMA,         tma)         /* a copy by TMA and not by cp.async */ \
  X(MULTICAST,   multicast)   /* a TMA load that the blocks of a cluster share */ \
  X(BY_WARPS,    by_warps)    /* a TMA store in which each warp copies the rows that its layout gives it */ \
  X(ANCHORS,     anchors)     /* SLICE and CONCAT: the layouts will say whether it stays in registers */ \
  X(OVERWRITE,   overwrite)   /* MMA and its VAR: the accumulator starts from zero */ \
  X(PACKED,      packed)      /* VAR: its registers are words of neighbours along `axis` */ \
  X(NO_RESULT,   no_result)   /* UPDATE: nothing wants the old values */ \
  X(PRODUCER,    producer)    /* a copy that a producer may issue */ \
  X(EARLY,       early)       /* a READ that is for the next step */ \
  X(LATE,        late)        /* a RELEASE or an MMA_WAIT that is for the step before */ \
  X(CHAINED,     chained)     /* MMA: its accumulator is in flight already */ \
  X(KEEPS,       keeps)       /* MMA: its operand's registers may serve several steps of a loop */ \
  X(FENCES,      fences)      /* AWAIT: wgmma reads what cp.async wrote */ \
  X(MIDWAY,      midway)      /* a GET of sums, and its MMA_WAIT: the wait stands within the op before */ \
  X(DRAINS,      drains)      /* MMA_WAIT: for an MMA of another basic block */

enum {
#define X(id, name) TD_FLAG_NUMBER_##id,
  TD_LOWERED_FLAGS(X)
#undef X
#define X(id, name) TD_FLAG_##id = TD_FLAG_LOWERED << TD_FLAG_NUMBER_##id,
  TD_LOWERED_FLAGS(X)
#undef X
};
/* clang-format on */

/* A loop over tasks that are drawn has a fourth argument: the var that holds its next index. */
enum { TD_FOR_NEXT = 3 };

/* What an attempt to compile may use. Each that overflows shared memory tightens these for the next. */
typedef struct td_allowance {
  int stages;
  int64_t scratch_bytes, operand_bytes; /* a buffer that is larger goes to the workspace */
  bool has_tma_loads;                   /* whose buffers no other can share */
  bool has_outer_stages, has_staged_stores, has_three_warpgroups;
} td_allowance;

static inline td_allowance td_full_allowance(const td_target *target, bool has_tma_loads) {
  return (td_allowance){INT32_MAX, target->shared_bytes, target->shared_bytes, has_tma_loads, true, true, true};
}

typedef struct td_compiler {
  td_arena *arena;
  const td_ir *bound;
  const td_target *target;
  const td_facts *facts;
  td_config config;
  td_allowance allowance;
  bool overflows; /* shared memory does, and the allowance has been tightened */
  td_program *program;
  td_error *err;

  td_ir *ir;
  td_ranges *ranges;
  td_node *kernel; /* its arguments are the td_results */
  td_node *grid;   /* the GRID, and after distribution the loop over tasks */

  int thread_bits;           /* log2 of the threads that compute */
  bool has_three_warpgroups; /* the fourth, which layouts give only padding and replicas, does not exist */
  int producer_threads;      /* and after them, those that only copy */
  int64_t tile_limit;        /* elements of the largest tile that registers hold */
  int dot_count;
  int blocks_to_fit; /* on a multiprocessor, which limits the registers; 0 leaves that to the device's compiler */
  bool is_written[TD_MAX_OPERANDS]; /* by this kernel, under any name */
  bool takes_locks;                 /* it uses what an integer atomic returns, and reads an array that it writes */

  td_node *share;  /* until distribution, the POINT that numbers the parts of a split through the workspace */
  td_node *merged; /* the branch that finishes a split over a cluster, or NULL */
  int owners;      /* the blocks among which its warps are assigned */

  struct td_ring **rings;
  int ring_count, outer_stages;
  int64_t staging_bytes; /* what the largest staged store takes of shared memory */
  int64_t board_bytes;   /* and what reductions keep for themselves */
  bool has_uneven_tasks, has_waits;
  struct td_ring *task_ring; /* if tasks are drawn from a counter */
  const td_layout **layouts;
  int layout_count;
  td_table replacements;
  td_table searches; /* the last search to have met each node */
  td_node *ids[TD_INSTRUCTION_COUNT];
} td_compiler;

static inline bool td_pass_is_on(const td_compiler *c, td_optional_pass pass) {
  return !(c->config.passes_off >> pass & 1);
}
static inline int td_thread_count(const td_compiler *c) {
  return c->has_three_warpgroups ? 3 << (c->thread_bits - 2) : 1 << c->thread_bits;
}
static inline uint32_t td_all_thread_bits(const td_compiler *c) { return (1u << c->thread_bits) - 1; }
/* The bits that a layout can spread any tile over. */
static inline int td_whole_thread_bits(const td_compiler *c) { return c->thread_bits - c->has_three_warpgroups; }
/* Padding mostly takes no registers, but a tensor core's does. */
static inline bool td_is_too_big(const td_compiler *c, const td_type *type) {
  return td_type_elements(type) > c->tile_limit || td_padded_elements(type) > c->tile_limit * (c->dot_count ? 1 : 2);
}
static inline bool td_has_flag(const td_node *node, uint32_t flag) { return node->attrs.flags & flag; }

td_node *td_make_instruction(td_compiler *c, td_instruction instruction, int count, td_node *const *args);
/* One that gives a value. */
td_node *td_make_query(td_compiler *c, td_instruction instruction, td_type type, int count, td_node *const *args);
/* THREAD, WARP, BLOCK or BLOCK_COUNT, read once at the kernel's start. */
td_node *td_make_id(td_compiler *c, td_instruction instruction);
/* Opens a branch that only thread 0 takes. */
td_node *td_open_leader(td_compiler *c);
/* Opens one that one lane of each warp takes. Where it cannot see an election, ptxas loops over a TMA copy's lanes. */
td_node *td_open_elected(td_compiler *c);
/* Equal layouts give one pointer. */
const td_layout *td_intern_layout(td_compiler *c, td_layout layout);

/* The order that the program reports for the traced op behind `node`. */
td_op_order *td_reported_order(td_compiler *c, const td_node *node);
/* Whether a REDUCE must fold neighbours, then neighbouring pairs and so on, whatever its layout. */
bool td_folds_pairwise(const td_compiler *c, const td_node *reduce);
/* Adds a remark at the cursor's line. It names what `subject`, which may be NULL, moves or is made from. */
void td_remark_on(td_compiler *c, td_remark_kind kind, const td_node *subject, const char *format, ...) TD_PRINTF(4);
/* Ends the compilation with an error about the cursor's line. */
_Noreturn void td_give_up(td_compiler *c, td_status status, const char *format, ...) TD_PRINTF(3);

#endif
