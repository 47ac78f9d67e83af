/* Intel's XMX units (cl_intel_subgroup_matrix_multiply_accumulate), for sub-groups of 8 and of 16. */
#ifndef TD_OPENCL_MATRIX_H
#define TD_OPENCL_MATRIX_H

#include "codegen/target.h"

extern const td_matrix_unit td_intel_units_8[], td_intel_units_16[];

#endif
