/* Bulk copies: one thread has the hardware move a box between an array and a swizzled buffer. */
#ifndef TD_CODEGEN_PASSES_BULK_H
#define TD_CODEGEN_PASSES_BULK_H

#include "codegen/passes/passes.h"

bool td_has_bulk_copies(const td_compiler *c);
/* NULL if a dense access to an array can be a bulk copy; else why not. */
const char *td_bulk_obstacle(td_compiler *c, const td_node *access);
/* A COPY_IN or COPY_OUT that moves what `access` does, through `buffer`. */
td_node *td_make_copy(td_compiler *c, td_op op, const td_node *access, td_node *buffer);
/* A copy's side across its fast axis. */
int td_copy_rows(const td_compiler *c, const td_node *copy);
/* The rows of one box, when `rows` are copied; 0 if no box divides them. */
int td_box_rows(int rows);
/* What a bulk copy brings in: whole rows of whole panels. */
int64_t td_bulk_bytes(const td_compiler *c, const td_node *copy);

#endif
