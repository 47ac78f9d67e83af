/* Finds C variables that carry state across a region's edge, which tracing a statement once would get wrong. C gives no
   sign of an assignment. But if the kernel does not depend on one, it is the same however often C runs each statement.
   So the body is traced again with statements skipped, and then with loops repeated, and each op that stays in its
   place is compared with the first trace's, by a digest of all that it is made from. */
#include <math.h>
#include <string.h>

#include "core/base/error.h"
#include "core/ir/ref.h"
#include "core/trace/builder.h"

/* A loop is repeated until it has had so many passes and so many ops. */
enum { LEAST_PASSES = 8, LEAST_OPS = 512, FEW_STATEMENTS = 16 };

/* An op of the first trace that is not pure. */
typedef struct td_first_op {
  uint64_t digest;
  td_loc loc;
  const char *entry;
  /* Of one that opens a statement. Statements are numbered as they end, so those inside it are just below `number`. */
  int ends[2]; /* the ops ahead of the end of its body, and of its else */
  int first_inside, number;
} td_first_op;

/* Of the statements in each `group`, those up to `last` are skipped; with no group, of them all. */
typedef struct variation {
  int group, last;
  bool skips_else; /* in place of a TD_WHEN's body. Never both, since each may set a variable */
  bool repeats;
} variation;

typedef struct td_retrace {
  variation how;
  const td_first_op *suspect; /* the statement that was skipped or repeated last */
  bool is_repeating;
} td_retrace;

static uint64_t mix_text(uint64_t hash, const char *text) {
  while (text && *text) hash = td_mix(hash, (unsigned char)*text++);
  return td_mix(hash, 0);
}

static uint64_t mix_words(uint64_t hash, const void *words, size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
    uint32_t word;
    memcpy(&word, (const char *)words + at, sizeof word);
    hash = td_mix(hash, word);
  }
  return hash;
}

static uint64_t mix_attributes(const td_builder *b, uint64_t hash, const td_node *node) {
  td_attrs attrs = node->attrs;
  /* Sizes and scalars are numbered as they are first asked for, which may be in a statement that is skipped. */
  if (node->op == TD_OP_SIZE) return mix_text(hash, b->signature->sizes[attrs.index].name);
  if (node->op == TD_OP_SCALAR) return mix_text(hash, b->signature->scalars[attrs.index].name);
  hash = mix_text(mix_text(hash, attrs.text), node->op == TD_OP_BLOCK ? node->name : NULL);
  attrs.text = NULL, attrs.transforms = NULL;
  if (node->op == TD_OP_LOAD) attrs.epoch = 0;
  return mix_words(hash, &attrs, sizeof attrs);
}

uint64_t td_digest(const td_builder *b, const td_node *node) {
  uint64_t hash = mix_attributes(b, mix_words(node->op, &node->type, sizeof node->type), node);
  for (int i = 0; i < node->arg_count; i++) hash = td_mix(hash, node->args[i] ? b->nodes[node->args[i]->id].digest : 0);
  if (td_ops[node->op].op_class == TD_PURE) return hash;
  return td_mix(td_mix(hash, (uint64_t)b->op_count), (uint64_t)b->open[b->depth].first_op);
}

static void need_count(td_builder *b, int count) {
  if (b->op_count == count) return;
  if (b->op_count < count) b->loc = b->first_ops[b->op_count].loc;
  td_reject(b, "the traces differ");
}

void td_count_op(td_builder *b, const td_node *node) {
  uint64_t digest = td_digest(b, node);
  if (!b->retrace) TD_PUSH(b->arena, b->first_ops, b->op_count) = (td_first_op){.digest = digest, b->loc, b->entry};
  else if (b->op_count == b->first_op_count || b->first_ops[b->op_count++].digest != digest)
    td_reject(b, "the traces differ");
}

static td_first_op *innermost_statement(const td_builder *b) { return &b->first_ops[b->open[b->depth].opener]; }

static bool is_in_else(const td_builder *b) {
  const td_region *region = b->open[b->depth].region;
  return region->owner->op == TD_OP_IF && region == region->owner->other;
}

static bool is_chosen(variation how, const td_first_op *statement) {
  if (!how.group) return statement->number <= how.last;
  return statement->number % how.group <= how.last &&
         statement->first_inside / how.group == statement->number / how.group;
}

bool td_skips_part(td_builder *b) {
  if (b->error.status) return false;
  td_first_op *statement = innermost_statement(b);
  bool is_else = is_in_else(b);
  if (!b->retrace && !is_else) statement->first_inside = b->statement_count;
  if (!b->retrace || !is_chosen(b->retrace->how, statement)) return false;
  td_node *owner = b->open[b->depth].region->owner;
  if (owner->op == TD_OP_IF && is_else != b->retrace->how.skips_else) return false;
  if (!is_else && owner->op != TD_OP_IF) td_switch_to(b, owner->body);
  b->op_count = statement->ends[is_else];
  b->retrace->suspect = statement;
  return true;
}

