/* Reading a caller's options, and the generator's config from them, from text and from the environment. */
#ifndef TD_RUNTIME_OPTIONS_H
#define TD_RUNTIME_OPTIONS_H

#include "codegen/codegen.h"
#include "core/base/options.h"
#include "core/base/text.h"
#include "tandem/call.h"

/* The fields that a td_config and a td_call_options share. */
#define TD_CONFIG_NUMBERS(X) X(warps) X(stages) X(cluster) X(split)
#define TD_CONFIG_SWITCHES(X) X(portable) X(overlap) X(watchdog) X(invariant)

/* A parameter that an operator's plan chose and its caller did not state, so that a tuning may replace it. It is told
   by the address of its name, which stays the same when a list is copied. */
td_arg td_bind_default(const char *name, int64_t value);
bool td_is_default(const td_arg *arg);

/* The options' config, with TANDEM_CONFIG over it. Its `overlap` is a td_switch until td_generate_for settles it. */
td_status td_config_of(const td_call_options *options, td_config *config, td_error *err);
/* Whether the arguments turn `invariant` on. */
bool td_asks_invariance(const td_arg *args);
/* Whether each number is in its range. */
td_status td_check_config(const td_config *config, td_error *err);
/* Appends " name=value" for each field that is not zero, in the form of TANDEM_CONFIG. */
void td_append_config(td_text *out, const td_config *config);
/* Sets the fields that such a text names. `source` starts each message. */
td_status td_read_config(const char *text, const char *source, td_config *config, td_error *err);
/* Whether `name` is one of the config's numbers or switches, such as "stages" or "overlap"; if so, sets it. */
bool td_config_set(td_config *config, const char *name, size_t length, int value);

#endif
