/* Every elementwise op at every dtype, in the common subset of C, CUDA and OpenCL C.

   The host includes this file. The build also preprocesses it with TD_SCALAR_AS_TEXT, which leaves the dialect's names
   unexpanded, and embeds the result for td_scalar_source. No function branches, so loops over them vectorise.

   A template is included once for each dtype. In it, T is the type and F(add) names the function td_add_<dtype>. */
#ifndef TD_CORE_SCALAR_FUNCTIONS_H
#define TD_CORE_SCALAR_FUNCTIONS_H

#ifndef TD_SCALAR_AS_TEXT
#include "core/scalar/dialect.h"
#endif
#include "core/scalar/dtypes.h"

typedef unsigned char td_bool;
typedef signed char td_i8;
typedef short td_i16;
typedef int td_i32;
typedef unsigned char td_u8;
typedef unsigned short td_u16;
typedef unsigned int td_u32;
typedef unsigned char td_e4m3;
typedef unsigned char td_e5m2;
typedef unsigned short td_f16;
typedef unsigned short td_bf16;
typedef float td_f32;

#define T TD_TYPE(DTYPE)
#define F(name) TD_PASTE(td_##name, TD_SUFFIX(DTYPE))
#define CAST_TO(to) TD_CAST_NAME(DTYPE, to)

/* clang-format off */
#include "core/scalar/formats.h"
#include "core/scalar/random.h"
#include "core/scalar/boolean.h"

#define DTYPE I8
#include "core/scalar/integer.h"
#define DTYPE I16
#include "core/scalar/integer.h"
#define DTYPE I32
#include "core/scalar/integer.h"
#define DTYPE I64
#include "core/scalar/integer.h"
#define DTYPE U8
#include "core/scalar/integer.h"
#define DTYPE U16
#include "core/scalar/integer.h"
#define DTYPE U32
#include "core/scalar/integer.h"
#define DTYPE U64
#include "core/scalar/integer.h"

#define DTYPE F32
#include "core/scalar/wide_float.h"
#define DTYPE F64
#include "core/scalar/wide_float.h"
#include "core/scalar/elementary.h"
#include "core/scalar/trigonometric.h"

#define DTYPE E4M3
#include "core/scalar/narrow_float.h"
#define DTYPE E5M2
#include "core/scalar/narrow_float.h"
#define DTYPE F16
#include "core/scalar/narrow_float.h"
#define DTYPE BF16
#include "core/scalar/narrow_float.h"

#include "core/scalar/bitcast.h"
/* clang-format on */

#undef T
#undef F
#undef CAST_TO

#endif
