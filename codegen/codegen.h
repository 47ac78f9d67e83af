/* The generator: from a kernel's bound form to source text for a target, with all that a launch needs to know. */
#ifndef TD_CODEGEN_CODEGEN_H
#define TD_CODEGEN_CODEGEN_H

#include "blockspec/binding.h"
#include "codegen/remarks.h"
#include "core/ir/order.h"

/* Sizes and grids below this leave room for index arithmetic in 32 bits. */
#define TD_LARGE_SIZE ((int64_t)1 << 30)
/* One launch can have the largest cluster for each point of a grid below this. */
#define TD_LARGE_GRID ((int64_t)1 << 27)

/* The tables that describe a kind of device; see codegen/target.h. */
typedef struct td_target td_target;

/* id, name. These passes only add speed: results stay right with any of them off. */
#define TD_OPTIONAL_PASSES(X) \
  X(PEEL, peel)               \
  X(PROMOTE, promote)         \
  X(SIMPLIFY, simplify) X(VERSION, version) X(PIPELINE, pipeline) X(ROLES, roles) X(BOXES, boxes)

typedef enum td_optional_pass {
#define X(id, name) TD_PASS_##id,
  TD_OPTIONAL_PASSES(X)
#undef X
      TD_OPTIONAL_PASS_COUNT
} td_optional_pass;

/* Choices that change speed and never meaning. Zero leaves each to the generator. It compares and hashes as bytes. */
typedef struct td_config {
  int32_t warps;       /* that compute; a power of two */
  int32_t stages;      /* slots in a ring of copies */
  int32_t cluster;     /* blocks that share their loads */
  int32_t split;       /* parts of a reduction axis */
  uint32_t passes_off; /* one bit for each td_optional_pass */
  uint8_t portable;    /* use neither TMA nor wgmma */
  uint8_t overlap;     /* let the launch overlap the end of the one before it */
  uint8_t watchdog;    /* a barrier wait that takes seconds traps */
  uint8_t invariant;   /* no layout changes the order of a sum, and only a kernel's td_prefer splits an axis */
} td_config;

/* What the code may assume of an operand. */
typedef struct td_operand_facts {
  int8_t unit_axis;      /* the axis whose stride is 1, or -1 */
  uint8_t alignment;     /* bytes, up to 16, that divide its address and its other strides */
  uint8_t row_multiple;  /* bytes, up to 16, that divide its extent along the unit axis */
  uint8_t forward;       /* it is not empty, and its strides are positive and under 2^40 bytes */
  uint8_t shares_memory; /* it overlaps another operand, and one of the two is an output */
} td_operand_facts;

enum { TD_SPLIT_BY_SIZES = -1 }; /* into as many parts as the sizes call for, through the workspace */

/* All that code depends on besides the trace, the config and the target. It compares and hashes as bytes. */
typedef struct td_facts {
  uint8_t has_zero_size,
      has_large_size; /* some size is 0; some size reaches TD_LARGE_SIZE, or the grid TD_LARGE_GRID */
  /* What the sizes call for, by the TD_RESULT_BEST_... of the program that has 0 here. */
  int8_t best_split, batch_kilobytes, best_cluster;
  td_operand_facts operands[TD_MAX_OPERANDS];
} td_facts;

/* Allocates nothing. Device arrays' addresses are `data` + `offset`, or `offset` alone if `data_is_handle`. */
void td_facts_of(const td_signature *signature, const td_binding *binding, int64_t points, bool data_is_handle,
                 td_facts *facts);

/* How a TMA copy sees an operand. Its dimensions are the operand's axes in the order of `axes`, the fastest first. The
   stride of an axis of extent 1 may be anything in the array, and the launch must replace it with one that is legal. */
typedef struct td_tensor_map {
  int operand, rank;
  int axes[5], box[5];
  int swizzle;          /* 32, 64 or 128 bytes, or 0 */
  td_dtype adds_floats; /* of this dtype; none if it only moves bits, or adds integers */
} td_tensor_map;

