/* `sim:TARGET`: a device that runs the CUDA source generated for a target on the host, and reports what would be a race
   or a hang on the GPU. docs/simulator.md describes it. */
#ifndef TD_SIM_DRIVER_H
#define TD_SIM_DRIVER_H

#include "codegen/codegen.h"
#include "device/driver.h"

td_status td_sim_open(const td_target *target, td_device **device, td_error *err);
/* Those that have been opened; NULL past the last. */
td_device *td_sim_opened(int index);

#endif
