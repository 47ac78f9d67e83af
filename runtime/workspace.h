/* The workspaces that a device keeps for the streams that used one last. Launches on a stream run in turn, so they
   can share one. */
#ifndef TD_RUNTIME_WORKSPACE_H
#define TD_RUNTIME_WORKSPACE_H

#include "device/driver.h"

/* Where a workspace would have more bytes, fewer blocks are launched; one cluster always is. */
enum { TD_WORKSPACE_LIMIT = 256 << 20, TD_MOST_WORKSPACES = 16 };

/* Makes the launch, and those of the program's later phases. */
td_status td_launch_phases(td_device *device, td_module *module, const td_launch *first, td_error *err);
/* Launches with `bytes` of the stream's workspace. Only a launch on the same stream can make this wait, unless the
   workspace has to be made. */
td_status td_launch_in_workspace(td_device *device, td_module *module, td_launch *launch, int64_t bytes, td_error *err);
void td_free_workspaces(td_device *device);

#endif
