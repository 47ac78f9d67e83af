/* The .td form. `tandem fuzz` also sends each of its random kernels through a round trip. */
#include "core/base/integer.h"
#include "core/ir/scalar.h"
#include "core/ir/text/print.h"
#include "tests/core/dialect_kernel.h"
#include "tests/core/tracing.h"

#define HEAD "tandem 1\nkernel \"k\"\n"

static td_trace parsed(const char *text) {
  td_trace trace;
  CHECK_OK(try_parsing(text, &trace));
  return trace;
}

static void check_round_trip(td_trace trace) {
  const char *text = text_of(trace, true), *key = text_of(trace, false);
  CHECK_STR(text_of(parsed(text), true), text);
  CHECK_STR(text_of(parsed(text), false), key);
  CHECK_STR(text_of(parsed(key), false), key);
}

TEST(text, survives_a_round_trip) {
  check_round_trip(trace_of(test_dialect_kernel, NULL));
  check_round_trip(parsed(HEAD));
  CHECK_INT(parsed(HEAD "prefer split 4").ir->signature->preferences[TD_PREFER_SPLIT], 4);
}

TEST(text, reads_stored_files_of_version_1) {
  check_round_trip(parsed(test_read_file("tests/fuzz/td/gemm.td", NULL)));
  td_trace trace = parsed(test_read_file("tests/fuzz/td/everything.td", NULL));
  check_round_trip(trace);
  CHECK_STR(trace.ir->signature->name, "every \"thing\" \xc3\xa9");
  CHECK_CONTAINS(text_of(trace, true),
                 "squeezed(0) halo(0, 1) halo_end(0, 2) fill(-inf) transpose(1, 0) tile(2, 2) @20\n");
}

TEST(text, keeps_source_lines) {
  td_trace trace = parsed(HEAD "print \"here\"\nsource \"a.c\"\nprint \"there\" @41\n");
  CHECK_STR(trace.ir->top.first->loc.file, "k.td");
  CHECK_INT(trace.ir->top.first->loc.line, 3);
  CHECK_STR(trace.ir->top.last->loc.file, "a.c");
  CHECK_INT(trace.ir->top.last->loc.line, 41);
}

TEST(text, survives_other_editors) {
  const char *text = text_of(trace_of(test_dialect_kernel, NULL), false);
  td_text edited = {.arena = test_arena()};
  td_append(&edited, "\xef\xbb\xbf\r\n# a \"comment\" \xc3\xa9\r\n");
  bool is_quoted = false;
  for (const char *c = text; c[1]; c++) {
    is_quoted ^= *c == '"';
    if (*c == '\n') td_append(&edited, "%s", test_random() % 2 ? " \r\n\r\n\t" : "# so\r\n");
    else td_append(&edited, "%c", *c == ' ' && !is_quoted ? '\t' : *c);
  }
  CHECK_STR(text_of(parsed(edited.data), false), text);
}

static void check_constant(td_dtype dtype, td_bits bits) {
  td_arena arena = {0};
  td_trace trace;
  const char *text =
      td_arena_format(&arena, HEAD "print %s(%s) \"{}\"", td_dtype_name(dtype), td_number_text(&arena, dtype, bits));
  td_status status = td_trace_parse(&arena, text, strlen(text), NULL, &trace, ERR);
  td_bits read = status ? ~bits : trace.ir->top.first->attrs.bits;
  td_arena_free(&arena);
  CHECK_MSG(read == bits, "%s 0x%llx reads back as 0x%llx %s", td_dtype_name(dtype), (unsigned long long)bits,
            (unsigned long long)read, status ? test_error.message : "");
}

TEST(text, keeps_the_bits_of_each_constant) {
  for (td_dtype dtype = TD_I8; dtype < TD_DTYPE_COUNT; dtype++) {
    td_bits sign = (td_bits)1 << (8 * td_dtype_size(dtype) - 1);
    const td_bits edges[] = {0, 1, sign - 1, sign, sign + 1, 2 * sign - 1};
    for (int i = 0; i < TD_COUNT(edges); i++) check_constant(dtype, edges[i]);
    for (int i = 0; i < (test_is_instrumented() ? 8 : 256); i++)
      check_constant(dtype, td_dtype_size(dtype) == 1 ? (td_bits)i : td_bits_from_int(dtype, (int64_t)test_random()));
  }
  CHECK_STR(td_number_text(test_arena(), TD_F32, td_bits_from_double(TD_F32, 1e-40)), "1e-40");
  CHECK_STR(td_number_text(test_arena(), TD_F32, td_bits_from_double(TD_F32, 0.1)), "0.1");
}

