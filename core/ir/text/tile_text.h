/* Tiles as NumPy's print shows them, for every mode's td_print and for the debugger. */
#ifndef TD_CORE_IR_TEXT_TILE_TEXT_H
#define TD_CORE_IR_TEXT_TILE_TEXT_H

#include "core/base/text.h"
#include "core/ir/ir.h"

/* `elements` are in row-major order, at any alignment. Over 1000 of them are cut to three at each edge. */
void td_append_tile(td_text *out, const td_type *type, const void *elements);
/* A PRINT's text, with the elements of its nth argument, from values[n], in place of the nth {}. */
void td_append_print(td_text *out, const td_node *print, const void *const *values);

#endif
