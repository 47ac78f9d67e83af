/* The front end reads the subset of CUDA C that the generator writes, in one pass and with no tree. A call is inlined,
   and a loop unrolled, by reading its tokens again. */
#ifndef TD_SIM_COMPILE_COMPILER_H
#define TD_SIM_COMPILE_COMPILER_H

#include <string.h>

#include "core/base/integer.h"
#include "sim/code.h"

enum { SIM_NAME_BUCKETS = 4096, SIM_CONSTANT_BUCKETS = 1024, SIM_MOST_ARGUMENTS = 64 };

typedef struct sim_type {
  td_dtype dtype; /* none for void */
  bool is_pointer;
  int member_count; /* of a struct, whose members all have `dtype` */
  const char **members;
} sim_type;

typedef enum sim_value_kind {
  SIM_VALUE,    /* in slots that never change */
  SIM_VARIABLE, /* in slots that an assignment may change */
  SIM_ARRAY,    /* `length` variables, from `slot` on; or a pointer to the first */
  SIM_MEMORY,   /* at the address in `slot` */
  SIM_TYPE      /* what a type's name stands for */
} sim_value_kind;

/* A struct's members are in consecutive slots. */
typedef struct sim_value {
  sim_value_kind kind;
  sim_type type;
  int slot, length;
  bool is_const;
} sim_value;

/* An identifier, with all that it means now. */
typedef struct sim_name {
  struct sim_name *next;
  const char *text;
  struct sim_macro *macro;
  struct sim_function *function;
  struct sim_symbol *symbol;
} sim_name;

typedef struct sim_symbol {
  sim_value value;
  sim_name *name;
  struct sim_symbol *shadowed, *older;
} sim_symbol;

typedef enum sim_token_kind { SIM_END, SIM_NAME, SIM_NUMBER, SIM_STRING, SIM_SIGN } sim_token_kind;

typedef struct sim_token {
  sim_token_kind kind;
  const char *text; /* of a string, what is between its quotes */
  sim_name *name;
  const sim_site *site;
} sim_token;

/* Each of the three is the token after an opening bracket. */
typedef struct sim_function {
  struct sim_function *overload;
  const sim_token *template_parameters, *parameters, *body;
  sim_type result, first_parameter;
  int arity;
} sim_function;

/* Where break and return go, as labels. */
typedef struct sim_frame {
  const sim_function *function;
  int loop_end, end, depth;
  sim_value result;
} sim_frame;

typedef struct sim_compiler {
  td_arena *arena, *kept; /* for the work, and for the code */
  const td_program *program;
  int generation;
  td_error *err;
  sim_name *names[SIM_NAME_BUCKETS];
  const sim_token *at;
  sim_symbol *newest;
  sim_frame *frame;
  const sim_site *site; /* of the kernel's own statement, even inside a call */
  int guard;            /* the slot that effects depend on, within ?: and @p; or 0 */

  sim_instruction *instructions;
  int *births; /* for each slot, how many instructions there were when it was made */
  int *labels; /* each one's instruction */
  td_bits *constants;
  int count, slot_count, label_count, constant_count, recent_constants[SIM_CONSTANT_BUCKETS];
} sim_compiler;

_Noreturn void td_sim_refuse(sim_compiler *c, const char *format, ...) TD_PRINTF(2);

/* lexer.c */
sim_name *td_sim_name(sim_compiler *c, const char *text, size_t length);
/* With macros expanded, and a SIM_END at the end. */
const sim_token *td_sim_tokens(sim_compiler *c, const char *source);

static inline bool sim_is(const sim_token *token, const char *text) {
  return token->text[0] == text[0] && token->kind != SIM_STRING && !strcmp(token->text, text);
}
static inline bool sim_accept(sim_compiler *c, const char *text) { return sim_is(c->at, text) && ++c->at; }
static inline void sim_expect(sim_compiler *c, const char *text) {
  if (!sim_accept(c, text)) td_sim_refuse(c, "`%s` where it expects `%s`", c->at->text, text);
}
/* Whether a list goes on. It takes the comma, or the sign that closes the list. */
static inline bool sim_has_item(sim_compiler *c, int index, const char *closer) {
  if (sim_accept(c, closer)) return false;
  if (index) sim_expect(c, ",");
  return true;
}

/* values.c */
static inline sim_value sim_value_of(td_dtype dtype, int slot) {
  return (sim_value){SIM_VALUE, {.dtype = dtype}, .slot = slot};
}
static inline td_dtype sim_dtype(sim_type type) { return type.is_pointer ? TD_U64 : type.dtype; }
static inline int sim_width(sim_type type) { return type.member_count && !type.is_pointer ? type.member_count : 1; }
int td_sim_slots(sim_compiler *c, int count);
int td_sim_constant(sim_compiler *c, td_bits bits);
int64_t td_sim_known(sim_compiler *c, sim_value value);
/* An instruction with effects, which the guard applies to. */
sim_instruction *td_sim_emit(sim_compiler *c, sim_model *model, int results, int count, const int *slots);
int td_sim_compute(sim_compiler *c, td_scalar_op op, const int *args);
int td_sim_label(sim_compiler *c);
void td_sim_place(sim_compiler *c, int label);
void td_sim_jump_unless(sim_compiler *c, int condition, int label);
/* Loads what is in memory. */
sim_value td_sim_read(sim_compiler *c, sim_value value);
sim_value td_sim_convert(sim_compiler *c, sim_value value, sim_type type);
/* A slot that is zero where the value is. */
int td_sim_truth(sim_compiler *c, sim_value value);
sim_value td_sim_variable(sim_compiler *c, sim_type type);
void td_sim_assign(sim_compiler *c, sim_value place, sim_value value);
/* With C's conversions, and its arithmetic on pointers. */
sim_value td_sim_binary(sim_compiler *c, td_op op, sim_value a, sim_value b);
td_dtype td_sim_common_dtype(sim_type a, sim_type b);
/* Narrows the guard to where `condition` is, or is not, true. */
void td_sim_guard(sim_compiler *c, int condition, bool holds);

/* declarations.c */
void td_sim_bind(sim_compiler *c, sim_name *name, sim_value value);
/* Forgets every symbol newer than `mark`. */
void td_sim_unbind(sim_compiler *c, const sim_symbol *mark);
sim_name *td_sim_identifier(sim_compiler *c);
bool td_sim_starts_type(const sim_token *token);
sim_type td_sim_type(sim_compiler *c);
/* Goes past the `closer` that matches an opening bracket already taken. */
void td_sim_skip_past(sim_compiler *c, const char *closer);
void td_sim_declare_all(sim_compiler *c, const char *source);
void td_sim_local(sim_compiler *c);

/* expressions.c, statements.c, calls.c and ptx.c */
sim_value td_sim_expression(sim_compiler *c);
sim_value td_sim_unary(sim_compiler *c);
/* The statements up to a closing brace. */
void td_sim_block(sim_compiler *c);
sim_value td_sim_call(sim_compiler *c, const sim_name *name);
void td_sim_kernel(sim_compiler *c);
void td_sim_asm(sim_compiler *c);

/* registers.c */
void td_sim_allocate_registers(sim_compiler *c, sim_code *code);

#endif
