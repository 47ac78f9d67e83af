/* What the files of the extension share. Unless stated, a function that fails returns false or NULL with an exception
   set. The GIL is released around every library call that may trace: a body takes it while it holds the kernel's
   lock. */
#ifndef TD_PYTHON_NATIVE_H
#define TD_PYTHON_NATIVE_H

/* Free-threaded Python has no limited API. It turns the GIL on as it imports a module that, like this, needs one. */
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030B0000
#endif
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "python/native/dlpack.h"
#include "tandem.h"

enum { TD_PY_MAX_ARRAYS = 64, TD_PY_MAX_ARGS = 256 };

/* Python's slots hold functions as object pointers, which ISO C does not foresee. */
#define TD_PY_SLOT(function) (__extension__(void *)(function))

#define TD_PY_WITHOUT_GIL(statement)            \
  do {                                          \
    PyThreadState *saved = PyEval_SaveThread(); \
    statement;                                  \
    PyEval_RestoreThread(saved);                \
  } while (0)

/* Declares strong references, or NULLs, that are released at the end of their scope, which must hold the GIL. */
#define TD_PY_OWNED __attribute__((cleanup(td_py_disown))) PyObject
static inline void td_py_disown(PyObject **object) { Py_XDECREF(*object); }

/* module.c */

/* What the Python side supplies. */
extern struct td_py_hooks {
  PyObject *error_for, *locate, *framework_of, *default_framework, *shape_type, *scalar_type, *several_kernels;
} td_py_hooks;

/* These set an exception and return false. A callback's own exception comes first, if it may be the cause. */
bool td_py_fail(const td_error *err, const char *longer_message, const td_findings *findings);
bool td_py_refuse(td_status status, const char *format, ...);
/* Sets the current exception aside while the library unwinds. */
void td_py_keep_exception(void);
/* After a success: raises a kept KeyboardInterrupt or its like. The library has got round any other. */
bool td_py_was_interrupted(void);
/* Takes over `item`, which may be NULL after a failure. */
bool td_py_append(PyObject *list, PyObject *item);
/* For the library to call with no GIL. The first lets Ctrl-C stop a call. */
bool td_py_on_progress(void *user, int64_t done, int64_t total);
void td_py_print(void *user, const char *text);

/* trace.c */

extern PyMethodDef td_py_trace_functions[];
bool td_py_add_markers(PyObject *module);
bool td_py_is_tracing(void);
/* Calls `body` with the inputs' handles, and reads the outputs from what it returns, which is then the caller's. A
   failure is kept, fails the trace and gives NULL. The caller holds the GIL. */
PyObject *td_py_trace(td_builder *b, PyObject *body, const td_val *inputs, int input_count, td_val *outputs,
                      int output_count);

/* program.c: a kernel or an operator, with its Python body. */

typedef struct td_py_program {
  PyObject ob_base;
  PyObject *name, *body;
  td_kernel *kernel;
  td_operator *op;
  int input_count;  /* of a template's body */
  int output_count; /* for a kernel, the most of any trace so far */
  bool gives_tuple;
  td_device *device; /* where its body asks to run */
} td_py_program;

extern PyTypeObject *td_py_program_type;
extern PyType_Spec td_py_program_spec;
extern PyMethodDef td_py_program_functions[];

/* arrays.c */

/* A Framework of _arrays.py, and its attributes; one that is None is NULL here. It lives as long as the process. */
#define TD_PY_FRAMEWORK_HOOKS(X) \
  X(admit) X(is_negated) X(storage_offset) X(is_grad_enabled) X(gradient_flag) X(observers) X(mark_written)

typedef struct td_py_framework {
  PyObject *object;
#define X(name) PyObject *name;
  TD_PY_FRAMEWORK_HOOKS(X)
#undef X
  const dl_exchange *exchange;
  bool has_streams, is_immutable;
  struct td_py_framework *next;
} td_py_framework;

/* The stream of a call: the current one of its first array's framework. */
typedef struct td_py_stream {
  const td_py_framework *framework; /* NULL until the first array is taken */
  PyObject *first;
  td_device *device;
  void *handle;
  bool must_wait; /* some array's memory may be reused before queued work is done */
} td_py_stream;

