/* TANDEM_MODE=diff: an unchanged program has its calls on devices compared with the interpreter. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "runtime/launch.h"
#include "tools/diff/diff.h"

int64_t td_shadow_period(const char *mode) {
  if (!mode || strncmp(mode, "diff", 4) != 0) return 0;
  if (!mode[4]) return 1;
  char *end;
  long long period = strtoll(mode + 5, &end, 10);
  return mode[4] == ':' && !*end && period > 0 ? period : 0;
}

static int64_t period;
static pthread_once_t period_read = PTHREAD_ONCE_INIT;
static _Atomic int64_t calls;

static void read_period(void) { period = td_shadow_period(td_environment("TANDEM_MODE")); }

td_status td_run_shadowed(const td_resolved *call, const void *unused, td_error *err) {
  (void)unused;
  pthread_once(&period_read, read_period);
  if (!period || !call->device->driver || td_is_capturing(call) || calls++ % period) return td_run(call, err);
  char folder[4096];
  const char *dump = td_environment("TANDEM_DUMP");
  if (dump) snprintf(folder, sizeof folder, "%s/difference", dump);
  return td_diff_resolved(call, &(td_diff_options){.reproducer = dump ? folder : NULL}, err);
}
