#include "runtime/form.h"

#include "codegen/codegen.h"
#include "core/base/guard.h"

static td_status find_form(const td_instance *instance, td_binding *binding, int64_t largest_size, td_boxed_form **form,
                           td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  for (*form = instance->forms; *form; *form = (*form)->older)
    if ((*form)->boxed->largest_size == largest_size && td_boxes_suit(arena, (*form)->boxed, binding)) break;
  return TD_OK;
}

static td_status add_form(td_instance *instance, td_binding *binding, int64_t largest_size, td_error *err) {
  TD_GUARD(&instance->arena, err);
  td_boxed_form *form = TD_NEW(&instance->arena, td_boxed_form, 1);
  form->boxed = td_find_boxes(&instance->arena, instance->bound, largest_size, binding);
  form->older = instance->forms;
  instance->growth += form->older != NULL;
  instance->forms = form;
  return TD_OK;
}

td_status td_form_for(td_instance *instance, td_binding *binding, int64_t points, td_boxed_form **form, td_error *err) {
  bool is_large = points >= TD_LARGE_GRID;
  for (int n = 0; n < instance->bound->signature->size_count; n++) is_large |= binding->sizes[n] >= TD_LARGE_SIZE;
  int64_t largest_size = is_large ? INT64_MAX : TD_LARGE_SIZE;
  td_status status = find_form(instance, binding, largest_size, form, err);
  if (status || *form) return status;
  pthread_mutex_lock(&instance->lock);
  status = find_form(instance, binding, largest_size, form, err);
  if (!status && !*form) status = add_form(instance, binding, largest_size, err);
  if (!status && !*form) status = find_form(instance, binding, largest_size, form, err);
  pthread_mutex_unlock(&instance->lock);
  return status;
}

static td_status make_plan(td_arena *arena, const td_ir *ir, _Atomic(const td_interp_plan *) *plan, td_error *err) {
  TD_GUARD(arena, err);
  if (!*plan) *plan = td_interp_prepare(arena, ir);
  return TD_OK;
}

td_status td_plan_for(td_instance *instance, td_boxed_form *form, const td_interp_plan **plan, td_error *err) {
  _Atomic(const td_interp_plan *) *kept = form ? &form->plan : &instance->plan;
  if ((*plan = *kept)) return TD_OK;
  pthread_mutex_lock(&instance->lock);
  td_status status = make_plan(&instance->arena, form ? form->boxed->ir : instance->bound, kept, err);
  pthread_mutex_unlock(&instance->lock);
  *plan = *kept;
  return status;
}
