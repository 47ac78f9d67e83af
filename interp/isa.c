#include "interp/isa.h"

#include <string.h>

#include "core/base/system.h"
#include "interp/interp.h"

const td_isa *td_isa_available(int index) {
  const td_isa *sets[3];
  int count = 0;
#ifdef __x86_64__
  /* Every CPU with AVX2 and FMA has F16C, which older compilers cannot ask about. */
  bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    sets[count++] = &td_isa_avx512;
  if (has_avx2) sets[count++] = &td_isa_avx2;
#endif
  sets[count++] = &td_isa_portable;
  return index < count ? sets[index] : NULL;
}

const td_isa *td_isa_chosen(void) {
  const char *wanted = td_environment("TANDEM_ISA");
  for (int n = 0; wanted && td_isa_available(n); n++)
    if (!strcmp(wanted, td_isa_available(n)->name)) return td_isa_available(n);
  return td_isa_available(0);
}

const char *td_interp_isa(void) { return td_isa_chosen()->name; }
