/* Devices and targets by name. */
#ifndef TD_RUNTIME_DEVICE_H
#define TD_RUNTIME_DEVICE_H

#include "codegen/codegen.h"
#include "device/driver.h"

typedef struct td_named_target {
  const td_target *tables;
  int capability; /* of a CUDA target; else 0 */
} td_named_target;

/* "sm_90a", "opencl" and so on. */
td_status td_find_target(const char *name, td_named_target *target, td_error *err);
/* Frees what each device that was opened holds. */
void td_release_devices(void);

#endif
