#include <fenv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/interp/running.h"

static void running_sums(td_builder *b) {
  td_val step = td_sequential(b, 2), i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 2));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(2, 2), .index = td_dims(i, step));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(2, 2), .index = td_dims(i, 0));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(2, 2), .transforms = {td_transpose_axes(1, 0)});
  TD_WHEN(td_is_first(step)) td_store(acc, td_named(td_mul(td_load(x), 0), "cleared"));
  td_val doubled = td_named(td_mul(td_load(x), 2), "doubled");
  td_store(acc, td_add(td_load(acc), doubled));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(acc));
}

static td_status debug_sums(td_array *out, td_debug debug) {
  debug.size = sizeof debug;
  const td_arg *args = td_args(td_bind("x", counting(TD_F32, out->shape[0], 4)), td_bind("out", out));
  return td_call(td_kernel_of(running_sums), args, ERR, .on = device_named("checked"), .debug = &debug);
}

static bool stop_at_the_last_store(void *pauses, td_pause *pause) {
  ++*(int *)pauses;
  if (strcmp(pause->op, "write") || strcmp(td_pause_item(pause, pause->result)->name, "out") || pause->point.at[1] != 1)
    return true;
  CHECK_COORDS(pause->point, "1 1");
  CHECK_CONTAINS(pause->loc.file, "debug_test.c");
  CHECK_STR(td_pause_text(pause, td_pause_find(pause, "x")), "[[10. 11.]\n [ 0.  0.]]");
  CHECK_STR(td_pause_text(pause, td_pause_find(pause, "acc")), "[[36. 40.]\n [ 0.  0.]]");
  CHECK_STR(td_pause_text(pause, pause->result), "[[36. 40.]\n [ 0.  0.]]");
  CHECK_INT(td_pause_find(pause, "cleared"), -1);

  float values[4];
  int doubled = td_pause_find(pause, "doubled");
  CHECK_OK(td_pause_read(pause, doubled, values, sizeof values, ERR));
  CHECK_FLOAT(values[1], 22);
  CHECK_COORDS(td_pause_item(pause, doubled)->shape, "2 2");
  CHECK(!td_pause_item(pause, doubled)->is_ref && td_pause_item(pause, pause->result)->is_ref);
  CHECK_ERROR(td_pause_read(pause, doubled, values, 15, ERR), TD_ERR_ARGUMENT, "takes 16 bytes");
  CHECK_ERROR(td_pause_read(pause, pause->item_count, values, 16, ERR), TD_ERR_ARGUMENT, "has no value");
  for (int item = 0; item < pause->item_count; item++)
    CHECK_INT(td_pause_text(pause, item) != NULL, td_pause_item(pause, item)->is_live);
  return false;
}

static bool read_by_number(void *pauses, td_pause *pause) {
  if (strcmp(pause->op, "write")) return true;
  ++*(int *)pauses;
  CHECK_STR(td_pause_text(pause, td_pause_find(pause, "%3")), "1");
  CHECK_STR(td_pause_text(pause, td_pause_find(pause, "%5")), "[0 1]");
  CHECK_STR(td_pause_text(pause, td_pause_find(pause, "%6")), "[1 2]");
  CHECK_INT(td_pause_find(pause, "%1"), -1);
  return true;
}

TEST(debug, values_keep_their_numbers_in_a_saved_text) {
  static const char text[] = "tandem 1\nkernel \"k\"\noutput out: i64 rank(1)\n"
                             "%3: i64 = axis 2\n%out: i64[2] = block out shape(4) index(%3)\n"
                             "%5: i64[2] = iota axis(0)\n%6: i64[2] = add %5, %3\nstore %out, %6\n";
  td_kernel *kernel;
  int pauses = 0;
  CHECK_OK(td_kernel_parse(text, strlen(text), NULL, &kernel, ERR));
  td_debug debug = {sizeof debug,     .user = &pauses, .points = (int64_t[]){1},
                    .point_count = 1, .point_rank = 1, .on_op = read_by_number};
  CHECK_OK(
      td_call(kernel, td_args(td_bind("out", zeros(TD_I64, 4))), ERR, .on = device_named("interp"), .debug = &debug));
  td_kernel_free(kernel);
  CHECK_INT(pauses, 1);
}

TEST(debug, a_pause_reads_values_and_refs_and_may_stop_the_call) {
  int pauses = 0;
  CHECK_ERROR(debug_sums(zeros(TD_F32, 3, 2), (td_debug){.user = &pauses, .on_op = stop_at_the_last_store}),
              TD_ERR_CANCELLED, "a callback stopped");
  CHECK(pauses > 20);
}

static bool list_window(void *list, const td_window *window) {
  if (!window->is_output)
    *(const char **)list =
        test_format("%s(%s: %s) ", *(const char **)list, coords_text(window->point), coords_text(window->start));
  CHECK_COORDS(window->shape, "2 2");
  return true;
}

TEST(debug, windows_are_listed_in_the_order_of_the_run) {
  const char *list = "";
  CHECK_OK(debug_sums(zeros(TD_F32, 3, 2), (td_debug){.user = &list, .on_window = list_window}));
  CHECK_STR(list, "(0 0: 0 0) (1 0: 0 2) (0 1: 2 0) (1 1: 2 2) ");
}

static const char *blocks_written(td_debug debug) {
  td_array *out = zeros(TD_F32, 14, 2);
  char *written = test_alloc(8);
  CHECK_OK(debug_sums(out, debug));
  for (int block = 0; block < 7; block++) written[block] = get_element(out, 4 * block) ? 'x' : '.';
  return written;
}

