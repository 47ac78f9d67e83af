#include "ops/recent.h"

#include <stdatomic.h>

enum { RECENT_PLANS = 8, MOST_ARRAYS = 5 };

/* All that a plan depends on besides the arrays' layouts. It compares as bytes. */
typedef struct circumstances {
  const td_operator *op;
  uint64_t epoch;
  uint64_t kinds;   /* three bits for each operand */
  uint64_t sharing; /* a bit for each pair of an output and an input that start at one place */
  int64_t settings[TD_MAX_SETTINGS];
} circumstances;

typedef struct recent_plan {
  circumstances when;
  int array_count, choice_count;
  int operands[MOST_ARRAYS];
  td_array given[MOST_ARRAYS], views[MOST_ARRAYS];
  td_arg choices[TD_MAX_CHOICES];
} recent_plan;

static _Thread_local struct {
  recent_plan plans[RECENT_PLANS];
  unsigned made;
} recent;
static _Atomic uint64_t epoch;

void td_forget_plans(void) { epoch++; }

static const td_array *given_array(const td_request *request, int operand) {
  const td_arg *arg = request->given[operand];
  return arg && arg->kind == TD_ARG_ARRAY ? arg->value.array : NULL;
}

/* False if an output has no array yet. */
static bool circumstances_of(const td_request *request, circumstances *when) {
  const td_operator_info *info = &request->op->info;
  *when = (circumstances){.op = request->op, .epoch = epoch};
  memcpy(when->settings, request->settings, sizeof when->settings);
  for (int i = 0; i < info->input_count; i++)
    when->kinds = when->kinds << 3 | (request->given[i] ? request->given[i]->kind + 1 : 0);
  for (int output = info->input_count; output < info->operand_count; output++) {
    const td_array *out = given_array(request, output);
    if (!out) return false;
    for (int input = 0; input < info->input_count; input++) {
      const td_array *in = given_array(request, input);
      when->sharing = when->sharing << 1 | (in && td_same_start(in, out));
    }
  }
  return true;
}

static bool matches(const recent_plan *plan, const circumstances *when, const td_request *request) {
  if (plan->when.op != when->op || memcmp(&plan->when, when, sizeof *when) != 0) return false;
  for (int n = 0; n < plan->array_count; n++)
    if (!td_laid_out_alike(&plan->given[n], request->arrays[plan->operands[n]])) return false;
  return true;
}

bool td_recall_plan(td_request *request) {
  circumstances when;
  if (!circumstances_of(request, &when)) return false;
  const recent_plan *plan = recent.plans, *end = plan + RECENT_PLANS;
  while (plan < end && !matches(plan, &when, request)) plan++;
  if (plan == end) return false;
  for (int n = 0; n < plan->array_count; n++) {
    const td_array *given = request->arrays[plan->operands[n]];
    td_array *view = &request->plan->views[plan->operands[n]];
    *view = plan->views[n];
    view->data = given->data, view->offset = given->offset, view->device = given->device;
    request->arrays[plan->operands[n]] = view;
  }
  for (request->choice_count = 0; request->choice_count < plan->choice_count; request->choice_count++)
    request->choices[request->choice_count] = plan->choices[request->choice_count];
  return true;
}

void td_remember_plan(const td_request *request) {
  circumstances when;
  int arrays = 0;
  for (int i = 0; i < request->op->info.operand_count; i++) arrays += request->arrays[i] != NULL;
  if (arrays > MOST_ARRAYS || !circumstances_of(request, &when)) return;
  recent_plan *plan = &recent.plans[recent.made++ % RECENT_PLANS];
  plan->when = when;
  plan->array_count = 0;
  for (int i = 0; i < request->op->info.operand_count; i++) {
    if (!request->arrays[i]) continue;
    int n = plan->array_count++;
    plan->operands[n] = i, plan->given[n] = *given_array(request, i), plan->views[n] = *request->arrays[i];
  }
  plan->choice_count = request->choice_count;
  memcpy(plan->choices, request->choices, (size_t)request->choice_count * sizeof plan->choices[0]);
}
