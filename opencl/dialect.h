/* How OpenCL C spells what the scalar ops need. Build with -cl-fp32-correctly-rounded-divide-sqrt. */
#ifndef TD_OPENCL_DIALECT_H
#define TD_OPENCL_DIALECT_H

/* The names that core/scalar/dialect.h lists. td_f64 exists only on a device that has it. */
extern const char td_opencl_dialect[];

#endif
