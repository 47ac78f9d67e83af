/* Tensor maps, made by the code that a real launch runs, with a model in the place of the driver. */
#ifndef TD_SIM_TENSOR_MAP_H
#define TD_SIM_TENSOR_MAP_H

#include "sim/machine/machine.h"

/* Its `flaw` is set if cuTensorMapEncodeTiled would refuse it. */
sim_tensor_map td_sim_encode_map(const td_tensor_map *map, const td_array *array);

#endif
