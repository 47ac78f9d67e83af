/* The callbacks of td_debug that look at a running kernel. */
#ifndef TD_INTERP_WATCH_H
#define TD_INTERP_WATCH_H

#include "interp/worker.h"

typedef struct td_watcher td_watcher;

td_watcher *td_watcher_new(td_worker *worker);
/* After a step. Returns false if a callback stopped the run. */
bool td_watch(td_watcher *watcher, const td_step *step);

#endif
