#include "interp/watch.h"

#include "core/base/error.h"
#include "core/ir/numbering.h"
#include "core/ir/text/tile_text.h"
#include "interp/access.h"
#include "interp/findings.h"

struct td_watcher {
  td_pause pause; /* first, so that a callback's td_pause leads back here */
  td_worker *worker;
  const td_step *step;
  const td_step **step_of; /* by node id */
  td_item *items;
};

static bool is_ref(const td_node *node) { return node->op == TD_OP_WINDOW || node->op == TD_OP_SCRATCH; }

static bool is_item(const td_node *node) {
  return node && node->type.dtype && node->op != TD_OP_ARRAY && node->op != TD_OP_WRITE;
}

static td_coords shape_of(const td_worker *worker, const td_node *node) {
  td_coords shape = {node->type.rank, {0}};
  for (int d = 0; d < shape.rank; d++)
    shape.at[d] = node->op == TD_OP_WINDOW ? td_window_side(worker, node, d) : node->type.shape[d];
  return shape;
}

/* A traced value keeps its number in the .td text. What only helps to compute one, or an address, gets a second. */
static const char *numbered_name(td_arena *arena, const td_node *node) {
  const td_node *origin = node->origin;
  bool is_own_value = node->op == origin->op || td_is_access(node) || node->op == TD_OP_POINT ||
                      node->op == TD_OP_FOR ||
                      ((origin->op == TD_OP_FIRST || origin->op == TD_OP_LAST) && node->op == TD_OP_EQ);
  return is_own_value && !td_is_leaf(node) ? td_arena_format(arena, "%%%d", origin->id)
                                           : td_arena_format(arena, "%%%d.%d", origin->id, node->id);
}

td_watcher *td_watcher_new(td_worker *worker) {
  const td_interp_plan *plan = worker->run->plan;
  const td_listing *listing = worker->run->listing;
  td_watcher *watcher = TD_NEW(&worker->arena, td_watcher, 1);
  watcher->worker = worker;
  watcher->step_of = TD_NEW(&worker->arena, const td_step *, plan->ir->node_count);
  watcher->items = TD_NEW(&worker->arena, td_item, plan->ir->node_count);
  for (const td_step *step = listing->steps; step < listing->steps + listing->step_count; step++)
    if (!step->is_jump) watcher->step_of[step->id] = step;
  for (int id = 0; id < plan->ir->node_count; id++) {
    const td_node *node = plan->nodes[id];
    td_item *item = &watcher->items[id];
    *item = (td_item){.name = "", .op = "", .traced = -1};
    if (!is_item(node)) continue;
    if (is_ref(node)) item->name = td_ref_name(plan->ir->signature, node);
    else item->name = node->name ? node->name : numbered_name(&worker->arena, node);
    item->op = td_ops[node->op].name;
    item->loc = node->loc;
    item->is_ref = is_ref(node);
    item->traced = node->origin->id;
    item->dtype = node->type.dtype;
    item->shape = shape_of(worker, node);
  }
  return watcher;
}

static bool is_live(const td_watcher *watcher, int id) {
  const td_node *node = watcher->worker->run->plan->nodes[id], *here = watcher->step->node;
  if (!is_item(node) || !watcher->step_of[id] || watcher->step_of[id] > watcher->step) return false;
  if (node->op == TD_OP_FOR) return here == node || td_is_inside(here, node);
  for (; here; here = here->region->owner)
    if (here->region == node->region) return true;
  return false;
}

const td_item *td_pause_item(td_pause *pause, int item) {
  td_watcher *watcher = (td_watcher *)pause;
  if (!pause || item < 0 || item >= pause->item_count) return NULL;
  watcher->items[item].is_live = is_live(watcher, item);
  return &watcher->items[item];
}

int td_pause_find(td_pause *pause, const char *name) {
  const td_watcher *watcher = (td_watcher *)pause;
  int found = -1;
  for (int id = 0; pause && name && id < pause->item_count; id++)
    if (!strcmp(watcher->items[id].name, name) && is_live(watcher, id) &&
        (found < 0 || watcher->step_of[id] > watcher->step_of[found]))
      found = id;
  return found;
}

