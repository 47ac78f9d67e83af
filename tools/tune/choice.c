#include "tools/tune/choice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/array.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/base/system.h"
#include "runtime/cache.h"
#include "runtime/options.h"
#include "runtime/warm.h"
#include "tools/tune/sizes.h"
#include "tools/tune/space.h"

enum { MOST_WINNERS = 1 << 16 };

/* The record of a bucket's fastest config. Lists have the latest first, and one for each bucket. */
typedef struct winner {
  struct winner *older;
  uint64_t serial; /* of the td_tune or the file that it came with */
  td_tuning_record record;
  char text[];
} winner;

/* A trace's `layer_state`. A kernel's is the list of what td_tune found for it, which outlasts its traces. */
typedef struct trace_state {
  const char *hash;
  _Atomic uint64_t serial; /* the winners up to this one have been taken in */
  _Atomic(td_choice *) choices;
  _Atomic(const td_size_uses *) size_uses;
} trace_state;

static void *winners_of_files;
static _Atomic uint64_t latest_serial;
static pthread_mutex_t winners_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool environment_read;

static const char *target_of(const td_device *device) {
  return device->info.target ? device->info.target : device->info.mode;
}

static const char *trace_hash(td_arena *arena, const td_instance *instance) {
  td_text text = {.arena = arena};
  td_trace_text(&text, instance->trace.ir, false);
  return td_arena_format(arena, "%016" PRIx64, td_hash_bytes(TD_HASH_START, text.data, text.length));
}

static const char *words_or(const td_text *words, const char *none) { return words->length ? words->data + 1 : none; }

td_status td_describe_bucket(td_arena *arena, const td_resolved *call, const char *key, td_tuning_record *record,
                             td_error *err) {
  const td_signature *signature = call->signature;
  td_text bucket = {.arena = arena}, sizes = {.arena = arena};
  for (int n = 0; n < signature->size_count; n++)
    td_append(&sizes, " %s=%" PRId64, signature->sizes[n].name, call->binding.sizes[n]);
  bool in_key[TD_MAX_SIZES] = {false};
  for (char *rest = key ? td_arena_string(arena, key) : NULL; rest;) {
    const char *name = strsep(&rest, ", ");
    int index = td_find_symbol(signature->sizes, signature->size_count, name);
    if (index >= 0) in_key[index] = true;
    else if (*name)
      return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": the key names \"%s\", which is none of its sizes: %s",
                     signature->name, name, words_or(&sizes, "it has none"));
  }
  for (int n = 0; n < signature->size_count; n++)
    if (!key || in_key[n])
      td_append(&bucket, " %s<=%" PRIu64, signature->sizes[n].name, (uint64_t)1 << td_log2_up(call->binding.sizes[n]));
  td_append_config(&bucket, &call->config);
  *record = (td_tuning_record){{[TD_COLUMN_KERNEL] = signature->name,
                                [TD_COLUMN_TRACE] = trace_hash(arena, call->instance),
                                [TD_COLUMN_TARGET] = target_of(call->device),
                                [TD_COLUMN_DEVICE] = call->device->info.name,
                                [TD_COLUMN_BUCKET] = words_or(&bucket, "any"),
                                [TD_COLUMN_SIZES] = words_or(&sizes, "no sizes")}};
  return TD_OK;
}

static bool read_bucket(td_arena *arena, const td_signature *signature, td_choice *choice) {
  for (char *rest = strcmp(choice->bucket, "any") ? td_arena_string(arena, choice->bucket) : NULL; rest;) {
    char *word = strsep(&rest, " "), *bound = strstr(word, "<=");
    if (!bound) {
      if (td_read_config(word, "", &choice->asked, NULL)) return false;
      continue;
    }
    *bound = 0;
    td_key_size size = {td_find_symbol(signature->sizes, signature->size_count, word),
                        td_log2_up(strtoll(bound + 2, NULL, 10))};
    if (size.index < 0) return false;
    TD_PUSH(arena, choice->sizes, choice->size_count) = size;
  }
  return true;
}

static const td_arg *read_sizes(td_arena *arena, const char *text) {
  td_arg *sizes = NULL;
  int count = 0;
  for (char *rest = td_arena_string(arena, text); rest;) {
    char *value = strsep(&rest, " ");
    const char *name = strsep(&value, "=");
    if (value) TD_PUSH(arena, sizes, count) = td_bind_int(name, strtoll(value, NULL, 10));
  }
  TD_PUSH(arena, sizes, count) = (td_arg){0};
  return sizes;
}