void td_end_part(td_builder *b) {
  if (b->error.status || b->retrace || !b->depth) return;
  td_first_op *statement = innermost_statement(b);
  bool is_else = is_in_else(b);
  statement->ends[is_else] = b->op_count;
  if (is_else || b->open[b->depth].region->owner->op != TD_OP_IF) statement->number = b->statement_count++;
}

/* Loops inside one that repeats were repeated in its first pass. */
static bool repeat(td_builder *b, td_val *region) {
  struct td_open_region *open = &b->open[b->depth];
  td_node *loop = open->region->owner;
  if (loop->op == TD_OP_IF || (b->retrace->is_repeating && !open->passes)) return false;
  need_count(b, innermost_statement(b)->ends[0]);
  int ops = b->op_count - open->opener;
  b->retrace->is_repeating = ++open->passes < LEAST_PASSES || open->passes * ops < LEAST_OPS;
  if (!b->retrace->is_repeating) return false;
  b->retrace->suspect = innermost_statement(b);
  b->op_count = open->opener + 1;
  td_switch_to(b, loop->op == TD_OP_WHILE ? loop->other : loop->body);
  *region = td_val_of(b, loop);
  return true;
}

bool td_repeats_part(td_builder *b, td_val *region) {
  if (!b->retrace || !b->retrace->how.repeats || !b->depth) return false;
  TD_ENTER(b, b->loc, "kernel", false);
  return repeat(b, region);
}

static void finish(td_builder *b) {
  TD_ENTER(b, b->loc, "kernel", );
  need_count(b, b->first_op_count);
}

typedef struct outcome {
  td_status status;
  const td_first_op *suspect;
  int line; /* of the first op that differs */
} outcome;

static outcome retrace(const td_builder *first, const td_kernel_desc *kernel, variation how) {
  td_arena arena = {0};
  td_retrace state = {.how = how};
  td_builder b = {.arena = &arena,
                  .args = first->args,
                  .user = first->user,
                  .retrace = &state,
                  .first_ops = first->first_ops,
                  .first_op_count = first->first_op_count};
  td_run_body(&b, kernel);
  finish(&b);
  td_arena_free(&arena);
  return (outcome){b.error.status, state.suspect, b.loc.line};
}

static outcome skip_up_to(const td_builder *first, const td_kernel_desc *kernel, int group, int last) {
  outcome found = retrace(first, kernel, (variation){.group = group, .last = last});
  return found.status ? found : retrace(first, kernel, (variation){.group = group, .last = last, .skips_else = true});
}

/* Each op must be traced once with all the statements ahead of it skipped. Where there are many, they are skipped a
   group at a time, and then in all groups at once. */
static outcome first_difference(const td_builder *first, const td_kernel_desc *kernel) {
  int count = first->statement_count, group = count <= FEW_STATEMENTS ? 1 : (int)sqrt(count);
  outcome found = {0};
  for (int last = 0; last < group - 1 && !found.status; last++) found = skip_up_to(first, kernel, group, last);
  for (int end = group; end < count + group && !found.status; end += group)
    found = skip_up_to(first, kernel, 0, end - 1);
  return found.status ? found : retrace(first, kernel, (variation){.last = -1, .repeats = true});
}

static _Noreturn void report(td_builder *b, const outcome *found) {
  const td_first_op *suspect = found->suspect;
  if (found->status == TD_ERR_MEMORY) longjmp(b->guard, TD_ERR_MEMORY);
  if (suspect) td_begin_entry(b, suspect->loc, suspect->entry);
  if (!suspect)
    td_reject(b,
              "line %d is traced differently each time that the body runs; keep the kernel's state in a td_var and not "
              "in a static variable, or call td_trace_once if the body draws its kernel",
              found->line);
  td_reject(b,
            "its statement assigns to a C variable that line %d depends on, but C cannot follow the kernel's branches "
            "and loops; keep the state in a td_var",
            found->line);
}

static void check(td_builder *b, const td_kernel_desc *kernel) {
  outcome found = first_difference(b, kernel);
  if (!found.status) return;
  outcome unchanged = retrace(b, kernel, (variation){.last = -1});
  report(b, unchanged.status ? &unchanged : &found);
}

void td_check_statements(td_builder *b, const td_kernel_desc *kernel) {
  if (b->is_traced_once || !b->statement_count) return;
  TD_ENTER(b, (td_loc){0}, "kernel", );
  check(b, kernel);
}

void td_trace_once(td_builder *b) {
  if (b) b->is_traced_once = true;
}