TEST(text, says_where_it_is_wrong) {
  static const struct {
    const char *text, *message;
    td_status status;
  } cases[] = {
      {"", "k.td:1:1: expected `tandem 1`", TD_ERR_FILE},
      {"\x93NUMPY", "k.td:1:1: the byte 0x93", TD_ERR_FILE},
      {"tandem 2\n", "k.td:1:8: the text has version 2", TD_ERR_FILE},
      {"tandem 1\nkernel \"k", "k.td:2:8: this string has no closing quote", TD_ERR_FILE},
      {HEAD "print \"\xc3\xa9\\q\"", "k.td:3:9: a backslash comes before", TD_ERR_FILE},
      {HEAD "input x: f33 rank(1)", "k.td:3:10: expected a dtype, such as f32, but found `f33`", TD_ERR_FILE},
      {HEAD "input x: f32 rank(9)", "k.td:3:19: expected a number from 0 to 8", TD_ERR_FILE},
      {HEAD "size n\nscalar n: f32", "k.td:4:8: \"n\" is already the name of a size", TD_ERR_FILE},
      {HEAD "%x: i64 = cube 2", "k.td:3:11: expected an op of the kernel language", TD_ERR_FILE},
      {HEAD "%x: i64 = point axis(0)", "k.td:3:11: expected an op of the kernel language", TD_ERR_FILE},
      {HEAD "%x: i64 = neg %x", "k.td:3:15: %x has not been defined", TD_ERR_FILE},
      {HEAD "%x: i64 = neg $n", "k.td:3:15: no size or scalar \"n\"", TD_ERR_FILE},
      {HEAD "%x: i64 = neg 1\n%x: i64 = neg 2", "k.td:4:1: %x is defined twice", TD_ERR_FILE},
      {HEAD "%x: i64 = neg 1 tf32", "k.td:3:17: neg takes no `tf32`", TD_ERR_FILE},
      {HEAD "%x: i8 = neg i8(300)", "k.td:3:17: 300 cannot be i8", TD_ERR_FILE},
      {HEAD "%x: i64 = neg 99999999999999999999", "k.td:3:15: expected a number that i64 can hold", TD_ERR_FILE},
      {HEAD "%x: i64[1, 1, 1, 1, 1, 1, 1, 1, 1] = iota", "at most 8 entries", TD_ERR_FILE},
      {HEAD "if true {\n  print \"cut\"\n", "k.td:3:9: this `{` is never closed", TD_ERR_FILE},
      {HEAD "  %x: f32 = add 1, 2", "k.td:3:3: kernel \"k\": add: cannot give f32", TD_ERR_KERNEL},
      {HEAD "%x: i64[65536, 65536] = iota", "k.td:3:1: kernel \"k\": iota: [65536, 65536] has more than",
       TD_ERR_KERNEL},
      {HEAD "%i: i64 = for 0, 2, 1 {\n}\nprint %i \"{}\"", "k.td:5:1: kernel \"k\": print: argument 0 is the index",
       TD_ERR_KERNEL},
      {HEAD "input x: f32 rank(0)\n", "\"x\" has no block spec", TD_ERR_KERNEL},
  };
  td_trace trace;
  for (int i = 0; i < TD_COUNT(cases); i++)
    CHECK_ERROR(try_parsing(cases[i].text, &trace), cases[i].status, cases[i].message);
}

static const char *repeated(const char *line, int count) {
  td_text text = {.arena = test_arena()};
  td_append(&text, HEAD);
  while (count--) td_append_bytes(&text, line, strlen(line));
  return text.data;
}

TEST(text, refuses_what_is_past_its_limits) {
  td_trace trace;
  CHECK_ERROR(try_parsing(repeated("if true {\n", 100000), &trace), TD_ERR_FILE,
              "k.td:35:9: regions nest more than 32");
  CHECK_ERROR(try_parsing(repeated("print \"\"\n", 70000), &trace), TD_ERR_FILE,
              "k.td:65539:1: the kernel has more than");
  CHECK_ERROR(try_parsing(repeated("x", 100000), &trace), TD_ERR_FILE, "k.td:3:1: a name or a number has more than");
}

TEST(text, can_be_cut_anywhere) {
  const char *text = test_read_file("tests/fuzz/td/everything.td", NULL);
  for (size_t length = 0; length < strlen(text); length += test_is_instrumented() ? 37 : 1) {
    td_arena arena = {0};
    td_trace trace;
    td_status status = td_trace_parse(&arena, td_arena_copy(&arena, text, length), length, "k.td", &trace, ERR);
    td_arena_free(&arena);
    CHECK_MSG(!status || strncmp(test_error.message, "k.td:", 5) == 0, "%s", test_error.message);
  }
}