TEST(debug, only_the_chosen_points_run) {
  CHECK_STR(blocks_written((td_debug){.points = (int64_t[]){5, 2, 5}, .point_count = 3, .point_rank = 1}), "..x..x.");
  CHECK_STR(blocks_written((td_debug){.sample = 3}), "x..x..x");
  CHECK_STR(blocks_written((td_debug){.sample = 1}), "x......");
  CHECK_STR(blocks_written((td_debug){.sample = 100}), "xxxxxxx");
  td_array *out = zeros(TD_F32, 14, 2);
  CHECK_ERROR(debug_sums(out, (td_debug){.points = (int64_t[]){7}, .point_count = 1, .point_rank = 1}), TD_ERR_ARGUMENT,
              "index 7 along parallel axis 0, whose extent is 7");
  CHECK_ERROR(debug_sums(out, (td_debug){.points = (int64_t[]){0, 0}, .point_count = 1, .point_rank = 2}),
              TD_ERR_ARGUMENT, "needs 1 index");
}

static void endless(td_builder *b) {
  td_val i = td_parallel(b, 6);
  td_ref count = td_var(b, "count", td_cast(i, TD_I64));
  TD_WHILE(b, td_ge(td_load(count), 0)) td_store(count, td_add(td_load(count), 1));
  td_store(td_output(b, "out", TD_I64, .block = td_dims(TD_SQUEEZED), .index = td_dims(i)), td_load(count));
}

static bool give_up(void *user, int64_t done, int64_t total) {
  *(int64_t *)user = total - done;
  return false;
}

TEST(debug, progress_can_cancel_an_endless_loop_on_every_thread) {
  int64_t left = 0;
  td_debug debug = {sizeof debug, &left, .on_progress = give_up};
  CHECK_ERROR(td_call(td_kernel_of(endless), td_args(td_bind("out", zeros(TD_I64, 6))), ERR,
                      .on = device_named("interp"), .threads = 3, .debug = &debug),
              TD_ERR_CANCELLED, "a callback stopped");
  CHECK_INT(left, 6);
}

static void talkative(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 2));
  td_val x = td_load(td_input(b, "x", TD_F32, .block = td_dims(2), .index = td_dims(i)));
  if (td_param(b, "prints", 0)) td_print(b, "block {} is {}", i, x);
  td_assert(b, td_lt(x, 7), "x is \"small\" <\xff>");
  td_store(td_output(b, "out", TD_F32, .block = td_dims(2), .index = td_dims(i)), x);
}

static void collect_line(void *lines, const char *text) {
  *(const char **)lines = test_format("%s%s\n", *(const char **)lines, text);
}

TEST(debug, prints_come_in_the_order_of_the_grid) {
  const char *lines = "";
  const td_arg *args =
      td_args(td_bind("x", counting(TD_F32, 6)), td_bind("out", zeros(TD_F32, 6)), td_bind("prints", 1));
  CHECK_OK(td_call(td_kernel_of(talkative), args, ERR, .on = device_named("interp"), .threads = 3,
                   .print = collect_line, .print_user = &lines));
  CHECK_STR(lines, "block 0 is [0. 1.]\nblock 1 is [2. 3.]\nblock 2 is [4. 5.]\n");
}

TEST(debug, the_earliest_failed_assertion_ends_the_call) {
  const td_arg *args = td_args(td_bind("x", counting(TD_F32, 100)), td_bind("out", zeros(TD_F32, 100)));
  for (int threads = 1; threads <= 7; threads += 3) {
    CHECK_ERROR(td_call(td_kernel_of(talkative), args, ERR, .on = device_named("interp"), .threads = threads),
                TD_ERR_FINDING, "at grid point (3), element [1] of the tile");
    td_findings *findings = findings_of(td_kernel_of(talkative), args, threads);
    CHECK_INT(td_findings_count(findings), 1);
    CHECK_INT(td_findings_at(findings, 0)->count, 1);
    CHECK_CONTAINS(td_findings_json(findings), "\"message\": \"x is \\\"small\\\" \\u003c\\ufffd>\"");
  }
}

static void thirds(td_builder *b) {
  td_val i = td_parallel(b, 4);
  td_store(td_output(b, "out", TD_F32, .block = td_dims(1), .index = td_dims(i)),
           td_div(td_scalar(b, "one", TD_F32), 3));
}

static td_status run_thirds(td_array *out) {
  return td_call(td_kernel_of(thirds), td_args(td_bind("one", 1), td_bind("out", out)), ERR,
                 .on = device_named("interp"), .threads = 2);
}

TEST(debug, the_callers_rounding_mode_is_neither_used_nor_lost) {
  td_array *out = zeros(TD_F32, 4);
  CHECK_OK(run_thirds(out));
  fesetround(FE_DOWNWARD);
  td_status status = run_thirds(out);
  int rounding = fegetround();
  fesetround(FE_TONEAREST);
  CHECK_OK(status);
  CHECK_INT(rounding, FE_DOWNWARD);
  for (int n = 0; n < 4; n++) CHECK_FLOAT(get_element(out, n), 0x1.555556p-2);
}

TEST(debug, a_forked_child_does_not_wait_for_its_parents_threads) {
  if (test_is_instrumented()) SKIP("the child would be blamed for all that its parent holds");
  td_array *out = zeros(TD_F32, 4);
  CHECK_OK(run_thirds(out));
  pid_t child = fork();
  if (!child) {
    alarm(60);
    _exit(run_thirds(out));
  }
  int status = -1;
  CHECK_INT(waitpid(child, &status, 0), child);
  CHECK_INT(status, 0);
}
