#include "tools/tune/choice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/base/system.h"
#include "runtime/cache.h"
#include "runtime/options.h"
#include "tools/tune/space.h"

/* A file that is in use. */
typedef struct td_tuning_table {
  struct td_tuning_table *older;
  td_tuning_records records;
  td_arena arena;
} td_tuning_table;

static _Atomic(td_tuning_table *) tables;
static atomic_bool environment_read;
static _Atomic uint64_t epoch;

uint64_t td_tuning_epoch(void) { return epoch; }

static const char *target_of(const td_device *device) {
  return device->info.target ? device->info.target : device->info.mode;
}

static const char *trace_hash(td_arena *arena, const td_instance *instance) {
  td_text text = {.arena = arena};
  td_trace_text(&text, instance->trace.ir, false);
  return td_arena_format(arena, "%016" PRIx64, td_hash_bytes(TD_HASH_START, text.data, text.length));
}

static int size_named(const td_signature *signature, const char *name) {
  for (int n = 0; n < signature->size_count; n++)
    if (!strcmp(signature->sizes[n].name, name)) return n;
  return -1;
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
    int index = size_named(signature, name);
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
    td_key_size size = {size_named(signature, word), td_log2_up(strtoll(bound + 2, NULL, 10))};
    if (size.index < 0) return false;
    TD_PUSH(arena, choice->sizes, choice->size_count) = size;
  }
  return true;
}

/* A record that does not suit the trace is passed over. */
static td_choice *with_choice(td_arena *arena, const td_instance *instance, const td_tuning_record *record,
                              td_choice *older) {
  td_choice *choice = TD_NEW(arena, td_choice, 1);
  choice->older = older;
  choice->target = td_arena_string(arena, record->columns[TD_COLUMN_TARGET]);
  choice->device = td_arena_string(arena, record->columns[TD_COLUMN_DEVICE]);
  choice->text = td_arena_string(arena, record->columns[TD_COLUMN_CONFIG]);
  choice->bucket = td_arena_string(arena, record->columns[TD_COLUMN_BUCKET]);
  if (!read_bucket(arena, instance->trace.ir->signature, choice)) return older;
  choice->config = choice->asked;
  choice->params = td_apply_config(arena, choice->text, &instance->trace, &choice->config);
  return choice->params ? choice : older;
}

td_choice *td_choices_from(td_arena *arena, const td_instance *instance, const td_tuning_records *records,
                           td_choice *older) {
  const char *hash = trace_hash(arena, instance);
  const td_tuning_record *items = records->items;
  for (int first = 0, end; first < records->count; first = end) {
    const td_tuning_record *best = NULL;
    td_trial trial, fastest = {0};
    for (end = first; end < records->count && td_same_bucket(&items[first], &items[end]); end++) {
      td_read_result(items[end].columns[TD_COLUMN_RESULT], &trial);
      if (trial.outcome != TD_TRIAL_TIMED || (best && trial.seconds >= fastest.seconds)) continue;
      best = &items[end];
      fastest = trial;
    }
    if (best && !strcmp(best->columns[TD_COLUMN_TRACE], hash)) older = with_choice(arena, instance, best, older);
  }
  return older;
}

/* Takes in the tables up to `table` that the instance has not seen, the oldest first. */
static void catch_up(td_instance *instance, const td_tuning_table *table) {
  if (table == instance->tables_seen) return;
  catch_up(instance, table->older);
  instance->choices = td_choices_from(&instance->arena, instance, &table->records, instance->choices);
  instance->tables_seen = table;
}

typedef struct update {
  td_instance *instance;
  const td_tuning_record *record; /* to add, or NULL to catch up with the tables */
} update;

static td_status update_choices(td_arena *arena, void *user, td_error *err) {
  (void)err;
  const update *u = user;
  if (u->record) u->instance->choices = with_choice(arena, u->instance, u->record, u->instance->choices);
  else catch_up(u->instance, tables);
  return TD_OK;
}

static td_status update_locked(td_instance *instance, const td_tuning_record *record, td_error *err) {
  pthread_mutex_lock(&instance->lock);
  td_status status = td_guarded(&instance->arena, update_choices, &(update){instance, record}, err);
  pthread_mutex_unlock(&instance->lock);
  return status;
}

static td_status use_file(const char *path, bool must_exist, td_error *err) {
  td_tuning_table *table = malloc(sizeof *table);
  if (!table) return td_out_of_memory(err);
  *table = (td_tuning_table){.older = tables};
  td_status status = td_read_records(&table->arena, path, must_exist, &table->records, err);
  if (status) {
    td_arena_free(&table->arena);
    free(table);
    return status;
  }
  while (!atomic_compare_exchange_weak(&tables, &table->older, table)) continue;
  epoch++;
  return TD_OK;
}

/* The file need not exist yet, since td_tune makes it. Threads that race here read it twice, which does no harm. */
static td_status read_environment(td_error *err) {
  const char *path = environment_read ? NULL : td_environment("TANDEM_TUNING");
  td_status status = path ? use_file(path, false, err) : TD_OK;
  if (!status && !environment_read) environment_read = true;
  return status;
}

td_status td_use_tuning(const char *path, td_error *err) {
  if (!path) return td_fail(err, TD_ERR_ARGUMENT, "td_use_tuning: the path is NULL");
  td_status status = read_environment(err);
  return status ? status : use_file(path, true, err);
}

void td_forget_tuning_files(void) {
  for (td_tuning_table *table = atomic_exchange(&tables, NULL), *older; table; table = older) {
    older = table->older;
    td_arena_free(&table->arena);
    free(table);
  }
  environment_read = false;
}

static bool serves(const td_choice *choice, const td_resolved *call) {
  for (int n = 0; n < choice->size_count; n++)
    if (td_log2_up(call->binding.sizes[choice->sizes[n].index]) != choice->sizes[n].power) return false;
  return !memcmp(&choice->asked, &call->config, sizeof call->config) &&
         !strcmp(choice->target, target_of(call->device)) && !strcmp(choice->device, call->device->info.name);
}

td_status td_choice_for(const td_resolved *call, const td_choice **choice, td_error *err) {
  td_status status = read_environment(err);
  if (!status && call->instance->tables_seen != tables) status = update_locked(call->instance, NULL, err);
  *choice = status ? NULL : call->instance->choices;
  while (*choice && !serves(*choice, call)) *choice = (*choice)->older;
  return status;
}

td_status td_choose(const td_resolved *call, const td_tuning_record *record, td_error *err) {
  /* A program may tune before each call, and the list must not grow for that. */
  const td_choice *present;
  td_status status = td_choice_for(call, &present, err);
  if (status || (present && !strcmp(present->text, record->columns[TD_COLUMN_CONFIG]) &&
                 !strcmp(present->bucket, record->columns[TD_COLUMN_BUCKET])))
    return status;
  status = update_locked(call->instance, record, err);
  epoch++;
  return status;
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
