#include "cli/value.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/files.h"
#include "core/base/random.h"
#include "core/ir/scalar.h"
#include "core/ir/text/tile_text.h"
#include "tandem/npy.h"

const char cli_value_help[] = "VALUE is a number, a .npy file, or one of these (an empty SHAPE has rank 0):\n"
                              "  random:f16:128x4096      standard normal floats; integers from -100 (or 0) to 100\n"
                              "  random:i32:64:0..7       uniform in a range, both ends included\n"
                              "  zeros:f32:8x8, ones:f32:8x8, arange:i32:8x8, full:f32:8x8:0.25\n";

static const char *as_digits(const char *text) {
  return !strcmp(text, "true") ? "1" : !strcmp(text, "false") ? "0" : text;
}

static bool read_real(const char *text, double *value) {
  char *end;
  text = as_digits(text);
  *value = strtod(text, &end);
  return end != text && !*end;
}

bool cli_read_number(const char *name, const char *text, td_arg *arg) {
  *arg = td_bind_float(name, 0);
  if (!read_real(text, &arg->value.f)) return false;

  char *end;
  text = as_digits(text);
  int base = strpbrk(text, "xX") ? 16 : 10;
  errno = 0;
  int64_t whole = strtoll(text, &end, base);
  if (*end || (whole == 0 && text[0] == '-')) return true;
  if (!errno) {
    *arg = td_bind_int(name, whole);
    return true;
  }
  errno = 0;
  uint64_t large = strtoull(text, NULL, base);
  if (!errno && whole > 0) *arg = td_bind_uint(name, large);
  return true;
}

typedef enum pattern { RANDOM, ZEROS, ONES, ARANGE, FULL, NO_PATTERN } pattern;
static const char *const pattern_names[NO_PATTERN] = {"random:", "zeros:", "ones:", "arange:", "full:"};

typedef struct recipe {
  pattern kind;
  td_array array;
  bool is_normal;
  double low, high; /* of a uniform one */
  td_bits constant;
  uint64_t seed;
} recipe;

static pattern pattern_of(const char *text) {
  pattern kind = RANDOM;
  while (kind < NO_PATTERN && strncmp(text, pattern_names[kind], strlen(pattern_names[kind])) != 0) kind++;
  return kind;
}

bool cli_is_recipe(const char *text) { return pattern_of(text) != NO_PATTERN; }

static const char *dtype_names(void) {
  td_text names = {.arena = &cli_arena};
  for (td_dtype dtype = TD_BOOL; dtype < TD_DTYPE_COUNT; dtype++) td_append(&names, " %s", td_dtype_name(dtype));
  return names.data;
}

/* Whether `text` is a number that a double and `dtype` hold, exactly if that is an integer. */
static bool read_element(const char *text, td_dtype dtype, double *value) {
  if (!read_real(text, value)) return false;
  return td_dtype_in(dtype, TD_FLOAT) ||
         (fabs(*value) < 0x1p53 && td_bits_to_double(dtype, td_bits_from_double(dtype, *value)) == *value);
}

static bool read_constant(const char *text, td_dtype dtype, td_bits *bits) {
  double value;
  td_arg number;
  if (read_element(text, dtype, &value)) {
    *bits = td_bits_from_double(dtype, value);
    return true;
  }
  if (!cli_read_number("", text, &number)) return false;
  *bits = number.value.u;
  if (number.kind == TD_ARG_INT) return dtype == TD_I64 || (dtype == TD_U64 && number.value.i >= 0);
  return number.kind == TD_ARG_UINT && dtype == TD_U64;
}

static bool read_range(char *text, recipe *made) {
  char *dots = strstr(text, "..");
  if (!dots) return false;
  *dots = 0;
  return read_element(text, made->array.dtype, &made->low) && read_element(dots + 2, made->array.dtype, &made->high) &&
         made->low <= made->high && isfinite(made->high - made->low);
}

static recipe read_recipe(const char *name, const char *text) {
  recipe made = {.kind = pattern_of(text)};
  char *rest = td_arena_string(&cli_arena, text + strlen(pattern_names[made.kind]));
  const char *dtype_name = strsep(&rest, ":"), *shape = strsep(&rest, ":");
  td_dtype dtype = made.array.dtype = td_dtype_named(dtype_name);
  if (!dtype) cli_fail(CLI_BAD_USAGE, "%s=%s: \"%s\" is no dtype; there are%s", name, text, dtype_name, dtype_names());
  if (!shape || (made.array.rank = cli_parse_indices(shape, 'x', made.array.shape)) < 0)
    cli_fail(CLI_BAD_USAGE, "%s=%s: after the dtype comes a shape of up to %d extents, as in %s%s:128x64", name, text,
             TD_MAX_RANK, pattern_names[made.kind], dtype_name);

  if (made.kind == FULL) {
    if (!rest || !read_constant(rest, dtype, &made.constant))
      cli_fail(CLI_BAD_USAGE, "%s=%s: after the shape comes a number that %s holds", name, text, dtype_name);
  } else if (made.kind == RANDOM && rest) {
    if (!read_range(rest, &made))
      cli_fail(CLI_BAD_USAGE, "%s=%s: after the shape may come a range of %s, as in 0..7%s", name, text, dtype_name,
               dtype == TD_I64 || dtype == TD_U64 ? ", with ends below 2^53" : "");
  } else if (rest) {
    cli_fail(CLI_BAD_USAGE, "%s=%s: nothing comes after the shape", name, text);
  } else if (made.kind == RANDOM) {
    made.is_normal = td_dtype_in(dtype, TD_FLOAT);
    made.low = td_dtype_in(dtype, TD_SIGNED) ? -100 : 0;
    made.high = dtype == TD_BOOL ? 1 : 100;
  } else {
    made.constant = td_bits_from_double(dtype, made.kind == ONES);
  }
  return made;
}

