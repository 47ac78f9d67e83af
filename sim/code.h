/* What a CUDA source is compiled to: one flat list of instructions that a warp runs for its 32 lanes at once. */
#ifndef TD_SIM_CODE_H
#define TD_SIM_CODE_H

#include "codegen/codegen.h"
#include "core/ir/scalar.h"

enum { SIM_LANES = 32, SIM_MOST_OPERANDS = 10, SIM_MOST_TYPES = 4 };

/* A register of each lane, with zeros above the value's own bytes. */
typedef td_bits sim_register[SIM_LANES];

typedef struct sim_warp sim_warp;
/* Carries out the warp's current instruction. */
typedef void sim_model(sim_warp *w);

/* A line of the generated source, and the line of the kernel that it came from. */
typedef struct sim_site {
  td_loc loc;
  int line;
} sim_site;

typedef enum sim_opcode_flags {
  SIM_RESULT = 1,         /* its first operand is written */
  SIM_TOGETHER = 2,       /* every lane of the warp must reach it */
  SIM_ALIGNED = 4,        /* and they must not have drifted apart before; .aligned says so too */
  SIM_WGMMA = 8,          /* it keeps its registers until a wait */
  SIM_ONE_GENERATION = 16 /* later ones lack it */
} sim_opcode_flags;

/* A PTX instruction that has a model. Each file of models/ ends with a table of these. */
typedef struct sim_opcode {
  const char *name;      /* up to some dot */
  const char *modifiers; /* that may follow, between spaces, besides types and a shape; any other is refused */
  sim_model *model;      /* NULL if it computes `op` */
  int operands;          /* at least */
  unsigned flags;
  int generation; /* the first that has it */
  td_op op;
  unsigned dtypes; /* that its first type may be; 0 for any */
} sim_opcode;
#define SIM_OPCODE(name, modifiers, model, operands, flags, generation) \
  { name, modifiers, model, operands, flags, generation, TD_OP_NONE, 0 }

/* One PTX statement. An operand is a run of slots, since it may be a {vector} or an [address, {coordinates}]. */
typedef struct sim_ptx {
  const sim_opcode *opcode;
  const char *mnemonic;
  unsigned flags;
  td_dtype types[SIM_MOST_TYPES];
  int m, n, k;
  int operand_count, starts[SIM_MOST_OPERANDS + 1];
} sim_ptx;

/* A slot is a register's number, or -1 - n for constant n. */
typedef struct sim_instruction {
  sim_model *model;
  int *slots; /* the results, then the inputs, then the guard */
  int16_t slot_count, result_count;
  bool is_guarded;    /* only lanes whose last slot is not zero take part */
  bool touches_wgmma; /* one of its registers is an operand of some wgmma */
  int number;         /* a branch's target, a parameter's index, or the bytes of each element moved */
  td_scalar_fn *function;
  const sim_ptx *ptx;
  const sim_site *site;
} sim_instruction;

typedef struct sim_code {
  sim_instruction *instructions;
  sim_register *constants;
  int generation, count, registers;
  int wgmma_registers; /* come first */
} sim_code;

/* The code lives in `arena`, whose guard must be set. What has no model gives TD_ERR_INTERNAL, and is named. */
td_status td_sim_compile(td_arena *arena, const td_program *program, int generation, sim_code *code, td_error *err);

/* The models of C itself. A branch jumps in the lanes where its slot is zero. */
sim_model td_sim_branch, td_sim_no_op, td_sim_exit, td_sim_parameter, td_sim_shared_base;
sim_model td_sim_move, td_sim_select, td_sim_load, td_sim_store;
sim_model *td_sim_arithmetic(td_scalar_op op);

/* Each ends with a NULL name. The first row that fits a mnemonic is taken. */
extern const sim_opcode td_sim_scalar_opcodes[], td_sim_warp_opcodes[], td_sim_memory_opcodes[],
    td_sim_barrier_opcodes[], td_sim_mbarrier_opcodes[], td_sim_copy_opcodes[], td_sim_matrix_opcodes[];

#endif
