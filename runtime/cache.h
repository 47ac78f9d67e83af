/* The cache on disk: one checksummed file for each compiled program. It only saves time, so none of its failures is
   an error. */
#ifndef TD_RUNTIME_CACHE_H
#define TD_RUNTIME_CACHE_H

#include "codegen/codegen.h"
#include "device/driver.h"

/* The program's binary, from the cache or else from the compiler, in `arena`, whose guard must be set. */
td_status td_compile_cached(const td_device_compiler *compiler, td_arena *arena, const td_program *program,
                            td_binary *binary, td_error *err);
/* The path of `name` in the cache's folder, which is made if need be; NULL if there is no such folder. */
char *td_cache_path(td_arena *arena, const char *name);

/* FNV-1a, for names and checksums. Start with TD_HASH_START. */
#define TD_HASH_START 0xcbf29ce484222325u
uint64_t td_hash_bytes(uint64_t hash, const void *bytes, size_t size);

#endif