typedef struct td_py_array {
  td_array array;
  PyObject *object;
  const td_py_framework *framework;
  dl_versioned *versioned;
  dl_unversioned *unversioned;
  bool is_read_only, is_output, is_new;
} td_py_array;

bool td_py_open_gpu(int ordinal, td_device **device);
/* Release the array even if this fails. */
bool td_py_take_array(PyObject *object, td_py_stream *stream, td_py_array *taken);
void td_py_release_array(td_py_array *taken);
/* A dense array of this dtype and shape, of the kind and on the device of the call's first. */
PyObject *td_py_new_array(const td_py_stream *stream, const td_array *like);
PyObject *td_py_shape_of(const td_array *array);

/* call.c */

typedef struct td_py_launcher {
  PyObject ob_base;
  td_py_program *program;
  PyObject *inputs, *nones;
  PyObject *settings; /* the options point into it */
  td_call_options options;
  td_debug debug;
} td_py_launcher;

/* A GPU's array, and the copy on the host that stands in for it. Equal arrays share the copy of the first. */
typedef struct td_py_loan {
  td_array original, copy;
} td_py_loan;

typedef struct td_py_call {
  td_py_program *program;
  PyObject *nones;
  td_call_options options;
  td_debug debug;
  td_findings *findings;
  td_error err;
  td_py_stream stream;
  PyThreadState *thread; /* while the GIL is released */
  bool needs_data;
  int arg_count, array_count, output_count, loan_count;
  PyObject *out; /* as it was given, or NULL */
  int out_count, new_count;
  const char *new_outputs[TD_PY_MAX_ARRAYS + 1];
  td_py_array *outputs[TD_PY_MAX_ARRAYS];
  td_arg args[TD_PY_MAX_ARGS + 1];
  td_py_array arrays[TD_PY_MAX_ARRAYS];
  td_py_loan loans[TD_PY_MAX_ARRAYS];
} td_py_call;

extern PyType_Spec td_py_launcher_spec;

/* End the call even if this fails. */
bool td_py_begin_call(td_py_call *call, PyObject *launcher, PyObject *args, PyObject *kwargs, bool needs_data);
void td_py_end_call(td_py_call *call);
/* False, with an exception, unless the status is TD_OK and no callback failed. */
bool td_py_succeeded(td_py_call *call, td_status status);
/* The same for a library call, which it makes without the GIL. */
#define TD_PY_SUCCEEDS(call, status) ((call)->thread = PyEval_SaveThread(), td_py_retake_gil(call, status))
static inline bool td_py_retake_gil(td_py_call *call, td_status status) {
  PyEval_RestoreThread(call->thread);
  return td_py_succeeded(call, status);
}
/* The operands of the call, outputs that it lacks included; -1 for a failure. */
int td_py_operands(td_py_call *call, td_operand_info operands[TD_PY_MAX_ARRAYS]);
/* Allocates the outputs that the call lacks, and checks that the others can be written. */
bool td_py_add_outputs(td_py_call *call);
PyObject *td_py_results(const td_py_call *call);
/* If the interpreter is to run a GPU's arrays, the first puts copies in their place, and the second stores the outputs
   in the originals. Neither needs the GIL. */
td_status td_py_lend_to_interpreter(td_py_call *call);
td_status td_py_take_back(td_py_call *call);
/* Runs a call that has all its arrays, with no GIL. */
td_status td_py_run(td_py_call *call);

/* observe.c: what a framework must learn of a call. Only PyTorch asks. */

/* Whether autograd, a tracer or a mode would see an op on the call's arrays; -1 for a failure. */
int td_py_is_observed(const td_py_call *call);
/* Tells them of the call, which has its outputs and has not run. They may refuse it. */
bool td_py_announce(const td_py_call *call);
/* Bumps the version counters of the outputs that the caller gave. An exception that is set stays. */
bool td_py_mark_written(const td_py_call *call);

/* relaunch.c, inspect.c and xla.c */

extern PyMethodDef td_py_relaunch_functions[], td_py_launcher_methods[], td_py_xla_functions[];

#endif
