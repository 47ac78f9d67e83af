/* The ready operators, and the lives of those that templates make. */
#include "ops/operator.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/options.h"

#define X(name) &td_##name##_operator,
static td_operator *const ready[] = {TD_READY_OPERATORS(X)};
#undef X

td_operator *td_operator_at(int index) { return index >= 0 && index < TD_COUNT(ready) ? ready[index] : NULL; }

td_operator *td_operator_named(const char *name) {
  for (int i = 0; name && i < TD_COUNT(ready); i++)
    if (td_same_name(ready[i]->info.name, name)) return ready[i];
  return NULL;
}

const td_operator_info *td_operator_describe(const td_operator *op) { return op ? &op->info : NULL; }

td_status td_read_desc(void *to, size_t size, const void *desc, const char *what, td_error *err) {
  td_error why;
  if (!desc) return td_reject_for(err, what, "the descriptor is NULL");
  return td_read_options(to, size, desc, "descriptor", &why) ? td_reject_for(err, what, "%s", why.message) : TD_OK;
}

/* Copies a string to `*at`, and moves that past it. */
static const char *keep(char **at, const char *text) {
  char *copy = *at;
  *at = stpcpy(copy, text) + 1;
  return copy;
}

td_status td_operator_clone(const td_operator *model, td_operator **op, td_error *err) {
  const td_operator_info *info = &model->info;
  size_t bytes = sizeof *model + strlen(info->name) + 1;
  for (int i = 0; i < info->operand_count; i++) {
    bytes += 2 * strlen(info->operands[i]) + sizeof "= " + 1;
    for (int earlier = 0; earlier < i; earlier++)
      if (strcmp(info->operands[earlier], info->operands[i]) == 0)
        return td_reject_for(err, info->name, "two operands are named \"%s\"", info->operands[i]);
  }
  td_operator *copy = malloc(bytes);
  if (!copy) return td_out_of_memory(err);

  *copy = *model;
  char *at = (char *)(copy + 1);
  copy->info.name = keep(&at, info->name);
  for (int i = 0; i < info->operand_count; i++) copy->info.operands[i] = keep(&at, info->operands[i]);
  copy->info.usage = at;
  for (int i = 0; i < info->operand_count; i++)
    at = stpcpy(stpcpy(at, info->operands[i]), i + 1 < info->operand_count ? "= " : "=");

  td_status status = td_kernel_new(copy->body, &copy->kernel, err, .name = copy->info.name, .user = copy);
  if (status) free(copy);
  else *op = copy;
  return status;
}

void td_operator_free(td_operator *op) {
  if (!op || !op->kernel) return;
  td_kernel_free(op->kernel);
  free(op);
}
