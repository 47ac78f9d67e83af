#include "ops/attention_call.h"

#include "ops/axes.h"
#include "ops/indices.h"

enum { Q, K, V };

static const char *mismatch(const td_request *request, int64_t sequences) {
  const td_array *q = request->arrays[Q], *k = request->arrays[K];
  bool packs_queries = td_operand_array(request, "query_ends"), packs_keys = td_operand_array(request, "key_ends");
  if (packs_queries && q->shape[TD_BATCH] != 1) return "with \"query_ends\" the batch of q must be 1";
  if (!td_operand_array(request, "table") && k->shape[TD_BATCH] != (packs_keys ? 1 : sequences))
    return !packs_queries ? "their batches must be equal, unless a \"table\" is given"
           : packs_keys   ? "with \"key_ends\" the batch of k must be 1"
                        : "k must have a batch for each of \"query_ends\", unless \"key_ends\" or a \"table\" is given";
  if (k->shape[TD_HEAD_SIZE] != q->shape[TD_HEAD_SIZE]) return "their head sizes must be equal";
  if (k->shape[TD_HEADS] ? q->shape[TD_HEADS] % k->shape[TD_HEADS] : q->shape[TD_HEADS])
    return "the heads of k must divide those of q";
  return NULL;
}

static int64_t room_for_keys(const td_request *request) {
  const td_array *table = td_operand_array(request, "table");
  return request->arrays[K]->shape[TD_POSITIONS] * (table ? table->shape[1] : 1);
}

static td_status check_mask(td_request *request) {
  const td_array *mask = td_operand_array(request, "mask");
  if (!mask) return TD_OK;
  if (td_operand_array(request, "query_ends"))
    return td_reject_call(request,
                          "packed sequences take no \"mask\"; pad them to a batch, or use \"causal\" and \"window\"");
  td_array scores = *request->arrays[Q];
  scores.shape[TD_HEAD_SIZE] = room_for_keys(request);
  if ((mask->dtype == TD_BOOL || td_holds_floats(mask->dtype)) && td_broadcasts_to(mask, &scores)) return TD_OK;
  return td_reject_call(request, "\"mask\" is %s%s, but must be bools or floats that broadcast to the scores' %s",
                        td_dtype_name(mask->dtype), td_array_shape_text(mask).text, td_array_shape_text(&scores).text);
}

td_status td_check_attention(td_request *request) {
  const td_array *q = request->arrays[Q], *k = request->arrays[K], *v = request->arrays[V];
  if (q->dtype != TD_F16 && q->dtype != TD_BF16 && q->dtype != TD_F32)
    return td_reject_call(request, "\"q\" is %s, but must be f16, bf16 or f32", td_dtype_name(q->dtype));
  for (int i = Q; i <= V; i++) {
    if (td_expect_dtype_of(request, i, Q)) return TD_ERR_ARGUMENT;
    if (request->arrays[i]->rank != TD_ATTENTION_RANK)
      return td_reject_call(request, "\"%s\" has rank %d, but must be [batch, heads, length, head size]",
                            request->op->info.operands[i], request->arrays[i]->rank);
  }
  if (td_expect_indices(request, "query_ends", 1, -1, "[sequences]")) return TD_ERR_ARGUMENT;
  const td_array *ends = td_operand_array(request, "query_ends");
  if (td_operand_array(request, "key_ends") &&
      (!ends || td_operand_array(request, "lengths") || td_operand_array(request, "table")))
    return td_reject_call(request, "\"key_ends\" needs \"query_ends\", and excludes \"lengths\" and \"table\"");

  int64_t sequences = (ends ? ends : q)->shape[0];
  const char *fault = mismatch(request, sequences);
  if (fault)
    return td_reject_call(request, "\"q\" is %s and \"k\" is %s, but %s", td_array_shape_text(q).text,
                          td_array_shape_text(k).text, fault);
  if (!td_same_extents(k, v))
    return td_reject_call(request, "\"v\" is %s, but must have the shape of \"k\", which is %s",
                          td_array_shape_text(v).text, td_array_shape_text(k).text);
  if (td_expect_indices(request, "lengths", 1, sequences, "[sequences]") ||
      td_expect_indices(request, "key_ends", 1, sequences, "[sequences]") ||
      td_expect_indices(request, "table", 2, sequences, "[sequences, pages]") ||
      td_expect_ends(request, "query_ends", q->shape[TD_POSITIONS]) ||
      td_expect_ends(request, "key_ends", k->shape[TD_POSITIONS]) ||
      td_expect_counts(request, "lengths", room_for_keys(request)))
    return TD_ERR_ARGUMENT;
  const td_arg *window = td_arg_named(request->args, "window");
  if (td_expect_pages(request, k->shape[TD_BATCH], k->shape[TD_POSITIONS], window ? window->value.i : 0,
                      ends ? 1 : q->shape[TD_POSITIONS]))
    return TD_ERR_ARGUMENT;
  return check_mask(request);
}

td_status td_plan_attention(td_request *request) {
  td_plan_number(request, "mask_later_keys", request->settings[0] != 0);
  if (!td_operand_array(request, "mask")) return TD_OK;
  td_array *mask = td_plan_view(request, td_operand_index(request->op, "mask")), given = *mask;
  mask->rank = TD_ATTENTION_RANK;
  for (int d = 0; d < mask->rank; d++) {
    int from = d - mask->rank + given.rank;
    bool repeats = from < 0 || (given.strides[from] == 0 && given.shape[from] > 0);
    mask->shape[d] = repeats ? 1 : given.shape[from], mask->strides[d] = repeats ? 0 : given.strides[from];
  }
  return TD_OK;
}