/* NULL for a record that does not suit the trace. */
static td_choice *choice_of(td_arena *arena, const td_instance *instance, const td_tuning_record *record) {
  td_choice *choice = TD_NEW(arena, td_choice, 1);
  choice->target = td_arena_string(arena, record->columns[TD_COLUMN_TARGET]);
  choice->device = td_arena_string(arena, record->columns[TD_COLUMN_DEVICE]);
  choice->text = td_arena_string(arena, record->columns[TD_COLUMN_CONFIG]);
  choice->bucket = td_arena_string(arena, record->columns[TD_COLUMN_BUCKET]);
  choice->checked = read_sizes(arena, record->columns[TD_COLUMN_SIZES]);
  if (!read_bucket(arena, instance->trace.ir->signature, choice)) return NULL;
  choice->config = choice->asked;
  choice->params = td_apply_config(arena, choice->text, &instance->trace, &choice->config);
  return choice->params ? choice : NULL;
}

/* The fastest record of the bucket that starts at `*at`, or NULL. It moves `*at` to the next bucket. */
static const td_tuning_record *take_fastest(const td_tuning_records *records, int *at) {
  const td_tuning_record *first = &records->items[*at], *best = NULL;
  td_trial trial, fastest = {0};
  for (; *at < records->count && td_same_bucket(first, &records->items[*at]); ++*at) {
    td_read_result(records->items[*at].columns[TD_COLUMN_RESULT], &trial);
    if (trial.outcome != TD_TRIAL_TIMED || (best && trial.seconds >= fastest.seconds)) continue;
    best = &records->items[*at];
    fastest = trial;
  }
  return best;
}

td_choice *td_choices_from(td_arena *arena, const td_instance *instance, const td_tuning_records *records,
                           td_choice *older) {
  const char *hash = trace_hash(arena, instance);
  for (int at = 0; at < records->count;) {
    const td_tuning_record *best = take_fastest(records, &at);
    td_choice *choice = best && !strcmp(best->columns[TD_COLUMN_TRACE], hash) ? choice_of(arena, instance, best) : NULL;
    if (!choice) continue;
    choice->older = older;
    older = choice;
  }
  return older;
}

void td_free_winners(void *list) {
  for (winner *w = list, *older; w; w = older) {
    older = w->older;
    free(w);
  }
}

static winner *new_winner(const td_tuning_record *record) {
  size_t bytes = sizeof(winner);
  for (int column = 0; column < TD_TUNING_COLUMNS; column++) bytes += strlen(record->columns[column]) + 1;
  winner *w = calloc(1, bytes);
  char *text = w ? w->text : NULL;
  for (int column = 0; w && column < TD_TUNING_COLUMNS; column++) {
    w->record.columns[column] = text;
    text = stpcpy(text, record->columns[column]) + 1;
  }
  return w;
}

static bool has_bucket(const winner *list, const td_tuning_record *record) {
  while (list && !td_same_bucket(&list->record, record)) list = list->older;
  return list;
}

/* Puts `added` ahead of `*list`, and drops what they replace, and the oldest of too many. */
static void publish(void **list, winner *added) {
  pthread_mutex_lock(&winners_lock);
  winner *kept = NULL, **end = &kept;
  int count = 0;
  for (winner *w = *list, *older; w; w = older) {
    older = w->older;
    w->older = NULL;
    if (has_bucket(added, &w->record) || ++count > MOST_WINNERS) free(w);
    else *end = w, end = &w->older;
  }
  for (end = &added; *end; end = &(*end)->older) (*end)->serial = latest_serial + 1;
  *end = kept;
  *list = added;
  latest_serial++;
  pthread_mutex_unlock(&winners_lock);
  td_forget_warm_calls();
}

static td_status publish_file(const td_tuning_records *records, td_error *err) {
  winner *added = NULL;
  for (int at = 0; at < records->count;) {
    const td_tuning_record *best = take_fastest(records, &at);
    if (!best) continue;
    winner *w = new_winner(best);
    if (!w) {
      td_free_winners(added);
      return td_out_of_memory(err);
    }
    w->older = added;
    added = w;
  }
  if (added) publish(&winners_of_files, added);
  return TD_OK;
}

