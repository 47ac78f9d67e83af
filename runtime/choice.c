#include "runtime/choice.h"

#include <string.h>

#include "core/integer.h"

static bool serves(const td_bucket *bucket, const td_resolved *call) {
  if (bucket->device != call->device || memcmp(&bucket->config, &call->config, sizeof call->config) != 0) return false;
  for (int n = 0; n < bucket->size_count; n++)
    if (td_log2_up(call->binding.sizes[bucket->sizes[n]]) != bucket->powers[n]) return false;
  return true;
}

td_status td_choice_for(const td_resolved *call, const td_choice **choice, td_error *err) {
  (void)err;
  *choice = call->instance->choices;
  while (*choice && !serves(&(*choice)->bucket, call)) *choice = (*choice)->older;
  return TD_OK;
}

bool td_merge_args(const td_arg *params, const td_arg *args, td_arg merged[TD_MOST_MERGED_ARGS]) {
  int count = 0;
  for (const td_arg *param = params; param->name; param++) merged[count++] = *param;
  for (; args && args->name; args++) {
    if (count == TD_MOST_MERGED_ARGS - 1) return false;
    if (!td_arg_named(params, args->name)) merged[count++] = *args;
  }
  merged[count] = (td_arg){0};
  return true;
}
