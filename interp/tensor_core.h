/* What NVIDIA's tensor cores compute, bit for bit. */
#ifndef TD_INTERP_TENSOR_CORE_H
#define TD_INTERP_TENSOR_CORE_H

#include "core/ir/order.h"
#include "interp/isa.h"

/* Bytes of workspace that a dot of this size needs, at any alignment. */
size_t td_tensor_core_workspace(int64_t m, int64_t k);

/* acc[m, n] += a[m, k] b[k, n], all dense and row-major, in the steps of a modelled unit. The operands have been
   widened to f32 from `operands`: f16, bf16, e4m3 or e5m2, or f32 for tf32, whose low 13 bits are then ignored. */
void td_tensor_core_dot(const td_isa *isa, td_dot_unit model, td_dtype operands, const float *a, const float *b,
                        float *acc, int64_t m, int64_t n, int64_t k, void *workspace);

#endif
