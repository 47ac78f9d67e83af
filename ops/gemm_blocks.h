/* The blocks that the ready GEMM can run in, and a model of their cost that picks one for a call's sizes. */
#ifndef TD_OPS_GEMM_BLOCKS_H
#define TD_OPS_GEMM_BLOCKS_H

#include "tandem/base.h"

enum { TD_GEMM_STEP_BYTES = 128, TD_GEMM_LARGEST_SPLIT_BLOCK = 128 * 64 };

typedef struct td_gemm_block {
  int rows, columns, step_bytes, parts, cluster;
  int stages; /* 0 for as many as fit */
} td_gemm_block;

/* The block of a number from 0 up; false past the last. Number 0 is the largest. */
bool td_gemm_block_at(int number, td_gemm_block *block);
/* The number of the cheapest. Sums that are promoted take as many registers again, and so need a smaller block. */
int td_choose_gemm_block(const td_array *a, const td_array *b, const td_array *out, bool may_split, bool promotes);

#endif