/* Returns false for a whole array that is too long for a tile's type. */
static bool type_of(const td_item *item, td_type *type) {
  *type = (td_type){item->dtype, item->shape.rank, {0}};
  for (int d = 0; d < type->rank; d++) {
    if (item->shape.at[d] > INT32_MAX) return false;
    type->shape[d] = (int32_t)item->shape.at[d];
  }
  return true;
}

static void copy_item(const td_watcher *watcher, int id, const td_type *type, void *to) {
  const td_step *step = watcher->step_of[id];
  const td_tile_view *tile = &watcher->worker->values[id].tile;
  td_tile_view dense = td_dense_tile(to, type);
  if (step->node->op == TD_OP_WINDOW) td_copy_window(watcher->worker, step->node, type, to);
  else if (step->node->op == TD_OP_SCRATCH && step->stored)
    td_stored_copy(step->stored, tile->data, &dense, TD_FROM_MEMORY);
  else td_copy_tile(type, &dense, tile);
}

td_status td_pause_read(td_pause *pause, int item, void *to, size_t bytes, td_error *err) {
  const td_item *about = td_pause_item(pause, item);
  td_type type;
  if (!about || !about->is_live) return td_fail(err, TD_ERR_ARGUMENT, "td_pause_read: item %d has no value here", item);
  if (!type_of(about, &type))
    return td_fail(err, TD_ERR_ARGUMENT, "td_pause_read: \"%s\" is too long; read its array", about->name);
  size_t needed = (size_t)td_type_elements(&type) * td_sizes[type.dtype];
  if (needed && (!to || bytes < needed))
    return td_fail(err, TD_ERR_ARGUMENT, "td_pause_read: \"%s\" takes %zu bytes, but there is room for %zu",
                   about->name, needed, to ? bytes : 0);
  if (needed) copy_item((td_watcher *)pause, item, &type, to);
  return TD_OK;
}

static const char *item_text(td_watcher *watcher, int item, const td_type *type) {
  td_text text = {.arena = &watcher->worker->passing};
  if (!td_type_elements(type)) return "[]";
  void *elements = td_arena_alloc(text.arena, (size_t)td_type_elements(type), td_sizes[type->dtype]);
  copy_item(watcher, item, type, elements);
  td_append_tile(&text, type, elements);
  return text.data;
}

const char *td_pause_text(td_pause *pause, int item) {
  const td_item *about = td_pause_item(pause, item);
  td_type type;
  if (!about || !about->is_live || !type_of(about, &type)) return NULL;
  jmp_buf guard;
  ((td_watcher *)pause)->worker->passing.guard = &guard;
  if (setjmp(guard)) return NULL;
  return item_text((td_watcher *)pause, item, &type);
}

static bool show_window(const td_worker *worker, const td_node *node) {
  const td_grid_run *run = worker->run;
  int operand = node->args[0]->attrs.index;
  td_window window = {.operand = run->plan->ir->signature->operands[operand].name,
                      .is_output = run->plan->ir->signature->operands[operand].is_output,
                      .loc = node->loc,
                      .point = td_grid_point(worker),
                      .start.rank = node->type.rank,
                      .shape = shape_of(worker, node),
                      .array_shape.rank = node->type.rank};
  for (int d = 0; d < node->type.rank; d++) {
    window.start.at[d] = td_window_first(worker, node, d);
    window.array_shape.at[d] = run->arrays[operand].shape[d];
  }
  return run->debug.on_window(run->debug.user, &window);
}

bool td_watch(td_watcher *watcher, const td_step *step) {
  td_worker *worker = watcher->worker;
  const td_debug *debug = &worker->run->debug;
  const td_node *node = step->node;
  if (step->is_jump || step < worker->run->listing->point) return true;
  bool carries_on = node->op != TD_OP_WINDOW || !debug->on_window || show_window(worker, node);
  if (carries_on && debug->on_op) {
    watcher->step = step;
    watcher->pause = (td_pause){.op = td_ops[node->op].name,
                                .loc = node->loc,
                                .point = td_grid_point(worker),
                                .result = node->op == TD_OP_WRITE ? step->args[TD_ACCESS_MEMORY]
                                          : is_item(node)         ? node->id
                                                                  : -1,
                                .item_count = worker->run->plan->ir->node_count};
    carries_on = debug->on_op(debug->user, &watcher->pause);
    td_arena_free(&worker->passing);
  }
  if (!carries_on) td_stop(worker, TD_ERR_CANCELLED);
  return carries_on;
}
