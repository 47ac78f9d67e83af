/* What operators that work along one axis of an array share. Their input 0 is "x", and their output "out". */
#ifndef TD_OPS_ROWS_H
#define TD_OPS_ROWS_H

#include "ops/axes.h"

/* Their first setting. */
#define TD_AXIS_SETTING \
  { "axis", -1 }

/* The axis of x that the request names, from 0. An x of rank 0 counts as one row of one element. */
td_status td_row_axis(td_request *request, int *axis);
/* Moves that axis last in x and out, and merges the others. An out that lacks it gets it, with an extent of 1. */
td_status td_rows_plan(td_request *request);

/* The rows that one grid point has. Short rows are one piece, several to a block; a long one is cut into pieces. */
typedef struct td_rows {
  td_builder *builder;
  td_tiling tiling; /* its last side is the row's whole length */
  td_val length;
  int count; /* rows in a block */
  int piece; /* elements in a piece; 0 if the row is one tile */
} td_rows;

td_rows td_tile_rows(td_builder *b);

/* The piece of a ref's rows from column `start`, as [count, piece] or, of a 1-D ref, [piece]. Past the end of the row,
   a load gives `other` and a store does nothing. */
td_val td_load_piece(const td_rows *rows, td_ref ref, td_val start, td_val other);
void td_store_piece(const td_rows *rows, td_ref ref, td_val start, td_val value);
/* Which columns of that piece are inside the row. */
td_val td_piece_mask(const td_rows *rows, td_val start);

#endif
