#include "tools/fuzz/coverage.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "core/ir/ref.h"
#include "core/ir/rules.h"

static void note_memory(int *uses, const td_node *memory) {
  const td_stack *stack = memory->attrs.transforms;
  for (int i = 0; stack && i < stack->count; i++)
    uses[FUZZ_USES_TILE + stack->transforms[i].kind - TD_TRANSFORM_TILE] = 1;
  uses[FUZZ_USES_WHOLE] |= td_type_elements(&memory->type) == 0;
  uses[FUZZ_USES_FILL] |= (memory->attrs.flags & TD_FLAG_FILL_STATED) != 0;
  uses[FUZZ_USES_MOVED] |= memory->attrs.move_inside != 0;
  for (int d = 0; d < td_block_rank(memory); d++) {
    const td_node *index = td_block_args(memory, TD_BLOCK_INDICES)[d];
    uses[FUZZ_USES_SQUEEZED] |= memory->attrs.axes[d] < 0;
    uses[FUZZ_USES_HALO] |= memory->attrs.halo[d] != 0;
    uses[FUZZ_USES_PREFETCH] |= index->op == TD_OP_LOAD || index->op == TD_OP_CAST;
  }
}

static void note_access(int *uses, const td_node *access) {
  td_ref_stack stack = td_stack_of(access->args[0]);
  uses[access->op == TD_OP_LOAD ? FUZZ_USES_GATHER : FUZZ_USES_SCATTER] |= stack.gathers;
  uses[FUZZ_USES_NESTED] |= stack.depth > 1;
  uses[FUZZ_USES_MASKED] |= access->args[access->op == TD_OP_LOAD ? 1 : 2] != NULL;
  uses[FUZZ_USES_LARGE] |= td_type_elements(&access->args[0]->type) > 2 * FUZZ_MAX_ELEMENTS;
  for (int axis = 0; axis < stack.root->type.rank; axis++) uses[FUZZ_USES_STRIDED] |= stack.along[axis].step > 1;
}

static void note_dot(int *uses, const td_node *dot) {
  uses[FUZZ_USES_TF32] |= (dot->attrs.flags & TD_FLAG_TF32) != 0;
  uses[FUZZ_USES_BATCHED] |= dot->type.rank > 2;
  uses[FUZZ_USES_LOOPED] |= dot->region->owner && dot->region->owner->op == TD_OP_FOR;
  for (int i = 0; i < 2; i++) {
    bool is_transposed = dot->args[i]->op == TD_OP_TRANSPOSE;
    const td_node *source = is_transposed ? dot->args[i]->args[0] : dot->args[i];
    uses[FUZZ_USES_RAGGED] |= source->type.shape[dot->type.rank - 1] % 8 != 0;
    if (source->op != TD_OP_LOAD) uses[FUZZ_USES_COMPUTED] = 1;
    else uses[td_stack_of(source->args[0]).root->attrs.transforms ? FUZZ_USES_STATED : FUZZ_USES_INFERRED] = 1;
    uses[FUZZ_USES_TURNED] |= source->op == TD_OP_LOAD && is_transposed != i;
  }
}

