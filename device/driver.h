/* What the runtime needs of a kind of device: memory, a compiler and launches. cuda/, opencl/ and sim/ fill one in. */
#ifndef TD_DEVICE_DRIVER_H
#define TD_DEVICE_DRIVER_H

#include <stdatomic.h>

#include "core/base/arena.h"
#include "core/base/dtype.h"
#include "tandem/call.h"

struct td_binding;
struct td_program;
struct td_target;

/* A launch keeps its parameters on the stack. */
enum { TD_MAX_PARAMETERS = 1024 };

/* A place in a device's memory. */
typedef struct td_pointer {
  void *data;
  int64_t offset;
} td_pointer;

/* What a device's compiler made of a program, and what it said. */
typedef struct td_binary {
  const void *data;
  size_t size;
  const char *log;
} td_binary;

/* A program that is loaded on a device. Each driver's own record starts with this. */
typedef struct td_module {
  int64_t resident_clusters; /* that the device holds at once; at least 1 */
} td_module;

typedef struct td_launch {
  const struct td_program *program;
  const struct td_binding *binding;
  const td_bits *scalars; /* the results of the program's formula */
  int64_t clusters;       /* the most that are of use; a driver may launch fewer */
  td_pointer workspace, log;
  void *stream;
} td_launch;

/* Work for a stream, to be recorded once and timed many times. */
typedef td_status td_enqueue_fn(void *user, void *stream, td_error *err);

typedef struct td_device_compiler {
  /* Its name, version and options: all that decides the binary besides the source. Empty where the compiler keeps a
     cache of its own and its binaries are not worth storing. */
  char identity[256];
  int architecture;
  const void *state; /* the compiler's own */
  /* The binary lives in `arena`, whose guard must be set. */
  td_status (*compile)(const struct td_device_compiler *compiler, td_arena *arena, const struct td_program *program,
                       td_binary *binary, td_error *err);
} td_device_compiler;

/* A NULL stream is the device's default one. Uploads and downloads return when they are done; the rest may only be
   queued. Freeing and unloading are safe while queued work still uses the memory or the module. */
typedef struct td_driver {
  bool memory_is_handle; /* an array's `data` is no address */
  /* Makes the context if there is none yet. */
  td_status (*context)(td_device *device, void **context, td_error *err);
  /* Gives back the context and all in it. The device starts again at its next use. */
  void (*release)(td_device *device);

  td_status (*alloc)(td_device *device, int64_t bytes, void **data, td_error *err);
  void (*free)(td_device *device, void *data);
  td_status (*upload)(td_device *device, void *stream, td_pointer to, const void *from, int64_t bytes, td_error *err);
  td_status (*download)(td_device *device, void *stream, void *to, td_pointer from, int64_t bytes, td_error *err);
  td_status (*copy)(td_device *device, void *stream, td_pointer to, td_pointer from, int64_t bytes, td_error *err);
  td_status (*zero)(td_device *device, void *stream, td_pointer to, int64_t bytes, td_error *err);
  td_status (*synchronize)(td_device *device, void *stream, td_error *err);

  td_status (*compiler)(td_device *device, td_device_compiler *compiler, td_error *err);
  /* The program must outlive the module. */
  td_status (*load)(td_device *device, const struct td_program *program, const td_binary *binary, td_module **module,
                    td_error *err);
  void (*unload)(td_device *device, td_module *module);
  /* Allocates nothing, and takes no lock that another module's launch would. */
  td_status (*launch)(td_device *device, td_module *module, const td_launch *launch, td_error *err);

  /* The rest is NULL on a device without graphs. */
  bool (*is_capturing)(td_device *device, void *stream);
  /* A number that no other stream has or will have. Without it, the handle serves. */
  td_status (*stream_id)(td_device *device, void *stream, uint64_t *id, td_error *err);
  /* Memory that exists between two places in a stream, and so belongs to the graph that captures them. */
  td_status (*borrow)(td_device *device, void *stream, int64_t bytes, void **data, td_error *err);
  void (*give_back)(td_device *device, void *stream, void *data);
  td_status (*record)(td_device *device, td_enqueue_fn *enqueue, void *user, void **recording, td_error *err);
  td_status (*replay)(td_device *device, void *recording, double *seconds, td_error *err);
  void (*discard)(td_device *device, void *recording);
} td_driver;

struct td_device {
  td_device_info info;
  const td_driver *driver; /* NULL for the interpreter */
  void *state;             /* the driver's */
  const struct td_target *target;
  int64_t cache_bytes;                        /* of its last level, which a fair timing must overflow */
  _Atomic(struct td_workspaces *) workspaces; /* the runtime's */
};

static inline bool td_memory_is_handle(const td_device *device) {
  return device && device->driver && device->driver->memory_is_handle;
}
/* The device whose memory holds an array, or NULL for the host's. */
static inline td_device *td_array_device(const td_array *array) {
  return array->device && array->device->driver ? array->device : NULL;
}

#endif
