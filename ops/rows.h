/* What operators that work along one axis of an array share. Their input 0 is "x", and their output "out". */
#ifndef TD_OPS_ROWS_H
#define TD_OPS_ROWS_H

#include "ops/axes.h"

/* Their first setting. */
#define TD_AXIS_SETTING \
  { "axis", -1 }

/* The axis of x that the request names, from 0, or TD_ALL_AXES. An x of rank 0 counts as one row of one element. */
td_status td_row_axis(td_request *request, int *axis);
/* The elements in a row of x along that axis. */
int64_t td_row_length(const td_array *x, int axis);
/* For an x of floats, and an output like it. */
td_status td_infer_like_x(td_request *request);
/* Moves that axis last in x and out, and merges the others. An out that lacks it gets it, with an extent of 1. */
td_status td_rows_plan(td_request *request);

/* The rows of x that one grid point has. Short rows are one tile, several to a block; a long one is cut into pieces. */
typedef struct td_rows {
  td_builder *builder;
  td_tiling tiling; /* its last side is the row's whole length */
  td_ref x, out;
  td_dtype working;
  td_val length;
  td_val tile;       /* the rows, in the working dtype, if they are one tile */
  bool is_scattered; /* all of x is one row, which no one stride walks */
  int count;         /* rows in a block */
  int piece;         /* elements in a piece; 0 if the rows are one tile */
} td_rows;

/* If it `reduces`, a row of out is one element. */
td_rows td_declare_rows(td_builder *b, td_dtype working, bool reduces);

/* A loop in the kernel over each piece's first column; or, for one tile, just its body, with `start` 0. */
#define TD_EACH_PIECE(start, rows) for (td_val start = td_open_pieces(rows); start.kind; start = td_close_pieces(start))
td_val td_open_pieces(const td_rows *rows);
td_val td_close_pieces(td_val start);

/* A piece of x, or of a 1-D ref that is as long as a row, in the working dtype. It is zero past the row's end. */
td_val td_piece_of_x(const td_rows *rows, td_val start);
td_val td_piece_of(const td_rows *rows, td_ref ref, td_val start);
/* `value` inside the row, and `other` past its end. */
td_val td_inside_row(const td_rows *rows, td_val start, td_val value, td_val other);
/* Casts a piece to the dtype of out, and stores it. */
void td_store_piece(const td_rows *rows, td_val start, td_val value);

/* One number for each row, carried from piece to piece. */
#define td_row_var(rows, name, dtype, initial) \
  td_var((rows)->builder, name, td_full((rows)->builder, dtype, td_dims((rows)->count, 1), initial))
#define TD_ALONG_ROWS .axes = td_axes(1), .keep_dims = true

#endif
