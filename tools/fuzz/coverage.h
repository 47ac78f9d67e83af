/* What the kernels of a run have used, read from their traces. */
#ifndef TD_TOOLS_FUZZ_COVERAGE_H
#define TD_TOOLS_FUZZ_COVERAGE_H

#include "tools/fuzz/author.h"

/* group, id, name */
// clang-format off
#define FUZZ_FEATURES(X) \
  X(transforms, TILE, "tile") X(transforms, TRANSPOSE, "transpose") X(transforms, SWIZZLE, "swizzle") \
  X(specs, SEQUENTIAL, "sequential axis") X(specs, REDUCTION, "reduction axis") X(specs, SQUEEZED, "squeezed") \
  X(specs, WHOLE, "whole axis") X(specs, HALO, "halo") X(specs, FILL, "fill") X(specs, MOVED, "moved inside") \
  X(specs, PREFETCH, "prefetched index") X(specs, ALIAS, "alias") X(accesses, GATHER, "gather") \
  X(accesses, SCATTER, "scatter") X(accesses, STRIDED, "strided") X(accesses, NESTED, "nested views") \
  X(accesses, MASKED, "masked") X(accesses, LARGE, "large tile") X(dots, TF32, "tf32") X(dots, BATCHED, "batched") \
  X(dots, STATED, "stated transforms") X(dots, INFERRED, "inferred transforms") \
  X(dots, COMPUTED, "computed operand") X(dots, TURNED, "summed along columns") X(dots, LOOPED, "in a loop") \
  X(dots, RAGGED, "odd sides") X(dots, PORTABLE, "portable path") X(configs, PASSES_OFF, "passes off") \
  X(configs, WARPS, "warps") X(configs, STAGES, "stages") X(configs, CLUSTER, "cluster") \
  X(configs, SPLIT, "split") X(configs, OVERLAP, "overlap") \
  X(outlines, GEMM, "GEMM") X(outlines, FEW_ROWS, "GEMM of few rows") X(outlines, SPLIT_GEMM, "split GEMM") \
  X(outlines, MULTICAST, "GEMM in clusters") X(outlines, LONG_ROWS, "long rows") \
  X(outlines, SHARED_ROW, "long rows with a shared one") X(outlines, DOT_LOOP, "loop of several dots")
// clang-format on

enum {
#define X(group, id, name) FUZZ_USES_##id,
  FUZZ_FEATURES(X)
#undef X
      FUZZ_FEATURE_COUNT
};

/* How many kernels used each thing. */
typedef struct fuzz_coverage {
  int ops[TD_OP_COUNT], dtypes[TD_DTYPE_COUNT], dots[TD_DTYPE_COUNT];
  int layouts[FUZZ_LAYOUT_COUNT], features[FUZZ_FEATURE_COUNT];
} fuzz_coverage;

/* Of one kernel, so that each count is 0 or 1. */
fuzz_coverage fuzz_coverage_of(const td_ir *traced, const fuzz_author *author, const td_call_options *options);
void fuzz_add_coverage(fuzz_coverage *total, const fuzz_coverage *more);
void fuzz_print_coverage(const fuzz_coverage *coverage);

#endif
