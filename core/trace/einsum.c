/* Einstein's notation for two tiles, as transposes and reshapes around one dot. */
#include <ctype.h>
#include <string.h>

#include "core/ir/scalar.h"
#include "core/trace/builder.h"

/* A letter for each axis. Those that an ellipsis stands for are '1' for the last, '2' for the one before, and so on. */
typedef struct term {
  td_node *tile;
  char labels[2 * TD_MAX_RANK + 1];
} term;

static bool has(const term *t, char label) { return strchr(t->labels, label) != NULL; }
static int axis_of(const term *t, char label) { return (int)(strchr(t->labels, label) - t->labels); }
static int32_t side_of(const term *t, char label) { return t->tile->type.shape[axis_of(t, label)]; }
static void append(term *t, char label) { t->labels[strlen(t->labels)] = label; }

static int count_letters(const char *text) {
  int count = 0;
  for (; *text && *text != ',' && *text != '-'; text++) count += isalpha((unsigned char)*text) != 0;
  return count;
}

/* Reads up to a comma, an arrow or the end, and returns where that is. */
static const char *read_labels(td_builder *b, const char *text, int unnamed, term *t) {
  td_need_count(b, "axes", count_letters(text) + (int)td_larger(unnamed, 0), TD_MAX_RANK);
  for (bool has_ellipsis = false; *text && *text != ',' && *text != '-'; text++) {
    if (!has_ellipsis && strncmp(text, "...", 3) == 0) {
      for (; unnamed > 0; unnamed--) append(t, (char)('0' + unnamed));
      has_ellipsis = true, text += 2;
    } else if (isalpha((unsigned char)*text)) {
      append(t, *text);
    } else if (*text != ' ') {
      td_reject(b, "\"%.20s\" is no label; write letters, as in \"mk,nk->mn\"", text);
    }
  }
  if (unnamed && !t->tile) td_reject(b, "the result needs \"...\" too, for the axes that have no letter");
  if (unnamed)
    td_reject(b, "\"%s\" must name each axis of a tile that is %s", t->labels, td_shape_text(b->arena, &t->tile->type));
  return text;
}

static void drop_axis(td_builder *b, term *t, int axis) {
  td_type type = t->tile->type;
  for (int d = axis; d < type.rank; d++) {
    type.shape[d] = d + 1 < type.rank ? type.shape[d + 1] : 0;
    t->labels[d] = t->labels[d + 1];
  }
  type.rank--;
  t->tile = td_reshaped(b, t->tile, &type);
}

/* Where a label is repeated, the diagonal. A maximum over the other axis picks it out exactly. */
static void take_diagonals(td_builder *b, term *t) {
  for (int axis = t->tile->type.rank - 1; axis > 0; axis--) {
    int first = axis_of(t, t->labels[axis]);
    if (first == axis) continue;
    const td_type *type = &t->tile->type;
    if (type->shape[first] != type->shape[axis]) td_reject(b, "the axes named %c differ in length", t->labels[axis]);
    td_node *is_on = td_binary_op(b, TD_OP_EQ, td_index_along(b, type, first), td_index_along(b, type, axis));
    td_node *least = td_constant(b, type->dtype, td_identity(TD_OP_MAX, type->dtype));
    t->tile =
        td_fold_axes(b, TD_OP_REDUCE, TD_OP_MAX, td_elementwise_op(b, TD_OP_SELECT, is_on, t->tile, least), 1u << axis);
    drop_axis(b, t, axis);
  }
}

/* A side of 1 broadcasts, so it is as if the tile lacked that label. */
static void drop_broadcasts(td_builder *b, term *t, const term *other) {
  for (int axis = t->tile->type.rank - 1; axis >= 0; axis--) {
    char label = t->labels[axis];
    if (!has(other, label) || side_of(t, label) == side_of(other, label) || side_of(other, label) == 1) continue;
    if (side_of(t, label) != 1)
      td_reject(b, "an axis named %c has %d elements in one tile and %d in the other", isalpha(label) ? label : '.',
                side_of(t, label), side_of(other, label));
    drop_axis(b, t, axis);
  }
}

static td_node *in_order(td_builder *b, const term *t, const term *order) {
  int axes[TD_MAX_RANK], rank = t->tile->type.rank;
  for (int axis = 0; axis < rank; axis++) axes[axis] = axis_of(t, order->labels[axis]);
  return rank ? td_permuted(b, t->tile, axes, rank) : t->tile;
}

