/* The page's data, and, where Chromium is installed, what its scripts make of it. */
#include "tandem/view.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tandem.h"
#include "tests/support/test.h"

/* Copies rows in blocks of 8 x 64. The output's blocks are `pitch` rows apart, so 8 is right. */
static void copy_rows(td_builder *b) {
  td_val m = td_size(b, "m"), i = td_parallel(b, td_cdiv(m, 8)), j = td_sequential(b, 2);
  td_ref x = td_input(b, "x", TD_F16, .shape = td_dims(m, 128), .block = td_dims(8, 64), .index = td_dims(i, j),
                      .transforms = {td_tile(8, 64), td_swizzle(128)});
  td_ref out = td_output(b, "out", TD_F16, .shape = td_dims(m, 128), .block = td_dims(8, 64),
                         .offset = td_dims(td_mul(i, td_param(b, "pitch", 8)), td_mul(j, 64)));
  td_store(out, td_load(x));
  td_assert(b, td_lt(td_add(i, j), 3), "</script><b>the third block</b>");
}

static const char *view_rows(int rows, int pitch, const td_debug *debug) {
  td_array x = td_array_of(test_alloc((size_t)rows * 256), TD_F16, rows, 128);
  td_array out = td_array_of(test_alloc((size_t)rows * 256), TD_F16, rows, 128);
  char *html;
  CHECK_OK(td_view(td_kernel_of(copy_rows), td_args(td_bind("x", &x), td_bind("out", &out), td_bind("pitch", pitch)),
                   &html, ERR, .debug = debug));
  test_defer(free, html);
  return html;
}

TEST(view, records_each_window_and_layout) {
  const char *html = view_rows(12, 8, NULL);
  CHECK_CONTAINS(html, "\"complete\":true,\"axes\":[\"parallel\",\"sequential\"]");
  CHECK_CONTAINS(html, "\"steps\":[[0,0],[0,1],[1,0],[1,1]]");
  CHECK_CONTAINS(html, "\"shape\":[12,128],\"block\":[8,64],\"windows\":[[0,0,0],[1,0,64],[2,8,0],[3,8,64]]");
  CHECK_CONTAINS(html, "\"transforms\":[\"tile(8, 64)\",\"swizzle(128)\"]");
  CHECK_CONTAINS(html, ",124,126,144,146,"); /* row 1 starts at its second piece of 16 bytes */
  CHECK_CONTAINS(html, "\"findings\": []");
  CHECK(!strstr(html, "http:") && !strstr(html, "https:") && !strstr(html, "src="));
}

TEST(view, hands_over_findings_and_keeps_their_text_as_text) {
  td_findings *findings = NULL;
  const char *html = view_rows(24, 8, &(td_debug){.size = sizeof(td_debug), .findings = &findings});
  CHECK_INT(td_findings_at(findings, 0)->kind, TD_FINDING_ASSERTION);
  td_findings_free(findings);
  CHECK_CONTAINS(html, "\\u003c/script>\\u003cb>the third block");
  CHECK(!strstr(html, "<b>"));
}

static bool count_window(void *count, const td_window *window) { return window->is_output ? ++*(int *)count : true; }

TEST(view, keeps_the_callers_debug_options) {
  int count = 0;
  td_debug debug = {.size = sizeof debug,
                    .user = &count,
                    .points = (int64_t[]){1},
                    .point_count = 1,
                    .point_rank = 1,
                    .on_window = count_window};
  const char *html = view_rows(12, 8, &debug);
  CHECK_INT(count, 2);
  CHECK_CONTAINS(html, "\"complete\":false");
  CHECK_CONTAINS(html, "\"steps\":[[1,0],[1,1]]");
}

TEST(view, fails_as_the_call_would) {
  char *html;
  td_array x = td_array_of(test_alloc(512), TD_F32, 1, 128);
  CHECK_ERROR(td_view(td_kernel_of(copy_rows), td_args(td_bind("x", &x)), &html, ERR), TD_ERR_ARGUMENT, "f32");
  CHECK(!html);
  CHECK_ERROR(td_view(td_kernel_of(copy_rows), td_args(td_bind_array("x", NULL)), &html, ERR), TD_ERR_ARGUMENT,
              "the array for \"x\" is NULL");
}

/* What the scripts put in the body, ahead of the page's own elements. */
static const char *render(const char *html) {
  if (test_is_instrumented() || system("command -v chromium >/dev/null") != 0) SKIP("Chromium is not run here");
  test_write_file(test_path("page.html"), html, strlen(html));
  const char *offline = "--disable-background-networking --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND'";
  const char *flags = "--headless --no-sandbox --disable-gpu --user-data-dir=profile --enable-logging=stderr";
  const char *line =
      test_format("cd '%s' && chromium %s %s --dump-dom page.html >dom 2>log", test_path(""), offline, flags);
  CHECK_INT(system(line), 0);
  const char *log = test_read_file(test_path("log"), NULL);
  CHECK_MSG(!strstr(log, "CONSOLE"), "%s", strstr(log, "CONSOLE"));
  char *body = strstr(test_read_file(test_path("dom"), NULL), "<body>");
  CHECK(body && strstr(body, "<noscript>"));
  *strstr(body, "<noscript>") = 0;
  return body;
}

TEST(view, counts_padding_overlaps_gaps_and_conflicts_in_a_browser) {
  const char *page = render(view_rows(20, 5, NULL)); /* out's blocks are rows 0-7, 5-12 and 10-17 */
  CHECK_CONTAINS(page, "grid [3, 2]: 3 parallel points, 6 steps");
  CHECK_CONTAINS(page, ">2 past the edge<");
  CHECK_CONTAINS(page, ">768 elements shared<");
  CHECK_CONTAINS(page, ">256 elements in no block<");
  CHECK_CONTAINS(page, "as stored: no conflict");
  CHECK_CONTAINS(page, "if row-major: 8-way conflict");
  CHECK_CONTAINS(page, "&lt;/script&gt;&lt;b&gt;the third block");
}

TEST(view, follows_the_pointer_the_sliders_and_the_keys) {
  static const char actions[] =
      "<script>const card = document.querySelector('.operand'), canvas = card.querySelector('canvas'), seen = [];"
      "const note = () => seen.push(card.querySelector('code').textContent), box = canvas.getBoundingClientRect();"
      "const at = {clientX: box.left + 45, clientY: box.top + 90};"
      "canvas.dispatchEvent(new MouseEvent('mousemove', at));"
      "seen.push(document.getElementById('tip').textContent.split('\\n')[1]);"
      "canvas.dispatchEvent(new MouseEvent('click', at)); note();"
      "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight', bubbles: true})); note();"
      "Object.assign(document.querySelector('input'), {value: 0}).dispatchEvent(new Event('input')); note();"
      "document.body.prepend(seen.join('; '));</script>";
  CHECK_CONTAINS(render(test_format("%s%s", view_rows(16, 8, NULL), actions)),
                 "seen at (1, 0); x[8:16, 0:64]; x[8:16, 64:128]; x[0:8, 64:128]");
}