fuzz_coverage fuzz_coverage_of(const td_ir *traced, const fuzz_author *author, const td_call_options *options) {
  fuzz_coverage coverage = {0};
  int *uses = coverage.features;
  TD_WALK(node, &traced->top) {
    coverage.ops[node->op] = coverage.dtypes[node->type.dtype] = 1;
    if (node->op == TD_OP_BLOCK || node->op == TD_OP_SCRATCH) note_memory(uses, node);
    if (node->op == TD_OP_LOAD || node->op == TD_OP_STORE || node->op == TD_OP_ATOMIC) note_access(uses, node);
    if (node->op == TD_OP_AXIS && node->attrs.flags)
      uses[author->has_reduction ? FUZZ_USES_REDUCTION : FUZZ_USES_SEQUENTIAL] = 1;
    if (node->op != TD_OP_DOT) continue;
    coverage.dots[node->args[0]->type.dtype] = 1;
    uses[FUZZ_USES_PORTABLE] |= options->portable;
    uses[FUZZ_USES_FEW_ROWS] |= author->outline == FUZZ_GEMM && node->type.shape[0] < 64;
    note_dot(uses, node);
  }
  for (int i = 0; i < traced->signature->operand_count; i++)
    uses[FUZZ_USES_ALIAS] |= traced->signature->operands[i].alias >= 0;
  for (int i = 0; i < author->array_count; i++) coverage.layouts[author->arrays[i].layout] = 1;
  uses[FUZZ_USES_PASSES_OFF] = options->passes_off != NULL;
  uses[FUZZ_USES_WARPS] = options->warps != 0;
  uses[FUZZ_USES_STAGES] = options->stages != 0;
  uses[FUZZ_USES_CLUSTER] = options->cluster != 0;
  uses[FUZZ_USES_SPLIT] = options->split != 0;
  uses[FUZZ_USES_OVERLAP] = options->overlap;
  uses[FUZZ_USES_GEMM] = author->outline == FUZZ_GEMM;
  uses[FUZZ_USES_SPLIT_GEMM] = uses[FUZZ_USES_GEMM] && options->split;
  uses[FUZZ_USES_MULTICAST] = uses[FUZZ_USES_GEMM] && options->cluster;
  uses[FUZZ_USES_DOT_LOOP] = author->outline == FUZZ_DOT_LOOP;
  uses[FUZZ_USES_LONG_ROWS] = author->outline == FUZZ_LONG_ROWS;
  uses[FUZZ_USES_LARGE] &= author->outline == FUZZ_FREE;
  for (int i = 0; i < author->array_count && uses[FUZZ_USES_LONG_ROWS]; i++)
    uses[FUZZ_USES_SHARED_ROW] |= author->arrays[i].array.rank == 1;
  return coverage;
}

void fuzz_add_coverage(fuzz_coverage *total, const fuzz_coverage *more) {
#define ADD(list) \
  for (int i = 0; i < TD_COUNT(total->list); i++) total->list[i] += more->list[i]
  ADD(ops);
  ADD(dtypes);
  ADD(dots);
  ADD(layouts);
  ADD(features);
#undef ADD
}

typedef struct table {
  const char *group, *rarest;
  int column, least;
} table;

static void print_entry(table *t, const char *group, const char *name, int count) {
  enum { MARGIN = 13, WIDTH = 100 };
  bool is_new = !t->group || strcmp(t->group, group) != 0;
  if (is_new || t->column + (int)strlen(name) > WIDTH) {
    printf("%s  %-*s", !t->group ? "" : is_new ? "\n" : ",\n", MARGIN - 2, is_new ? group : "");
    t->column = MARGIN;
  } else t->column += printf(", ");
  t->column += printf("%s %d", name, count);
  t->group = group;
  if (count < t->least) *t = (table){group, name, t->column, count};
}

void fuzz_print_coverage(const fuzz_coverage *coverage) {
  static const char *const layouts[] = {"dense",      "aligned rows", "odd rows", "unaligned",
                                        "transposed", "gapped",       "reversed", "repeated"};
  table t = {.least = INT_MAX};
  puts("kernels that use each:");
  for (td_op op = TD_OP_NONE + 1; op <= TD_OP_ATOMIC; op++) print_entry(&t, "ops", td_ops[op].name, coverage->ops[op]);
  for (td_dtype dtype = TD_BOOL; dtype < TD_DTYPE_COUNT; dtype++)
    print_entry(&t, "dtypes", td_dtype_name(dtype), coverage->dtypes[dtype]);
  for (int i = 0; i < FUZZ_LAYOUT_COUNT; i++) print_entry(&t, "arrays", layouts[i], coverage->layouts[i]);
  for (td_dtype dtype = TD_BOOL; dtype < TD_DTYPE_COUNT; dtype++)
    if (td_dot_dtype(dtype)) print_entry(&t, "dots of", td_dtype_name(dtype), coverage->dots[dtype]);
#define X(group, id, name) print_entry(&t, #group, name, coverage->features[FUZZ_USES_##id]);
  FUZZ_FEATURES(X)
#undef X
  printf("\nthe rarest is %s, in %d\n", t.rarest, t.least);
}
