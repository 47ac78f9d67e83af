/* Accesses to one long row of an array, and where such a row starts. */
#ifndef TD_CODEGEN_ANALYSIS_ROWS_H
#define TD_CODEGEN_ANALYSIS_ROWS_H

#include "codegen/memory.h"

/* Whether this loads or stores all of one row that is worth a buffer, and fits one. No address has a say in that. */
bool td_is_long_row(const td_compiler *c, const td_node *node);
/* Whether an access like this one, if it is a load that starts between vectors, still moves them. */
bool td_is_realigned_on_loading(const td_compiler *c, const td_node *access);
/* Whether the kernel scans or slices a tile. That takes registers of its own, and wants its steps in their order. */
bool td_moves_elements(const td_compiler *c);
/* A LOCATE of an access's first element. */
td_node *td_make_address(td_compiler *c, const td_node *access);
/* The elements from an access's start up to the first that starts a vector; i64. */
td_node *td_make_distance_to_vector(td_compiler *c, const td_node *access);

#endif
