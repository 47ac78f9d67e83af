/* The parts of XLA's foreign function interface, ABI 0.3, that a handler needs. They are declared here, as DLPack's
   are, so that the package builds without JAX. test_jax_calls.py holds them to the header that jaxlib installs. */
#ifndef TD_PYTHON_XLA_H
#define TD_PYTHON_XLA_H

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR = 0, XLA_MINOR = 3 };
enum { XLA_METADATA_EXTENSION = 1, XLA_SCALAR_ATTRIBUTE = 3, XLA_FAILED_PRECONDITION = 9 };

typedef struct xla_error xla_error;

typedef struct xla_extension {
  size_t size;
  int type;
  struct xla_extension *next;
} xla_extension;

/* How most structs begin. */
typedef struct xla_header {
  size_t size;
  xla_extension *extensions;
} xla_header;

typedef struct xla_version {
  xla_header header;
  int major, minor;
} xla_version;

typedef struct xla_metadata {
  size_t size;
  xla_version version;
  uint32_t traits;
} xla_metadata;

typedef struct xla_metadata_extension {
  xla_extension extension;
  xla_metadata *metadata;
} xla_metadata_extension;

typedef struct xla_buffer {
  xla_header header;
  int dtype;
  void *data;
} xla_buffer;

typedef struct xla_buffers {
  xla_header header;
  int64_t count;
  int *types;
  xla_buffer **at;
} xla_buffers;

typedef struct xla_scalar {
  int dtype;
  void *value;
} xla_scalar;

typedef struct xla_attributes {
  xla_header header;
  int64_t count;
  int *types;
  void *names;
  xla_scalar **at;
} xla_attributes;

typedef struct xla_error_request {
  xla_header header;
  const char *message;
  int code;
} xla_error_request;

typedef struct xla_stream_request {
  xla_header header;
  void *context, *stream;
} xla_stream_request;

typedef struct xla_ordinal_request {
  xla_header header;
  void *context;
  int32_t ordinal;
} xla_ordinal_request;

typedef struct xla_api {
  xla_header header;
  xla_version version;
  const void *internal;
  xla_error *(*create_error)(xla_error_request *);
  void (*unused[3])(void);
  xla_error *(*get_stream)(xla_stream_request *);
  void (*also_unused[12])(void);
  xla_error *(*get_ordinal)(xla_ordinal_request *);
} xla_api;

typedef struct xla_frame {
  xla_header header;
  const xla_api *api;
  void *context;
  int stage;
  xla_buffers operands, results;
  xla_attributes attributes;
} xla_frame;

#endif
