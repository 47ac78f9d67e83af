/* What an export holds. export.c gathers it, and header.c and source.c write it out. */
#ifndef TD_TOOLS_EXPORT_EXPORT_H
#define TD_TOOLS_EXPORT_EXPORT_H

#include "tools/tune/choice.h"

/* Both files start with this, by which a later export knows that it may replace them. */
#define TD_EXPORT_MARK "/* Exported by tandem"

typedef struct td_exported_program {
  int trace; /* among the export's */
  const td_variant *variant;
  td_binary binary;
} td_exported_program;

typedef struct td_exported_form {
  int program;
  const td_choice *choice; /* whose bucket it serves; NULL for any call */
} td_exported_form;

typedef struct td_exported {
  const char *name, *targets, *header; /* the last is a file's name */
  const char *left_out;                /* default targets that the NVRTC lacks, or NULL */
  const td_instance **traces;          /* the default first; all have the same operands */
  const td_binding *example;           /* the arguments that it was made for, bound to the default trace */
  td_symbol *numbers;                  /* that the caller gives: sizes that no array does, then scalars */
  td_exported_program *programs;
  td_exported_form *forms; /* in the order in which to try them */
  int trace_count, number_count, program_count, form_count;
} td_exported;

static inline const td_signature *td_exported_signature(const td_exported *e, int trace) {
  return e->traces[trace]->trace.ir->signature;
}
/* Where an operand gives this size; NULL if none does. */
const td_size_origin *td_origin_of_size(const td_binder *binder, int size);

/* "const char *gemm(const gemm_array *a_, ..., void *stream)". An operand that is an alias has no parameter. */
void td_append_prototype(td_text *out, const td_exported *e);
/* What a parameter is called: it can be no keyword and no macro. */
const char *td_parameter_name(td_arena *arena, const char *name);
void td_write_export_header(td_text *out, const td_exported *e);
void td_write_export_source(td_text *out, const td_exported *e);

#endif
