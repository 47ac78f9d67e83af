/* A trace's boxed forms (blockspec/boxes.h). Most traces have one; the host's tests on a call may lead to others. */
#ifndef TD_RUNTIME_FORM_H
#define TD_RUNTIME_FORM_H

#include "blockspec/boxes.h"
#include "runtime/kernel.h"

typedef struct td_boxed_form {
  struct td_boxed_form *older;
  const td_boxed *boxed;
  _Atomic(const td_interp_plan *) plan; /* NULL until the interpreter first runs it */
} td_boxed_form;

/* The form for a binding, to which it adds the sizes of that form's views. It allocates nothing for a known form that
   has no tests. */
td_status td_form_for(td_instance *instance, td_binding *binding, int64_t points, td_boxed_form **form, td_error *err);
/* The interpreter's plan for a form, or with NULL for the plain one. */
td_status td_plan_for(td_instance *instance, td_boxed_form *form, const td_interp_plan **plan, td_error *err);

#endif