static td_status use_file(const char *path, bool must_exist, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_tuning_records records;
  TD_TRY(td_read_records(arena, path, must_exist, &records, err));
  return publish_file(&records, err);
}

/* The file need not exist yet, since td_tune makes it. Threads that race here read it twice, which does no harm. */
static td_status read_environment(td_error *err) {
  const char *path = environment_read ? NULL : td_environment("TANDEM_TUNING");
  if (path) TD_TRY(use_file(path, false, err));
  if (!environment_read) environment_read = true;
  return TD_OK;
}

td_status td_use_tuning(const char *path, td_error *err) {
  if (!path) return td_fail(err, TD_ERR_ARGUMENT, "td_use_tuning: the path is NULL");
  TD_TRY(read_environment(err));
  return use_file(path, true, err);
}

void td_forget_tuning_files(void) {
  td_free_winners(winners_of_files);
  winners_of_files = NULL;
  latest_serial = 0;
  environment_read = false;
}

static trace_state *state_of(td_instance *instance) {
  if (!instance->layer_state) instance->layer_state = TD_NEW(&instance->arena, trace_state, 1);
  return instance->layer_state;
}

/* Takes in the winners, of the kernel and of files, that came since the trace last looked. */
static td_status catch_up(const td_kernel *kernel, td_instance *instance, td_error *err) {
  td_arena *arena = &instance->arena;
  TD_GUARD(arena, err);
  trace_state *state = state_of(instance);
  if (!state->hash) state->hash = trace_hash(arena, instance);
  td_choice *choices = NULL, **end = &choices;
  for (const winner *own = kernel->layer_state, *filed = winners_of_files; own || filed;) {
    const winner **later = !filed || (own && own->serial > filed->serial) ? &own : &filed, *w = *later;
    if (w->serial <= state->serial) break;
    *later = w->older;
    if (strcmp(w->record.columns[TD_COLUMN_TRACE], state->hash) != 0) continue;
    instance->growth += state->serial != 0;
    if ((*end = choice_of(arena, instance, &w->record))) end = &(*end)->older;
  }
  *end = state->choices;
  state->choices = choices;
  state->serial = latest_serial;
  return TD_OK;
}

static td_status find_size_uses(td_instance *instance) {
  TD_GUARD(&instance->arena, NULL);
  trace_state *state = state_of(instance);
  if (!state->size_uses) state->size_uses = td_find_size_uses(&instance->arena, instance->bound);
  return TD_OK;
}

static bool is_in_bucket(const td_choice *choice, const td_resolved *call) {
  for (int n = 0; n < choice->size_count; n++)
    if (td_log2_up(call->binding.sizes[choice->sizes[n].index]) != choice->sizes[n].power) return false;
  return !memcmp(&choice->asked, &call->config, sizeof call->config) &&
         !strcmp(choice->target, target_of(call->device)) && !strcmp(choice->device, call->device->info.name);
}

/* The latest choice for the call's bucket, or NULL. It takes a lock only when something new has been tuned. */
static td_status find_choice(const td_kernel *kernel, const td_resolved *call, const td_choice **choice,
                             td_error *err) {
  td_status status = read_environment(err);
  const trace_state *state = call->instance->layer_state;
  if (!status && latest_serial != (state ? state->serial : 0)) {
    pthread_mutex_lock(&call->instance->lock);
    pthread_mutex_lock(&winners_lock);
    status = catch_up(kernel, call->instance, err);
    pthread_mutex_unlock(&winners_lock);
    pthread_mutex_unlock(&call->instance->lock);
  }
  state = call->instance->layer_state;
  *choice = status || !state ? NULL : state->choices;
  while (*choice && !is_in_bucket(*choice, call)) *choice = (*choice)->older;
  return status;
}

td_status td_choose(td_kernel *kernel, const td_resolved *call, const td_tuning_record *record, td_error *err) {
  /* A program may tune before each call, and its warm calls must not be forgotten for that. */
  const td_choice *present;
  TD_TRY(find_choice(kernel, call, &present, err));
  if (present && !strcmp(present->text, record->columns[TD_COLUMN_CONFIG]) &&
      !strcmp(present->bucket, record->columns[TD_COLUMN_BUCKET]))
    return TD_OK;
  winner *w = new_winner(record);
  if (!w) return td_out_of_memory(err);
  publish(&kernel->layer_state, w);
  return TD_OK;
}

