#include "tools/tune/space.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "runtime/options.h"

#define BLANKS " \t\r\n"

/* One name with the values to try for it. */
typedef struct setting {
  const char *name;
  int *values;
  int count;
} setting;

/* Reads "name=1,2,3", and cuts `word` up. */
static bool read_setting(td_arena *arena, char *word, setting *s) {
  *s = (setting){.name = strsep(&word, "=")};
  while (word) {
    char *digits = strsep(&word, ","), *end;
    long long value = strtoll(digits, &end, 10);
    if (end == digits || *end || value < INT32_MIN || value > INT32_MAX) return false;
    TD_PUSH(arena, s->values, s->count) = (int)value;
  }
  return *s->name && s->count;
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const setting *)a)->name, ((const setting *)b)->name);
}

static td_status check_setting(const setting *s, const td_trace *trace, td_error *err) {
  if (td_trace_asked(trace, s->name)) return TD_OK;
  if (!td_config_set(&(td_config){0}, s->name, strlen(s->name), 0))
    return td_fail(
        err, TD_ERR_ARGUMENT,
        "kernel \"%s\": the space names \"%s\", which is no td_param of the kernel, nor one of warps, stages, "
        "cluster, split, portable and overlap",
        trace->ir->signature->name, s->name);
  for (int n = 0; n < s->count; n++) {
    td_config config = {0};
    td_config_set(&config, s->name, strlen(s->name), s->values[n]);
    TD_TRY(td_check_config(&config, err));
  }
  return TD_OK;
}

static void add_config(td_arena *arena, td_space *space, const char *config) {
  for (int n = 0; n < space->count; n++)
    if (!strcmp(space->configs[n], config)) return;
  TD_PUSH(arena, space->configs, space->count) = config;
}

static td_status add_product(td_arena *arena, char *text, const td_trace *trace, td_space *space, td_error *err) {
  setting settings[TD_MOST_SETTINGS];
  int count = 0, total = 1;
  for (char *rest, *word = strtok_r(text, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest), count++) {
    if (count == TD_MOST_SETTINGS)
      return td_fail(err, TD_ERR_ARGUMENT, "a config can set %d names at most", TD_MOST_SETTINGS);
    if (!read_setting(arena, td_arena_string(arena, word), &settings[count]))
      return td_fail(err, TD_ERR_ARGUMENT, "the space has \"%s\" where it needs a name and integers, as in bm=64,128",
                     word);
    TD_TRY(check_setting(&settings[count], trace, err));
    if (settings[count].count > (TD_MOST_CONFIGS - space->count) / total)
      return td_fail(err, TD_ERR_ARGUMENT, "the space has more than %d configs; tune it in parts", TD_MOST_CONFIGS);
    total *= settings[count].count;
  }
  qsort(settings, (size_t)count, sizeof *settings, by_name);
  for (int n = 1; n < count; n++)
    if (!by_name(&settings[n - 1], &settings[n]))
      return td_fail(err, TD_ERR_ARGUMENT,
                     "the space sets \"%s\" twice; list its values with commas, or separate "
                     "configs with \";\"",
                     settings[n].name);
  for (int index = 0; count && index < total; index++) {
    td_text config = {.arena = arena};
    for (int n = 0, period = total; n < count; n++) {
      period /= settings[n].count;
      td_append(&config, "%s%s=%d", n ? " " : "", settings[n].name,
                settings[n].values[index / period % settings[n].count]);
    }
    add_config(arena, space, config.data);
  }
  return TD_OK;
}

td_status td_read_space(td_arena *arena, const char *text, const td_trace *trace, td_space *space, td_error *err) {
  *space = (td_space){0};
  add_config(arena, space, TD_DEFAULT_CONFIG);
  for (char *rest = td_arena_string(arena, text ? text : ""); rest;)
    TD_TRY(add_product(arena, strsep(&rest, ";"), trace, space, err));
  if (space->count > 1) return TD_OK;
  return td_fail(err, TD_ERR_ARGUMENT, "there is nothing to tune; give a space, such as \"bm=64,128 stages=3,4\"");
}

const td_arg *td_apply_config(td_arena *arena, const char *text, const td_trace *trace, td_config *config) {
  td_arg *params = TD_NEW(arena, td_arg, TD_MOST_SETTINGS + 1);
  if (!strcmp(text, TD_DEFAULT_CONFIG)) return params;
  int count = 0;
  for (char *rest = td_arena_string(arena, text); rest;) {
    setting s;
    if (count == TD_MOST_SETTINGS || !read_setting(arena, strsep(&rest, " "), &s)) return NULL;
    if (td_trace_asked(trace, s.name)) params[count++] = td_bind_int(s.name, s.values[0]);
    else if (!td_config_set(config, s.name, strlen(s.name), s.values[0])) return NULL;
  }
  return td_check_config(config, NULL) ? NULL : params;
}
