#include "runtime/options.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/integer.h"
#include "core/base/system.h"
#include "core/ir/trace.h"

/* The ready operators have a few dozen. A name that does not fit counts as stated. */
static char default_names[128][32];
static atomic_int default_count;
static pthread_mutex_t adding_default = PTHREAD_MUTEX_INITIALIZER;

td_arg td_bind_default(const char *name, int64_t value) {
  for (int n = 0, count = default_count; n < count; n++)
    if (!strcmp(default_names[n], name)) return td_bind_int(default_names[n], value);
  size_t bytes = strlen(name) + 1;
  pthread_mutex_lock(&adding_default);
  if (default_count < TD_COUNT(default_names) && bytes <= sizeof *default_names) {
    name = memcpy(default_names[default_count], name, bytes);
    default_count++;
  }
  pthread_mutex_unlock(&adding_default);
  return td_bind_int(name, value);
}

bool td_is_default(const td_arg *arg) { return (uintptr_t)arg->name - (uintptr_t)default_names < sizeof default_names; }

bool td_asks_invariance(const td_arg *args) {
  const td_arg *arg = td_arg_named(args, TD_INVARIANT);
  return arg && (arg->kind == TD_ARG_INT || arg->kind == TD_ARG_UINT) && arg->value.i;
}

static bool is_word(const char *text, size_t length, const char *word) {
  return strlen(word) == length && !memcmp(text, word, length);
}

bool td_config_set(td_config *config, const char *name, size_t length, int value) {
#define X(field)                       \
  if (is_word(name, length, #field)) { \
    config->field = value;             \
    return true;                       \
  }
  TD_CONFIG_NUMBERS(X)
  value = value ? TD_ON : is_word(name, length, "overlap") ? TD_OFF : 0;
  TD_CONFIG_SWITCHES(X)
#undef X
  return false;
}

td_status td_check_config(const td_config *config, td_error *err) {
#define X(field)         \
  if (config->field < 0) \
    return td_fail(err, TD_ERR_ARGUMENT, "the option `" #field "` is %d; give 0, the default, or more", config->field);
  TD_CONFIG_NUMBERS(X)
#undef X
  enum { THREE_WARPGROUPS = 12 };
  if (config->warps && config->warps != THREE_WARPGROUPS && !td_is_power_of_two(config->warps))
    return td_fail(err, TD_ERR_ARGUMENT, "the option `warps` is %d, but it must be a power of two or 12",
                   config->warps);
  return TD_OK;
}

static const char *const pass_names[] = {
#define X(id, name) #name,
    TD_OPTIONAL_PASSES(X)
#undef X
};

void td_append_config(td_text *out, const td_config *config) {
#define X(field) \
  if (config->field) td_append(out, " " #field "=%d", config->field);
  TD_CONFIG_NUMBERS(X)
#undef X
#define X(field) \
  if (config->field) td_append(out, " " #field "=%d", config->field == TD_ON);
  TD_CONFIG_SWITCHES(X)
#undef X
  for (int pass = 0, count = 0; pass < TD_COUNT(pass_names); pass++)
    if (config->passes_off >> pass & 1) td_append(out, "%s%s", count++ ? "," : " off=", pass_names[pass]);
}

/* Reads names with commas or spaces between them, up to `end`. */
static td_status read_passes(const char *text, const char *end, const char *source, uint32_t *passes, td_error *err) {
  for (size_t length; (text += strspn(text, ", ")) < end; text += length) {
    length = strcspn(text, ", ");
    uint32_t found = is_word(text, length, "all") ? (1u << TD_OPTIONAL_PASS_COUNT) - 1 : 0;
    for (int pass = 0; pass < TD_COUNT(pass_names); pass++)
      if (is_word(text, length, pass_names[pass])) found = 1u << pass;
#define X(id, name) ", " #name
    if (!found)
      return td_fail(err, TD_ERR_ARGUMENT, "%s: \"%.*s\" is no pass that can be switched off; those are all%s", source,
                     (int)length, text, TD_OPTIONAL_PASSES(X));
#undef X
    *passes |= found;
  }
  return TD_OK;
}

/* "name=N", or "name" for 1. */
static bool read_setting(const char *text, size_t length, td_config *config) {
  size_t name_length = strcspn(text, " =");
  if (name_length == length) return td_config_set(config, text, length, 1);
  size_t digits = strspn(text + name_length + 1, "0123456789");
  return digits && digits < 10 && name_length + 1 + digits == length &&
         td_config_set(config, text, name_length, (int)strtol(text + name_length + 1, NULL, 10));
}

td_status td_read_config(const char *text, const char *source, td_config *config, td_error *err) {
  for (size_t length; *(text += strspn(text, " ")); text += length) {
    length = strcspn(text, " ");
    if (!strncmp(text, "off=", 4)) TD_TRY(read_passes(text + 4, text + length, source, &config->passes_off, err));
    else if (!read_setting(text, length, config))
      return td_fail(err, TD_ERR_ARGUMENT,
                     "%s: cannot read \"%.*s\"; it takes warps=N, stages=N, cluster=N, split=N, off=PASS,PASS, "
                     "overlap=0 or 1, portable, watchdog and invariant, with spaces between them",
                     source, (int)length, text);
  }
  return TD_OK;
}

static td_config forced;
static td_error forced_error;
static pthread_once_t environment_read = PTHREAD_ONCE_INIT;

static void read_environment(void) {
  const char *text = td_environment("TANDEM_CONFIG");
  if (text) td_read_config(text, "TANDEM_CONFIG", &forced, &forced_error);
}

td_status td_config_of(const td_call_options *options, td_config *config, td_error *err) {
  pthread_once(&environment_read, read_environment);
  if (forced_error.status) return td_fail(err, forced_error.status, "%s", forced_error.message);
  *config = forced;
  if ((unsigned)options->overlap > TD_OFF)
    return td_fail(err, TD_ERR_ARGUMENT, "the option `overlap` is %d; give TD_DEFAULT, TD_ON or TD_OFF",
                   (int)options->overlap);
#define X(field) \
  if (!config->field) config->field = options->field;
  TD_CONFIG_NUMBERS(X)
  TD_CONFIG_SWITCHES(X)
#undef X
  TD_TRY(td_check_config(config, err));
  const char *off = options->passes_off;
  return off ? read_passes(off, off + strlen(off), "passes_off", &config->passes_off, err) : TD_OK;
}
