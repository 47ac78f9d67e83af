#include "runtime/kernel.h"

#include <stdlib.h>
#include <string.h>

#include "blockspec/blockspec.h"
#include "blockspec/proofs.h"
#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/guard.h"
#include "core/ir/text/syntax.h"
#include "runtime/device.h"
#include "runtime/layer.h"
#include "runtime/options.h"
#include "runtime/warm.h"

enum { SHARED_LISTS = 61 };

typedef struct td_kept_name {
  struct td_kept_name *next;
  char text[];
} td_kept_name;

static td_kernel *new_kernel(const td_kernel_desc *desc) {
  const char *name = desc->name ? desc->name : "kernel";
  size_t bytes = strlen(name) + 1;
  td_kernel *kernel = calloc(1, sizeof *kernel + bytes);
  if (!kernel) return NULL;
  kernel->desc = *desc;
  kernel->desc.name = memcpy(kernel->name, name, bytes);
  pthread_mutex_init(&kernel->tracing, NULL);
  pthread_mutex_init(&kernel->lock, NULL);
  return kernel;
}

td_status td_kernel_create(const td_kernel_desc *desc, td_kernel **kernel, td_error *err) {
  td_kernel_desc known;
  *kernel = NULL;
  TD_TRY(td_read_options(&known, sizeof known, desc, "td_kernel_desc", err));
  if (!known.body) return td_fail(err, TD_ERR_ARGUMENT, "td_kernel_create: the kernel has no body");
  return (*kernel = new_kernel(&known)) ? TD_OK : td_out_of_memory(err);
}

void td_instance_clear(td_instance *instance) {
  td_free_variants(instance);
  td_arena_free(&instance->arena);
  pthread_mutex_destroy(&instance->lock);
}

static void free_instances(td_instance *instance) {
  for (td_instance *older; instance; instance = older) {
    older = instance->older;
    td_instance_clear(instance);
    free(instance);
  }
}

void td_kernel_free(td_kernel *kernel) {
  if (!kernel) return;
  free_instances(kernel->instances);
  for (td_kept_name *name = kernel->names, *next; name; name = next) {
    next = name->next;
    free(name);
  }
  td_layer_above.forget_kernel(kernel->layer_state);
  pthread_mutex_destroy(&kernel->tracing);
  pthread_mutex_destroy(&kernel->lock);
  td_warm_calls_free(kernel->warm);
  free(kernel);
}

const char *td_kernel_keep_name(td_kernel *kernel, const char *name) {
  size_t bytes = strlen(name) + 1;
  pthread_mutex_lock(&kernel->lock);
  td_kept_name *kept = kernel->names;
  while (kept && strcmp(kept->text, name) != 0) kept = kept->next;
  if (!kept && (kept = malloc(sizeof *kept + bytes))) {
    memcpy(kept->text, name, bytes);
    kept->next = kernel->names;
    kernel->names = kept;
  }
  pthread_mutex_unlock(&kernel->lock);
  return kept ? kept->text : NULL;
}

/* Where a trace comes from: the kernel's body and these arguments, or a text. */
typedef struct source {
  const td_kernel_desc *desc;
  const td_arg *args;
  const char *text, *file;
  size_t length;
  td_instance *instance;
} source;

static td_status trace_and_bind(const source *from, td_instance *instance, td_error *err) {
  td_arena *arena = &instance->arena;
  TD_GUARD(arena, err);
  TD_TRY(from->text ? td_trace_parse(arena, from->text, from->length, from->file, &instance->trace, err)
                    : td_trace_body(arena, from->desc, from->args, &instance->trace, err));
  instance->inferred_axes = td_infer_axes(arena, &instance->trace);
  instance->bound = td_bind_blocks(arena, instance->trace.ir);
  instance->binder = td_binder_new(arena, &instance->trace);
  return TD_OK;
}

static bool is_outgrown(const td_instance *instance) { return instance->growth >= TD_MOST_GROWTH; }

/* Returns the instances that had to make room. With the lock held, nobody can pin one that has no pin. */
static td_instance *link_instance(td_kernel *kernel, td_instance *added) {
  td_instance *dropped = NULL;
  int kept = 1;
  pthread_mutex_lock(&kernel->lock);
  added->older = kernel->instances;
  kernel->instances = added;
  for (td_instance **link = &added->older, *instance; (instance = *link);) {
    if (instance->pins || (kept < TD_MOST_TRACES && !is_outgrown(instance))) {
      kept++;
      link = &instance->older;
    } else {
      *link = instance->older;
      instance->older = dropped;
      dropped = instance;
    }
  }
  pthread_mutex_unlock(&kernel->lock);
  return dropped;
}

