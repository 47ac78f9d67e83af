/* NVIDIA's tensor cores, as rows for the generator. */
#ifndef TD_CUDA_MATRIX_H
#define TD_CUDA_MATRIX_H

#include "codegen/target.h"

/* Hopper's rounding has been measured, and only Hopper has wgmma. Ampere lacks fp8. */
extern const td_matrix_unit td_hopper_units[], td_ada_units[], td_sm_100_units[], td_sm_120_units[], td_ampere_units[];

#endif