typedef enum td_parameter_kind {
  TD_PARAMETER_ARRAY,      /* operand `index`: its address; where memory is a handle, that and an i64 offset in bytes */
  TD_PARAMETER_SCALAR,     /* result `index` of the program's formula, in td_dtype_size(dtype) bytes */
  TD_PARAMETER_TENSOR_MAP, /* `map`, encoded */
  TD_PARAMETER_WORKSPACE,  /* 16-byte aligned: TD_RESULT_PART_BYTES, then `workspace_bytes` for each block launched */
  TD_PARAMETER_COUNTER,    /* a u32 that is 0 and that no other running launch has; or NULL */
  TD_PARAMETER_LOG         /* device memory for what the kernel prints and asserts; see codegen/log.h */
} td_parameter_kind;

typedef struct td_parameter {
  td_parameter_kind kind;
  int index;
  td_dtype dtype;
  td_tensor_map map;
} td_parameter;

/* The first results of a program's formula. */
typedef enum td_result {
  TD_RESULT_TASKS,
  TD_RESULT_PARTS,        /* of the reduction axis; 0 if it is whole */
  TD_RESULT_PART_BYTES,   /* of the workspace, through which they merge */
  TD_RESULT_BEST_SPLIT,   /* 0, or how another program should split these sizes: 2, 4, 8 or TD_SPLIT_BY_SIZES */
  TD_RESULT_BEST_BATCH,   /* 0, or the kilobytes in which it should batch the loads of its loops */
  TD_RESULT_BEST_CLUSTER, /* 0, or how many blocks should share their loads by multicast */
  TD_RESULT_COUNT
} td_result;

/* Parts that merge through the workspace take a launch for each of these, with the formula evaluated for it. */
typedef enum td_phase {
  TD_PHASE_SUM,    /* each part takes its steps, and stores its scratch */
  TD_PHASE_FOLD,   /* many blocks merge those, if that is too much for one; else it has no tasks */
  TD_PHASE_FINISH, /* each point merges what is left, and does what follows the last step */
  TD_PHASE_COUNT
} td_phase;

/* The launch is one-dimensional, and is skipped if there are no tasks. It has a cluster for each task, unless the
   program is `persistent`, has a workspace or phases, or takes large sizes. Then any number gives the right result,
   since each loops over the tasks; if `persistent`, as many as the device holds are fastest. */
typedef struct td_program {
  const char *entry, *source;
  const char *lowered; /* the IR's text, where the request asked for it */
  td_parameter *parameters;
  int parameter_count;
  const td_formula *formula; /* see td_result */
  int formula_count;
  int threads, cluster; /* threads in a block, and blocks in a cluster */
  int64_t shared_bytes; /* to ask for at the launch; 0 where the source declares its own */
  int64_t workspace_bytes;
  bool persistent, overlap, has_phases;
  bool draws_tasks; /* from a counter; without one, a cluster for each task is fastest */
  bool uses_f64, uses_64_bit_atomics;
  bool uses_f32;    /* as the ops of narrower floats do too */
  td_config config; /* with the generator's own choices filled in */
  td_order order;   /* but for its parts, which are TD_RESULT_PARTS */
  td_remark *remarks;
  int remark_count;
} td_program;

typedef struct td_generate_request {
  const td_ir *bound;
  const td_target *target;
  const td_facts *facts;
  td_config config;
  const char *print_after; /* a pass, or "all"; NULL for none */
  const char *only;        /* for tests: run just these passes, with commas between them, and write no source */
} td_generate_request;

/* The program lives in `arena`, whose guard this sets and clears. It needs no device and no toolkit. A config that the
   target cannot hold gives TD_ERR_UNSUPPORTED and the reason. */
td_status td_generate(td_arena *arena, const td_generate_request *request, td_program *program, td_error *err);

#endif
