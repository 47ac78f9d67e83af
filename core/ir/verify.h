/* The verifier. `scratch` holds its tables and messages, and its guard must be set. */
#ifndef TD_CORE_IR_VERIFY_H
#define TD_CORE_IR_VERIFY_H

#include "core/ir/ir.h"

/* Limits, all well above real use. */
enum {
  TD_MAX_NODES = 1 << 16,
  TD_MAX_NESTING = 32,         /* of regions, and of views */
  TD_MAX_TILE = 1 << 26,       /* elements in a tile or a block */
  TD_MAX_NAME = 63,            /* bytes */
  TD_MAX_MESSAGE = 500,        /* bytes in the text of a print, an assert or a require */
  TD_MAX_PRINTED = TD_MAX_RANK /* values in one print */
};

/* What is wrong, or NULL; and the node at fault, if one is. */
typedef struct td_violation {
  const td_node *node;
  const char *message;
} td_violation;

/* For any form: lists are linked, ids are unique, arguments are made before their use and are in scope, and the types
   of elementwise ops agree. A lowered op may use values made in its own regions. */
td_violation td_verify_structure(td_arena *scratch, const td_ir *ir);
/* That, and every rule of the language. */
td_violation td_verify_trace(td_arena *scratch, const td_ir *traced);

#endif