/* The batch's axes, and then one axis for all the `rows` and one for all the `columns`. */
static td_node *as_matrices(td_builder *b, const term *t, const term *batch, const term *rows, const term *columns) {
  term order = *batch;
  td_type type = {0};
  td_need_count(b, "axes", (int)strlen(batch->labels) + 2, TD_MAX_RANK);
  for (const char *label = batch->labels; *label; label++) type.shape[type.rank++] = side_of(t, *label);
  for (int n = 0; n < 2; n++) {
    int32_t side = 1;
    for (const char *label = (n ? columns : rows)->labels; *label; label++)
      append(&order, *label), side *= side_of(t, *label);
    type.shape[type.rank++] = side;
  }
  return td_reshaped(b, in_order(b, t, &order), &type);
}

static term product_of(td_builder *b, const term *x, const term *y, const term *result) {
  term batch = {0}, rows = {0}, columns = {0}, depth = {0};
  for (const char *label = x->labels; *label; label++)
    append(!has(y, *label) ? &rows : has(result, *label) ? &batch : &depth, *label);
  for (const char *label = y->labels; *label; label++)
    if (!has(x, *label)) append(&columns, *label);
  td_node *left = as_matrices(b, x, &batch, &rows, &depth), *right = as_matrices(b, y, &batch, &depth, &columns);
  term product = batch;
  for (const char *label = rows.labels; *label; label++) append(&product, *label);
  for (const char *label = columns.labels; *label; label++) append(&product, *label);
  td_type type = {.rank = (int)strlen(product.labels)};
  td_need_count(b, "axes", type.rank, TD_MAX_RANK);
  for (int axis = 0; axis < type.rank; axis++)
    type.shape[axis] = side_of(has(x, product.labels[axis]) ? x : y, product.labels[axis]);
  product.tile = td_reshaped(b, td_dot_of(b, left, right, NULL), &type);
  return product;
}

/* With no arrow: the unnamed axes, and then the letters that stand once, in alphabetical order. */
static void imply_result(const char *text, int unnamed, term *result) {
  for (; unnamed; unnamed--) append(result, (char)('0' + unnamed));
  for (int label = 'A'; label <= 'z'; label++)
    if (isalpha(label) && strchr(text, label) && strchr(text, label) == strrchr(text, label))
      append(result, (char)label);
}

static td_node *einsum(td_builder *b, const char *subscripts, term x, term y) {
  td_refuse_in_template(b);
  if (!subscripts) td_reject(b, "needs subscripts");
  int x_unnamed = x.tile->type.rank - count_letters(subscripts);
  const char *text = read_labels(b, subscripts, x_unnamed, &x);
  if (*text++ != ',') td_reject(b, "\"%.60s\" must name the axes of two tiles", subscripts);
  int y_unnamed = y.tile->type.rank - count_letters(text), unnamed = (int)td_larger(x_unnamed, y_unnamed);
  text = read_labels(b, text, y_unnamed, &y);
  term result = {0};
  if (!*text) imply_result(subscripts, unnamed, &result);
  else if (strncmp(text, "->", 2) != 0 || *read_labels(b, text + 2, unnamed, &result))
    td_reject(b, "\"%.60s\" must name the axes of two tiles, and after -> those of the result", subscripts);
  for (const char *label = result.labels; *label; label++)
    if (strchr(label + 1, *label) || !(has(&x, *label) || has(&y, *label)))
      td_reject(b, "the result's %c must stand once there, and name an axis of a tile", *label);

  take_diagonals(b, &x), take_diagonals(b, &y);
  drop_broadcasts(b, &x, &y), drop_broadcasts(b, &y, &x);
  term product = product_of(b, &x, &y, &result);
  for (int axis = product.tile->type.rank - 1; axis >= 0; axis--) {
    if (has(&result, product.labels[axis])) continue;
    product.tile = td_fold_axes(b, TD_OP_REDUCE, TD_OP_ADD, product.tile, 1u << axis);
    drop_axis(b, &product, axis);
  }
  return in_order(b, &product, &result);
}

td_val td_trace_einsum(td_loc loc, const char *subscripts, td_val x, td_val y) {
  td_builder *b = td_either_builder(x.builder, y.builder);
  TD_ENTER(b, loc, "einsum", td_invalid(b));
  term first = {.tile = td_node_of(b, x, TD_NO_DTYPE)}, second = {.tile = td_node_of(b, y, TD_NO_DTYPE)};
  return td_val_of(b, einsum(b, subscripts, first, second));
}
