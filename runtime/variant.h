/* The cache in memory: a trace's programs, one for each target, device, config and set of facts. */
#ifndef TD_RUNTIME_VARIANT_H
#define TD_RUNTIME_VARIANT_H

#include "runtime/device.h"
#include "runtime/form.h"

/* Each needs those before it. */
typedef enum td_build_stage { TD_NOT_BUILT, TD_GENERATED, TD_COMPILED, TD_LOADED } td_build_stage;

typedef struct td_variant_key {
  td_named_target target; /* its capability counts only with no device */
  td_device *device;      /* NULL for code that will not be launched */
  const td_boxed *boxed;  /* NULL unless it rests on a test that the call passed; the generator finds the rest */
  td_config config;
  td_facts facts;
} td_variant_key;

/* What a stage made never changes once `stage` has reached it. */
typedef struct td_variant {
  struct td_variant *older;
  td_variant_key key;
  _Atomic td_build_stage stage;
  _Atomic(char *) refusal; /* why the target cannot hold it, once the generator has said so */
  td_program program;      /* TD_GENERATED */
  bool has_log;            /* TD_GENERATED: the kernel prints or asserts */
  bool prints;             /* TD_GENERATED */
  const char *report;      /* TD_COMPILED: what the compiler said */
  td_module *module;       /* TD_LOADED */
  pthread_mutex_t building;
  td_arena arena;
} td_variant;

/* Finds the variant and builds it as far as `stage`. Once it is, this allocates nothing and takes no lock. Different
   variants can be built at the same time. Of failures, only the generator's TD_ERR_UNSUPPORTED is remembered. */
td_status td_variant_for(td_instance *instance, const td_variant_key *key, td_build_stage stage,
                         const td_variant **variant, td_error *err);
/* td_generate with the kernel's own preferences, less those that the target cannot hold. Nothing keeps the program. */
td_status td_generate_for(td_arena *arena, const td_instance *instance, const td_variant_key *key,
                          const char *print_after, td_program *program, td_error *err);
void td_free_variants(td_instance *instance);

#endif