static td_status add_instance(td_kernel *kernel, source *from, td_error *err) {
  if (!kernel->warm) kernel->warm = td_warm_calls_new();
  td_instance *instance = from->instance = kernel->warm ? malloc(sizeof *instance) : NULL;
  if (!instance) return td_out_of_memory(err);
  const td_instance *parsed = kernel->parsed ? kernel->parsed : &(td_instance){0};
  *instance = (td_instance){.pins = 1,
                            .trace = parsed->trace,
                            .inferred_axes = parsed->inferred_axes,
                            .bound = parsed->bound,
                            .binder = parsed->binder};
  pthread_mutex_init(&instance->lock, NULL);
  td_status status = kernel->parsed ? TD_OK : trace_and_bind(from, instance, err);
  free_instances(status ? instance : link_instance(kernel, instance));
  return status;
}

/* What is found moves to the front, so a search is as long as the number of traces in use, however many are kept. */
static td_instance *find_and_pin(td_kernel *kernel, const td_arg *args) {
  pthread_mutex_lock(&kernel->lock);
  td_instance **link = &kernel->instances, *found;
  while ((found = *link) && (is_outgrown(found) || !td_trace_matches(&found->trace, args))) link = &found->older;
  if (found) {
    td_instance_pin(found);
    *link = found->older;
    found->older = kernel->instances;
    kernel->instances = found;
  }
  pthread_mutex_unlock(&kernel->lock);
  return found;
}

static td_status instance_for(td_kernel *kernel, const td_arg *args, td_instance **instance, td_error *err) {
  if ((*instance = find_and_pin(kernel, args))) return TD_OK;
  pthread_mutex_lock(&kernel->tracing);
  source from = {.desc = &kernel->desc, .args = args, .instance = find_and_pin(kernel, args)};
  td_status status = from.instance ? TD_OK : add_instance(kernel, &from, err);
  pthread_mutex_unlock(&kernel->tracing);
  if (!status) *instance = from.instance;
  return status;
}

td_status td_instance_under(td_kernel *kernel, const td_arg *args, const td_config *config, td_instance **instance,
                            td_error *err) {
  if (!config->invariant) return instance_for(kernel, args, instance, err);
  size_t count = 0;
  while (args && args[count].name) count++;
  td_arg *told = calloc(count + 2, sizeof *told);
  if (!told) return td_out_of_memory(err);
  told[0] = td_bind_int(TD_INVARIANT, 1);
  if (count) memcpy(told + 1, args, count * sizeof *args);
  td_status status = instance_for(kernel, told, instance, err);
  free(told);
  return status;
}

td_status td_kernel_parse(const char *text, size_t length, const char *file, td_kernel **kernel, td_error *err) {
  if (!(*kernel = new_kernel(&(td_kernel_desc){.size = sizeof(td_kernel_desc)}))) return td_out_of_memory(err);
  td_status status =
      add_instance(*kernel, &(source){.text = text ? text : "", .length = text ? length : 0, .file = file}, err);
  if (!status) {
    (*kernel)->parsed = (*kernel)->instances;
    (*kernel)->desc.name = td_kernel_file_signature(*kernel)->name;
    return TD_OK;
  }
  td_kernel_free(*kernel);
  *kernel = NULL;
  return status;
}

td_status td_kernel_load(const char *path, td_kernel **kernel, td_error *err) {
  char *text;
  size_t length;
  *kernel = NULL;
  td_status status = td_file_read(path, TD_MAX_TEXT, &text, &length, err);
  if (!status) status = td_kernel_parse(text, length, path, kernel, err);
  free(text);
  return status;
}

const td_signature *td_kernel_file_signature(const td_kernel *kernel) {
  return kernel->parsed ? kernel->parsed->trace.ir->signature : NULL;
}

static _Atomic(td_kernel *) shared[SHARED_LISTS];

td_kernel *td_kernel_shared(td_body_fn *body, const char *name, const void *user) {
  if (!body) return NULL;
  _Atomic(td_kernel *) *list = &shared[((uintptr_t)body + (uintptr_t)user) % SHARED_LISTS];
  for (td_kernel *first = *list, *made = NULL;;) {
    for (td_kernel *kernel = first; kernel; kernel = kernel->next_shared)
      if (kernel->desc.body == body && kernel->desc.user == user) {
        td_kernel_free(made);
        return kernel;
      }
    if (!made && !(made = new_kernel(&(td_kernel_desc){sizeof(td_kernel_desc), body, name, user}))) return NULL;
    made->next_shared = first;
    if (atomic_compare_exchange_strong(list, &first, made)) return made;
  }
}

void td_shutdown(void) {
  for (int n = 0; n < SHARED_LISTS; n++)
    for (td_kernel *kernel = atomic_exchange(&shared[n], NULL), *next; kernel; kernel = next) {
      next = kernel->next_shared;
      td_kernel_free(kernel);
    }
  td_layer_above.shutdown();
  td_release_devices();
}
