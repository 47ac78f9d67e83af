/* How CUDA spells what the scalar ops need. Compile with --fmad=false. */
#ifndef TD_CUDA_DIALECT_H
#define TD_CUDA_DIALECT_H

#include "core/ir/scalar.h"

/* The names that core/scalar/dialect.h lists. */
extern const char td_cuda_dialect[];
/* The instructions that replace scalar functions at a compute capability such as 80 or 90. */
const td_scalar_override *td_cuda_overrides(int capability);

#endif
