/* The passes, in the order that codegen/generate.c runs them. Every kernel takes the same path. */
#ifndef TD_CODEGEN_PASSES_H
#define TD_CODEGEN_PASSES_H

#include "codegen/memory.h"
#include "codegen/rewrite.h"

enum { TD_MAX_CLUSTER = 8, TD_LARGEST_CLUSTER = 16 }; /* that every GPU with clusters allows, and that Hopper does */
enum { TD_ALWAYS = -1 };

/* name, function, and what switches it off. Each is in the file of its name, up to any dot. */
/* clang-format off */
#define TD_PASSES(X) \
  /* tile/ */ \
  X("import",            td_import,                 TD_ALWAYS) \
  X("messages",          td_lower_messages,         TD_ALWAYS) \
  X("threads",           td_choose_threads,         TD_ALWAYS) \
  X("peel",              td_peel,                   TD_PASS_PEEL) \
  X("promote",           td_promote,                TD_PASS_PROMOTE) \
  X("split",             td_split_reduction,        TD_ALWAYS) \
  X("simplify",          td_simplify,               TD_PASS_SIMPLIFY) \
  X("share",             td_share_rows,             TD_ALWAYS) \
  X("outputs",           td_promote_outputs,        TD_PASS_PROMOTE) \
  X("forward",           td_forward_stores,         TD_PASS_PROMOTE) \
  X("accumulate",        td_accumulate_in_f32,      TD_ALWAYS) \
  X("legalize",          td_legalize,               TD_ALWAYS) \
  X("deepen",            td_deepen,                 TD_PASS_PIPELINE) \
  X("chunk",             td_chunk,                  TD_ALWAYS) \
  X("dots",              td_lower_dots,             TD_ALWAYS) \
  X("legalize.reshapes", td_legalize_reshapes,      TD_ALWAYS) \
  X("batch",             td_batch_loads,            TD_PASS_PIPELINE) \
  X("place",             td_place_loads,            TD_ALWAYS) \
  X("layouts",           td_assign_layouts,         TD_ALWAYS) \
  X("owners",            td_choose_owners,          TD_ALWAYS) \
  X("stores",            td_stage_stores,           TD_ALWAYS) \
  X("realign.loads",     td_realign_loads,          TD_PASS_VERSION) \
  X("prefetch",          td_prefetch,               TD_PASS_PIPELINE) \
  X("realign",           td_realign_rows,           TD_PASS_VERSION) \
  X("version",           td_version,                TD_PASS_VERSION) \
  X("threads.confirm",   td_confirm_threads,        TD_ALWAYS) \
  X("hold",              td_hold_rows,              TD_PASS_PIPELINE) \
  /* schedule/ */ \
  X("distribute",        td_distribute,             TD_ALWAYS) \
  X("simplify.scalars",  td_simplify_scalars,       TD_PASS_SIMPLIFY) \
  X("order",             td_order_dots,             TD_PASS_PIPELINE) \
  X("resident",          td_keep_operands_resident, TD_PASS_PIPELINE) \
  X("stages",            td_assign_stages,          TD_ALWAYS) \
  X("warm",              td_warm_cache,             TD_PASS_PIPELINE) \
  X("overlap",           td_overlap_launches,       TD_ALWAYS) \
  X("producer",          td_split_off_producer,     TD_ALWAYS) \
  X("ahead",             td_copy_ahead,             TD_ALWAYS) \
  X("skew",              td_skew_dots,              TD_PASS_PIPELINE) \
  X("lag",               td_lag_dots,               TD_PASS_PIPELINE) \
  X("waits",             td_place_waits,            TD_ALWAYS) \
  X("report",            td_report_schedule,        TD_ALWAYS) \
  /* thread/ */ \
  X("expand",            td_expand_to_threads,      TD_ALWAYS) \
  X("simplify.thread",   td_simplify_thread,        TD_ALWAYS) \
  X("narrow",            td_narrow,                 TD_PASS_SIMPLIFY) \
  X("simplify.thread",   td_simplify_thread,        TD_PASS_SIMPLIFY) \
  X("divide",            td_multiply_to_divide,     TD_PASS_SIMPLIFY) \
  X("simplify.thread",   td_simplify_thread,        TD_PASS_SIMPLIFY) \
  X("conceal",           td_conceal,                TD_ALWAYS) \
  X("parameters",        td_limit_parameters,       TD_ALWAYS) \
  X("sink",              td_sink_values,            TD_PASS_SIMPLIFY) \
  X("allocate",          td_allocate,               TD_ALWAYS) \
  X("barriers",          td_place_barriers,         TD_ALWAYS) \
  X("lift",              td_lift_barriers,          TD_ALWAYS) \
  X("cut",               td_cut_long_blocks,        TD_PASS_SIMPLIFY)
/* clang-format on */

#define X(name, run, option) void run(td_compiler *c);
TD_PASSES(X)
#undef X

/* On the host: how many points the grid has, from 1 up to `most`. */
td_node *td_count_points(td_compiler *c, int64_t most);
/* `value` with its axis axes[n] as axis n. A load is loaded again that way. */
td_node *td_make_transposed(td_ir *ir, td_node *value, const int8_t *axes);

/* Whether this is a reshape that merges a tile's leading axes into the rows of a matrix. */
bool td_merges_rows(const td_node *node);
/* Computes a stable value again, with all that it is made from, in another layout. */
td_node *td_remat_in_layout(td_compiler *c, td_node *value, const td_layout *layout);
/* Whether a dot is one whose partial sums td_accumulate_in_f32 promotes. */
bool td_promotes_sums(const td_compiler *c, const td_node *dot);

#endif