const char *td_overridden_name(const td_arg *params, const td_config *config, const td_arg *args,
                               const td_config *asked) {
#define X(field) \
  if (asked->field && asked->field != config->field) return #field;
  TD_CONFIG_NUMBERS(X)
  TD_CONFIG_SWITCHES(X)
#undef X
  for (const td_arg *param = params; param->name; param++) {
    const td_arg *arg = td_arg_named(args, param->name);
    if (!arg || td_is_default(arg)) continue;
    if (arg->kind == TD_ARG_FLOAT ? arg->value.f != (double)param->value.i : arg->value.i != param->value.i)
      return param->name;
  }
  return NULL;
}

bool td_same_arrays(const td_resolved *a, const td_resolved *b) {
  bool same = td_same_operands(a->signature, b->signature);
  for (int n = 0; same && n < a->signature->operand_count; n++)
    same = td_same_extents(a->binding.arrays[n], b->binding.arrays[n]);
  return same;
}

int64_t td_checked_size(const td_choice *choice, const char *name) {
  const td_arg *size = td_arg_named(choice->checked, name);
  return size ? size->value.i : -1;
}

static bool has_checked_sizes(const td_choice *choice, const td_resolved *tuned) {
  int64_t checked[TD_MAX_SIZES];
  for (int n = 0; n < tuned->signature->size_count; n++)
    checked[n] = td_checked_size(choice, tuned->signature->sizes[n].name);
  const trace_state *state = tuned->instance->layer_state;
  if (!state || !state->size_uses) {
    pthread_mutex_lock(&tuned->instance->lock);
    td_status status = find_size_uses(tuned->instance);
    pthread_mutex_unlock(&tuned->instance->lock);
    if (status) return false;
  }
  state = tuned->instance->layer_state;
  return td_is_like_checked(state->size_uses, &tuned->binding, checked);
}

/* A choice was checked at one size of its bucket, and on one layout. */
static bool suits(const td_choice *choice, const td_resolved *stated, const td_resolved *tuned) {
  bool is_other_trace = tuned->instance != stated->instance;
  if (is_other_trace && !(td_same_arrays(stated, tuned) && has_checked_sizes(choice, tuned))) return false;
  const td_variant *variant;
  return !tuned->device->driver || td_resolved_variant(tuned, NULL, TD_GENERATED, &variant, NULL) != TD_ERR_UNSUPPORTED;
}

td_status td_follow_tuning(td_kernel *kernel, const td_arg *args, td_purpose purpose, td_resolved *call,
                           td_error *err) {
  const td_choice *choice;
  TD_TRY(find_choice(kernel, call, &choice, err));
  if (!choice || !strcmp(choice->text, TD_DEFAULT_CONFIG)) return TD_OK;
  td_arg merged[TD_MOST_MERGED_ARGS];
  if (td_overridden_name(choice->params, &choice->config, args, &call->config) ||
      !td_merge_args(choice->params, args, merged))
    return TD_OK;
  td_resolved tuned;
  td_resolved_copy(&tuned, call);
  tuned.config = choice->config;
  if (td_resolve_as_stated(kernel, merged, purpose, &tuned, NULL) || !suits(choice, call, &tuned)) {
    td_release(&tuned);
    return TD_OK;
  }
  td_release(call);
  td_resolved_copy(call, &tuned);
  return TD_OK;
}

bool td_same_operands(const td_signature *a, const td_signature *b) {
  if (a->operand_count != b->operand_count) return false;
  for (const td_operand *x = a->operands, *y = b->operands; x < a->operands + a->operand_count; x++, y++)
    if (strcmp(x->name, y->name) != 0 || x->dtype != y->dtype || x->rank != y->rank || x->is_output != y->is_output ||
        x->alias != y->alias)
      return false;
  return true;
}

bool td_merge_args(const td_arg *params, const td_arg *args, td_arg merged[TD_MOST_MERGED_ARGS]) {
  int count = 0;
  for (; args && args->name; args++) {
    if (count == TD_MOST_MERGED_ARGS - TD_MOST_SETTINGS - 1) return false;
    if (!td_arg_named(params, args->name)) merged[count++] = *args;
  }
  while ((merged[count++] = *params++).name) continue;
  return true;
}