static td_bits evaluate(td_op op, td_dtype dtype, td_dtype operand, td_bits x, td_bits y) {
  return td_scalar_eval((td_scalar_op){op, dtype, operand}, (td_bits[]){x, y});
}

/* In (0, 1). */
static double next_uniform(uint64_t *state) { return ((double)(td_next_random(state) >> 12) + 0.5) * 0x1p-52; }

/* The polar method. Its logarithm is tandem's own, so that every machine draws the same bits. */
static double next_normal(uint64_t *state) {
  for (;;) {
    double x = 2 * next_uniform(state) - 1, y = 2 * next_uniform(state) - 1, square = x * x + y * y;
    if (square >= 1) continue;
    td_bits logarithm = evaluate(TD_OP_LOG, TD_F32, TD_F32, td_bits_from_double(TD_F32, square), 0);
    return x * sqrt(-2 * td_bits_to_double(TD_F32, logarithm) / square);
  }
}

static td_bits element_at(const recipe *made, int64_t index) {
  td_dtype dtype = made->array.dtype;
  if (made->kind == ARANGE) return evaluate(TD_OP_CAST, dtype, TD_I64, (td_bits)index, 0);
  if (made->kind != RANDOM) return made->constant;
  uint64_t state = td_mix_bits(made->seed + (uint64_t)index);
  if (made->is_normal) return td_bits_from_double(dtype, next_normal(&state));
  double span = made->high - made->low, fraction = next_uniform(&state);
  return td_bits_from_double(
      dtype, made->low + (td_dtype_in(dtype, TD_FLOAT) ? span * fraction : floor((span + 1) * fraction)));
}

static td_array *make(const recipe *made, cli_job_needs needs) {
  const td_array *like = &made->array;
  td_array *array = TD_NEW(&cli_arena, td_array, 1);
  if (needs == CLI_SHAPES_ONLY) {
    *array = td_array_view(NULL, like->dtype, like->rank, like->shape);
    return array;
  }
  cli_check(td_array_alloc(NULL, like->dtype, like->rank, like->shape, array, &cli_error));
  int64_t count = td_array_elements(array);
  size_t size = (size_t)td_dtype_size(array->dtype);
  if (made->kind == ZEROS) {
    if (count) memset(array->data, 0, (size_t)count * size);
    return array;
  }
#pragma omp parallel for if (count > 100000)
  for (int64_t index = 0; index < count; index++) {
    td_bits bits = element_at(made, index);
    memcpy((char *)array->data + (size_t)index * size, &bits, size);
  }
  return array;
}

td_array *cli_zeros(const td_array *like, cli_job_needs needs) {
  return make(&(recipe){.kind = ZEROS, .array = *like}, needs);
}

td_array *cli_read_array(const char *name, const char *text, uint64_t seed, cli_job_needs needs) {
  if (cli_is_recipe(text)) {
    recipe made = read_recipe(name, text);
    for (const char *c = name; *c; c++) seed = td_mix_bits(seed) + (unsigned char)*c;
    made.seed = td_mix_bits(seed);
    return make(&made, needs);
  }
  td_array *array = TD_NEW(&cli_arena, td_array, 1);
  td_status status = td_npy_load(text, array, &cli_error);
  if (status == TD_ERR_FILE && !strchr(text, '.') && !strchr(text, '/'))
    cli_fail(CLI_BAD_USAGE, "%s=%s is not a number, a .npy file or a recipe such as random:f16:128x64", name, text);
  cli_check(status);
  cli_note_input(text, CLI_ARRAY_FILE, name);
  return array;
}

const char *cli_array_text(const td_array *array) {
  if (td_array_elements(array) == 0) return "[]";
  td_type type = {.dtype = array->dtype, .rank = array->rank};
  for (int axis = 0; axis < array->rank; axis++) {
    if (array->shape[axis] > INT32_MAX) return "[...]";
    type.shape[axis] = (int32_t)array->shape[axis];
  }
  td_text text = {.arena = &cli_arena};
  td_append_tile(&text, &type, array->data);
  return text.data;
}
