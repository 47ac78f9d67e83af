/* Launching a call whose arrays are on its device: the size of the grid, the workspace and the log. */
#ifndef TD_RUNTIME_LAUNCH_H
#define TD_RUNTIME_LAUNCH_H

#include "runtime/call.h"
#include "runtime/workspace.h"

td_status td_launch_call(const td_resolved *call, td_error *err);
/* The bytes with which a loaded variant runs at full speed; 0 if it needs no workspace. */
int64_t td_workspace_wanted(const td_resolved *call, const td_variant *variant);
bool td_is_capturing(const td_resolved *call);
/* The error for work that cannot be done while the call's stream is being captured, or TD_OK. */
td_status td_refuse_capture(const td_resolved *call, const char *work, td_error *err);

#endif
