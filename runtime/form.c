#include "runtime/form.h"

#include "codegen/codegen.h"
#include "core/base/guard.h"

typedef struct request {
  td_instance *instance;
  td_binding *binding;
  int64_t largest_size;
  td_boxed_form *form;
} request;

static td_status find_form(td_arena *arena, void *user, td_error *err) {
  (void)err;
  request *r = user;
  for (r->form = r->instance->forms; r->form; r->form = r->form->older)
    if (r->form->boxed->largest_size == r->largest_size && td_boxes_suit(arena, r->form->boxed, r->binding)) break;
  return TD_OK;
}

static td_status add_form(td_arena *arena, void *user, td_error *err) {
  (void)err;
  const request *r = user;
  td_boxed_form *form = TD_NEW(arena, td_boxed_form, 1);
  form->boxed = td_find_boxes(arena, r->instance->bound, r->largest_size, r->binding);
  form->older = r->instance->forms;
  r->instance->growth += form->older != NULL;
  r->instance->forms = form;
  return TD_OK;
}

td_status td_form_for(td_instance *instance, td_binding *binding, int64_t points, td_boxed_form **form, td_error *err) {
  bool is_large = points >= TD_LARGE_SIZE;
  for (int n = 0; n < instance->bound->signature->size_count; n++) is_large |= binding->sizes[n] >= TD_LARGE_SIZE;
  request r = {instance, binding, is_large ? INT64_MAX : TD_LARGE_SIZE, NULL};
  td_status status = td_with_arena(find_form, &r, err);
  if (!status && !r.form) {
    pthread_mutex_lock(&instance->lock);
    status = td_with_arena(find_form, &r, err);
    if (!status && !r.form) status = td_guarded(&instance->arena, add_form, &r, err);
    if (!status && !r.form) status = td_with_arena(find_form, &r, err);
    pthread_mutex_unlock(&instance->lock);
  }
  *form = r.form;
  return status;
}

typedef struct planning {
  const td_ir *ir;
  _Atomic(const td_interp_plan *) *plan;
} planning;

static td_status make_plan(td_arena *arena, void *user, td_error *err) {
  (void)err;
  const planning *p = user;
  if (!*p->plan) *p->plan = td_interp_prepare(arena, p->ir);
  return TD_OK;
}

td_status td_plan_for(td_instance *instance, td_boxed_form *form, const td_interp_plan **plan, td_error *err) {
  planning p = form ? (planning){form->boxed->ir, &form->plan} : (planning){instance->bound, &instance->plan};
  if ((*plan = *p.plan)) return TD_OK;
  pthread_mutex_lock(&instance->lock);
  td_status status = td_guarded(&instance->arena, make_plan, &p, err);
  pthread_mutex_unlock(&instance->lock);
  *plan = *p.plan;
  return status;
}
