#ifndef TESTS_CORE_DIALECT_KERNEL_H
#define TESTS_CORE_DIALECT_KERNEL_H

#include "tandem/base.h"

/* Uses each kind of macro, in text that is both C11 and C++20. */
TD_API void test_dialect_kernel(td_builder *b);

#endif
