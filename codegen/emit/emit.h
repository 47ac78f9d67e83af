/* Emission: the scalar IR of one thread as C. It decides nothing. */
#ifndef TD_CODEGEN_EMIT_EMIT_H
#define TD_CODEGEN_EMIT_EMIT_H

#include "codegen/memory.h"

/* Fills in the program's entry, source and parameters, and gives the host's scalars that its formula must compute. */
td_node **td_emit_program(td_compiler *c, int *count);

/* The rest serves the files of this folder. */

typedef struct td_writer {
  td_compiler *c;
  td_text body;
  td_loc next_line; /* where the compiler thinks that the next line of the body comes from */
  td_table texts;   /* each value's name, or its whole expression if it is written where it is used */
  int name_count;

  /* What the body has used, and the text ahead of it must define. */
  const char **functions;
  int function_count;
  const td_matrix_form **forms;
  int form_count;
  bool instructions[TD_INSTRUCTION_COUNT];
  uint64_t atomics; /* a bit for each row of the target's */
  td_node **parameters;
  int parameter_count;
} td_writer;

#define TD_TEXTS(...) \
  (int)(sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *)), (const char *[]) { __VA_ARGS__ }
#define TD_FORMAT(w, ...) td_arena_format((w)->c->arena, __VA_ARGS__)

/* Replaces $0 to $9 and $* in a target's spelling. */
const char *td_spell(td_writer *w, const char *spelling, int count, const char *const *args);
const char *td_type_name(td_writer *w, const td_type *type);
/* A user's name as an identifier. */
char *td_identifier(td_writer *w, const char *name);
/* Gives `node` a name that nothing else has. */
const char *td_new_name(td_writer *w, const td_node *node);
/* How a use spells `node`. A value of the host becomes a parameter. */
const char *td_use(td_writer *w, td_node *node);
/* What computes `node`. It binds as tightly as a name does if `enclosed`. */
const char *td_expression(td_writer *w, const td_node *node, bool enclosed);
const char *td_call_text(td_writer *w, td_instruction instruction, int count, td_node *const *args);
/* The element or vector that a POINTER points at. */
const char *td_pointee(td_writer *w, td_node *pointer, const td_type *type);
/* A var, or one register of it. */
const char *td_register_text(td_writer *w, const td_node *get_or_set);
void td_write_region(td_writer *w, const td_region *region, const int *uses);

#endif
