/* Accesses to one row of an array, and where such a row starts. */
#ifndef TD_CODEGEN_ANALYSIS_ROWS_H
#define TD_CODEGEN_ANALYSIS_ROWS_H

#include "codegen/memory.h"

/* Whether this is a dense access to one row of an array, whose elements are aligned and fit a word. */
bool td_is_row(td_compiler *c, const td_node *access);
/* How many elements past a multiple of `bytes` an access starts; i64. An array of aligned vectors is taken to start at
   such a multiple. */
td_node *td_make_misalignment(td_compiler *c, const td_node *access, int bytes);

#endif
