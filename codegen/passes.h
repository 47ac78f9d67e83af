/* The passes, in the order that codegen/generate.c runs them. Every kernel takes the same path. */
#ifndef TD_CODEGEN_PASSES_H
#define TD_CODEGEN_PASSES_H

#include "codegen/memory.h"
#include "codegen/rewrite.h"

enum { TD_MAX_CLUSTER = 8, TD_LARGEST_CLUSTER = 16 }; /* that every GPU with clusters allows, and that Hopper does */

/* On tiles. */
void td_import(td_compiler *c);
void td_lower_messages(td_compiler *c);
void td_choose_threads(td_compiler *c);
void td_peel(td_compiler *c);
void td_promote(td_compiler *c);
void td_split_reduction(td_compiler *c);
void td_simplify(td_compiler *c);
void td_share_rows(td_compiler *c);
void td_promote_outputs(td_compiler *c);
void td_forward_stores(td_compiler *c);
void td_accumulate_in_f32(td_compiler *c);
void td_legalize(td_compiler *c);
void td_deepen(td_compiler *c);
void td_chunk(td_compiler *c);
void td_lower_dots(td_compiler *c);
void td_legalize_reshapes(td_compiler *c);
void td_batch_loads(td_compiler *c);
void td_place_loads(td_compiler *c);
void td_prefetch(td_compiler *c);
void td_assign_layouts(td_compiler *c);
void td_choose_owners(td_compiler *c);
void td_stage_stores(td_compiler *c);
void td_realign_loads(td_compiler *c);
void td_realign_rows(td_compiler *c);
void td_version(td_compiler *c);
void td_confirm_threads(td_compiler *c);
void td_hold_rows(td_compiler *c);
void td_distribute(td_compiler *c);
void td_simplify_scalars(td_compiler *c);
void td_order_dots(td_compiler *c);
void td_keep_operands_resident(td_compiler *c);
void td_assign_stages(td_compiler *c);
void td_warm_cache(td_compiler *c);
void td_overlap_launches(td_compiler *c);
void td_split_off_producer(td_compiler *c);
void td_copy_ahead(td_compiler *c);
void td_skew_dots(td_compiler *c);
void td_lag_dots(td_compiler *c);
void td_place_waits(td_compiler *c);
void td_report_schedule(td_compiler *c);

/* On the scalars of one thread, after td_expand_to_threads. */
void td_simplify_thread(td_compiler *c);
void td_narrow(td_compiler *c);
void td_multiply_to_divide(td_compiler *c);
void td_limit_parameters(td_compiler *c);
void td_sink_values(td_compiler *c);
void td_allocate(td_compiler *c);
void td_place_barriers(td_compiler *c);
void td_lift_barriers(td_compiler *c);
void td_cut_long_blocks(td_compiler *c);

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
