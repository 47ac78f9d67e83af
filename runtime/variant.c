#include "runtime/variant.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "cuda/nvrtc.h"
#include "runtime/cache.h"

static td_variant *find(td_instance *instance, const td_variant_key *key) {
  for (td_variant *v = instance->variants; v; v = v->older)
    if (v->key.device == key->device && v->key.boxed == key->boxed && v->key.target.tables == key->target.tables &&
        v->key.target.capability == key->target.capability &&
        !memcmp(&v->key.config, &key->config, sizeof key->config) &&
        !memcmp(&v->key.facts, &key->facts, sizeof key->facts))
      return v;
  return NULL;
}

static td_variant *find_or_add(td_instance *instance, const td_variant_key *key) {
  pthread_mutex_lock(&instance->lock);
  td_variant *v = find(instance, key);
  if (!v && (v = calloc(1, sizeof *v))) {
    v->key = *key;
    pthread_mutex_init(&v->building, NULL);
    v->older = instance->variants;
    instance->variants = v;
    instance->growth++;
  }
  pthread_mutex_unlock(&instance->lock);
  return v;
}

/* The preferences whose bits are set in `wanted` fill the fields that the call left open. */
static td_config with_preferences(td_config config, const td_signature *signature, unsigned wanted) {
#define X(id, field, most) \
  if (!config.field && wanted >> TD_PREFER_##id & 1) config.field = signature->preferences[TD_PREFER_##id];
  TD_PREFERENCES(X)
#undef X
  config.overlap = config.overlap == TD_ON;
  int own_split = signature->preferences[TD_PREFER_SPLIT];
  if (config.invariant) config.split = own_split ? own_split : 1;
  return config;
}

td_status td_generate_for(td_arena *arena, const td_instance *instance, const td_variant_key *key,
                          const char *print_after, td_program *program, td_error *err) {
  static const unsigned attempts[] = {~0u, ~(1u << TD_PREFER_CLUSTER),
                                      ~(1u << TD_PREFER_CLUSTER | 1u << TD_PREFER_SPLIT), 0};
  td_generate_request request = {key->boxed ? key->boxed->ir : instance->bound, key->target.tables, &key->facts,
                                 .print_after = print_after};
  td_error why = {.status = TD_ERR_UNSUPPORTED};
  for (int n = 0; n < TD_COUNT(attempts) && why.status == TD_ERR_UNSUPPORTED; n++) {
    td_config config = with_preferences(key->config, instance->bound->signature, attempts[n]);
    if (n && !memcmp(&config, &request.config, sizeof config)) continue;
    request.config = config;
    if (!td_generate(arena, &request, program, &why)) return TD_OK;
  }
  return td_fail(err, why.status, "%s", why.message);
}

static td_status generate(const td_instance *instance, td_variant *v, td_error *err) {
  const td_program *program = &v->program;
  td_error why;
  td_status status = td_generate_for(&v->arena, instance, &v->key, NULL, &v->program, &why);
  if (!status && (program->parameter_count > TD_MAX_PARAMETERS || program->formula_count > TD_MAX_PARAMETERS))
    status = td_fail(&why, TD_ERR_UNSUPPORTED, "\"%s\" needs %d parameters, and a launch holds %d; split the kernel",
                     program->entry, program->parameter_count, TD_MAX_PARAMETERS);
  if (status) {
    td_arena_free(&v->arena);
    if (status == TD_ERR_UNSUPPORTED && !v->refusal) v->refusal = strdup(why.message);
    return td_fail(err, status, "%s", why.message);
  }
  for (int n = 0; n < program->parameter_count; n++) v->has_log |= program->parameters[n].kind == TD_PARAMETER_LOG;
  TD_WALK(node, &instance->bound->top) v->prints |= v->has_log && node->op == TD_OP_PRINT;
  v->stage = TD_GENERATED;
  return TD_OK;
}

static td_status keep_report(td_variant *v, const char *log, td_error *err) {
  TD_GUARD(&v->arena, err);
  if (!v->report) v->report = td_arena_string(&v->arena, log);
  return TD_OK;
}

/* The binary is needed only until it is loaded, so it stays in a passing arena. */
static td_status compile_and_load(td_variant *v, bool loads, td_error *err) {
  TD_TEMPORARY_ARENA(passing, err);
  td_binary binary;
  td_device *device = v->key.device;
  td_device_compiler compiler;
  TD_TRY(device ? device->driver->compiler(device, &compiler, err)
                : td_nvrtc_compiler(v->key.target.capability, 0, &compiler, err));
  TD_TRY(td_compile_cached(&compiler, passing, &v->program, &binary, err));
  TD_TRY(keep_report(v, binary.log, err));
  if (loads && device) TD_TRY(device->driver->load(device, &v->program, &binary, &v->module, err));
  v->stage = v->module ? TD_LOADED : TD_COMPILED;
  return TD_OK;
}

td_status td_variant_for(td_instance *instance, const td_variant_key *key, td_build_stage stage,
                         const td_variant **variant, td_error *err) {
  td_variant *v = find(instance, key);
  if (!v && !(v = find_or_add(instance, key))) return td_out_of_memory(err);
  *variant = v;
  if (v->stage >= stage) return TD_OK;
  if (v->refusal) return td_fail(err, TD_ERR_UNSUPPORTED, "%s", v->refusal);
  pthread_mutex_lock(&v->building);
  td_status status = v->stage < TD_GENERATED ? generate(instance, v, err) : TD_OK;
  if (!status && v->stage < stage) status = compile_and_load(v, stage == TD_LOADED, err);
  pthread_mutex_unlock(&v->building);
  return status;
}

void td_free_variants(td_instance *instance) {
  for (td_variant *v = instance->variants, *older; v; v = older) {
    older = v->older;
    if (v->module) v->key.device->driver->unload(v->key.device, v->module);
    td_arena_free(&v->arena);
    pthread_mutex_destroy(&v->building);
    free(v->refusal);
    free(v);
  }
}
