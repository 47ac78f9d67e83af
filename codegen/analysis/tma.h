/* TMA copies: one thread has the hardware move a box between an array and a swizzled buffer, or a run of bytes
   between an array and a plain one. */
#ifndef TD_CODEGEN_ANALYSIS_TMA_H
#define TD_CODEGEN_ANALYSIS_TMA_H

#include "codegen/passes.h"

bool td_has_tma(const td_compiler *c);
/* NULL if TMA can copy a box of an array, with no mask, to or from a storage in panels; else why not. */
const char *td_tma_obstacle(td_compiler *c, const td_node *access, const td_storage *storage);
/* A COPY_IN or COPY_OUT that moves what `access` does, through `buffer`. */
td_node *td_make_copy(td_ir *ir, td_op op, const td_node *access, td_node *buffer);
/* A copy is cut into boxes along its slowest axis with several elements, or -1. Its rows are the indices along that. */
int td_box_row_axis(const td_compiler *c, const td_node *copy);
int td_copy_rows(const td_compiler *c, const td_node *copy);
/* Of one row, within a panel. */
int64_t td_row_bytes(const td_compiler *c, const td_node *copy);
/* The rows of one box, when `rows` are copied; 0 if no box divides them. */
int td_box_rows(int rows);
/* Whether each of so many blocks can load an equal share of the rows. */
bool td_can_share_copy(const td_compiler *c, const td_node *copy, int blocks);
/* What a TMA copy brings in: whole rows of whole panels. */
int64_t td_tma_bytes(const td_compiler *c, const td_node *copy);

#endif
