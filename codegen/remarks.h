/* What the generator decided, for `tandem explain`. */
#ifndef TD_CODEGEN_REMARKS_H
#define TD_CODEGEN_REMARKS_H

#include "core/ir/ir.h"

/* id, and for a slow path the change that avoids it. */
/* clang-format off */
#define TD_REMARKS(X) \
  X(TENSOR_CORE,        NULL) \
  X(PROMOTED_SUMS,      NULL) \
  X(SWAPPED,            NULL) \
  X(DEEPENED,           NULL) \
  X(FMA_LOOP,           NULL) \
  X(NO_TENSOR_CORE,     "give both operands one dtype of 16 bits or fewer, or ask for tf32") \
  X(TMA_LOAD,           NULL) \
  X(CP_ASYNC,           NULL) \
  X(PATCHED,            NULL) \
  X(PREFETCHED,         NULL) \
  X(LAGGING,            NULL) \
  X(DRAWN_TASKS,        NULL) \
  X(LOOP,               NULL) \
  X(SERIALISED,         "add to the dot's own accumulator, or give each step a second dot that does not depend on it") \
  X(DUPLICATE_COPY,     "use the block in one shape, and with one swizzle") \
  X(UNPROMOTED,         "read and write the scratch whole or in fixed slices, and keep it small") \
  X(NO_TMA,             "load dense blocks of a read-only array whose rows are aligned to 16 bytes") \
  X(SYNCHRONOUS_LOAD,   "load dense blocks of a read-only array whose rows are aligned to 16 bytes") \
  X(NO_ROOM_FOR_TMA,    "use smaller blocks") \
  X(STAGES,             NULL) \
  X(PRODUCER_WARP,      NULL) \
  X(TMA_STORE,          NULL) \
  X(STAGED_STORE,       NULL) \
  X(REALIGNED_LOAD,     NULL) \
  X(REALIGNED_ROW,      "give the array rows that start at multiples of 16 bytes") \
  X(OUTPUT_IN_REGISTERS, NULL) \
  X(LAYOUT_CONVERSION,  NULL) \
  X(RESHAPE_IN_MEMORY,  "give both shapes sides that are powers of two") \
  X(CHUNKED,            "use smaller blocks") \
  X(SPILLED,            "use smaller blocks") \
  X(SHARED_ROW,         NULL) \
  X(HELD_PACKED,        NULL) \
  X(NOT_SPLIT,          NULL) \
  X(WORKSPACE_MERGE,    NULL) \
  X(SHARED_MERGE,       NULL) \
  X(FIRST_BLOCK_MERGES, NULL)
/* clang-format on */

typedef enum td_remark_kind {
#define X(id, advice) TD_REMARK_##id,
  TD_REMARKS(X)
#undef X
} td_remark_kind;

typedef struct td_remark {
  td_remark_kind kind;
  td_loc loc;
  const char *text;   /* starts with the operands or scratch that it is about, in quotes */
  const char *advice; /* NULL unless this is a slow path */
} td_remark;

#endif
