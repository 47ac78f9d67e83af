/* The GPT-2 example, as a program: on a small model against plain f64 loops, and on a GPU against its prediction. */
#include "tests/kernels/harness.h"
#include "tests/support/cleanups.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { WIDTH = 128, LAYERS = 2, VOCABULARY = 101, CONTEXT = 16, PROMPT = 5, STEPS = 4, FED = PROMPT + STEPS - 1 };
static const char prompt[] = "7 100 0 7 55";

typedef struct file_writer {
  char *header;
  float *data;
  size_t count;
} file_writer;

static const float *add_array(file_writer *w, const char *name, int rows, int columns, double low, double high) {
  size_t start = w->count;
  w->count += (size_t)(rows ? rows : 1) * (size_t)columns;
  for (size_t i = start; i < w->count; i++) w->data[i] = (float)test_random_uniform(low, high);
  w->header = test_format(
      "%s, \"transformer.%s\": {\"dtype\": \"F32\", \"shape\": [%s%d], \"data_offsets\": [%zu, %zu]}", w->header, name,
      rows ? test_format("%d, ", rows) : "", columns, start * sizeof(float), w->count * sizeof(float));
  return w->data + start;
}

/* A linear layer, or a layer norm if it has no inputs. */
typedef struct part {
  int inputs, outputs;
  const float *weight, *bias;
} part;

static part add_part(file_writer *w, const char *prefix, const char *name, int inputs, int outputs) {
  part p = {.inputs = inputs, .outputs = outputs};
  p.weight =
      add_array(w, test_format("%s%s.weight", prefix, name), inputs, outputs, inputs ? -0.2 : 0.5, inputs ? 0.2 : 1.5);
  p.bias = add_array(w, test_format("%s%s.bias", prefix, name), 0, outputs, -0.2, 0.2);
  return p;
}

typedef struct small_model {
  const float *words, *places;
  struct block {
    part attention_norm, qkv, attention_out, mlp_norm, mlp_in, mlp_out;
  } blocks[LAYERS];
  part final_norm;
} small_model;

static small_model write_model(size_t missing_bytes) {
  file_writer w = {.header = "{\"__metadata__\": {\"format\": \"pt\", \"note\": \"} \\\"wte.weight\\\":{\"}",
                   .data = test_alloc(sizeof(float) << 19)};
  small_model m = {.words = add_array(&w, "wte.weight", VOCABULARY, WIDTH, -0.5, 0.5)};
  m.places = add_array(&w, "wpe.weight", CONTEXT, WIDTH, -0.5, 0.5);
  for (struct block *b = m.blocks; b < m.blocks + LAYERS; b++) {
    const char *prefix = test_format("h.%d.", (int)(b - m.blocks));
    b->attention_norm = add_part(&w, prefix, "ln_1", 0, WIDTH);
    b->qkv = add_part(&w, prefix, "attn.c_attn", WIDTH, 3 * WIDTH);
    b->attention_out = add_part(&w, prefix, "attn.c_proj", WIDTH, WIDTH);
    b->mlp_norm = add_part(&w, prefix, "ln_2", 0, WIDTH);
    b->mlp_in = add_part(&w, prefix, "mlp.c_fc", WIDTH, 4 * WIDTH);
    b->mlp_out = add_part(&w, prefix, "mlp.c_proj", 4 * WIDTH, WIDTH);
  }
  m.final_norm = add_part(&w, "", "ln_f", 0, WIDTH);

  uint64_t length = strlen(w.header) + 1;
  FILE *file = fopen(test_path("model.safetensors"), "wb");
  CHECK(file);
  fwrite(&length, sizeof length, 1, file);
  fprintf(file, "%s}", w.header);
  fwrite(w.data, 1, w.count * sizeof(float) - missing_bytes, file);
  CHECK_INT(fclose(file), 0);
  return m;
}

static double *apply(part p, const double *x) {
  double *y = test_alloc((size_t)p.outputs * sizeof *y), mean = 0, variance = 0;
  for (int i = 0; !p.inputs && i < WIDTH; i++) mean += x[i] / WIDTH;
  for (int i = 0; !p.inputs && i < WIDTH; i++) variance += pow(x[i] - mean, 2) / WIDTH;
  for (int j = 0; j < p.outputs; j++) {
    y[j] = p.bias[j] + (p.inputs ? 0 : (x[j] - mean) / sqrt(variance + 1e-5) * p.weight[j]);
    for (int i = 0; i < p.inputs; i++) y[j] += x[i] * p.weight[i * p.outputs + j];
  }
  return y;
}

static double *attend(double *const *qkv, int t) {
  double *out = test_alloc(WIDTH * sizeof *out);
  for (int head = 0; head < WIDTH; head += 64) {
    double weights[FED], total = 0;
    for (int s = 0; s <= t; s++) {
      double score = 0;
      for (int d = head; d < head + 64; d++) score += qkv[t][d] * qkv[s][WIDTH + d];
      total += weights[s] = exp(score / 8);
    }
    for (int s = 0; s <= t; s++)
      for (int d = head; d < head + 64; d++) out[d] += weights[s] / total * qkv[s][2 * WIDTH + d];
  }
  return out;
}

static void add_to(double *x, const double *y) {
  for (int i = 0; i < WIDTH; i++) x[i] += y[i];
}

/* Appends the likeliest tokens, and gives the logits that they were picked from. */
static double *decode(const small_model *m, int *tokens) {
  double *qkv[LAYERS][FED], *logits = test_alloc(sizeof(double) * STEPS * VOCABULARY);
  for (int t = 0; t < FED; t++) {
    double x[WIDTH];
    for (int i = 0; i < WIDTH; i++) x[i] = (double)m->words[tokens[t] * WIDTH + i] + m->places[t * WIDTH + i];
    for (int l = 0; l < LAYERS; l++) {
      const struct block *b = &m->blocks[l];
      qkv[l][t] = apply(b->qkv, apply(b->attention_norm, x));
      add_to(x, apply(b->attention_out, attend(qkv[l], t)));
      double *h = apply(b->mlp_in, apply(b->mlp_norm, x));
      for (int i = 0; i < 4 * WIDTH; i++) h[i] *= (1 + tanh(sqrt(2 / M_PI) * (h[i] + 0.044715 * pow(h[i], 3)))) / 2;
      add_to(x, apply(b->mlp_out, h));
    }
    if (t + 1 < PROMPT) continue;
    double *row = logits + (t + 1 - PROMPT) * (ptrdiff_t)VOCABULARY, *normed = apply(m->final_norm, x);
    for (int word = 0; word < VOCABULARY; word++) {
      for (int i = 0; i < WIDTH; i++) row[word] += normed[i] * m->words[word * WIDTH + i];
      if (row[word] > row[tokens[t + 1]] || word == 0) tokens[t + 1] = word;
    }
  }
  return logits;
}

/* Gives all that it prints. */
static const char *gpt2(bool succeeds, const char *words) {
  const char *log = test_path("printed");
  int status = system(test_format("%s %s >'%s' 2>&1", test_build_path("examples/gpt2"), words, log));
  const char *printed = test_read_file(log, NULL);
  CHECK_MSG(WIFEXITED(status) && (status == 0) == succeeds, "gpt2 %s: status %d: %s", words, status, printed);
  return printed;
}

static td_array *logits_of(const char *words, const char **printed) {
  td_array *logits = test_alloc(sizeof *logits);
  *printed = gpt2(true, test_format("--logits '%s' %s", test_path("logits.npy"), words));
  CHECK_OK(td_npy_load(test_path("logits.npy"), logits, ERR));
  test_defer(test_free_array, logits);
  return logits;
}

MODE_TEST_IN(gpt2, matches_plain_loops, IN_INTERP | IN_CHECKED | IN_OPENCL | IN_CUDA) {
  small_model m = write_model(0);
  int tokens[PROMPT + STEPS] = {7, 100, 0, 7, 55}, *added = tokens + PROMPT;
  const double *wanted = decode(&m, tokens);
  const char *printed, *mode = td_device_describe(test_device())->mode;
  td_array *logits =
      logits_of(test_format("--on %s --tokens %d '%s' %s", mode, STEPS, test_path("."), prompt), &printed);
  CHECK_STR(printed, test_format("%d %d %d %d\n", added[0], added[1], added[2], added[3]));
  CHECK_INT(td_array_elements(logits), STEPS * VOCABULARY);
  EXPECT_NEAR(logits, wanted[k], 1e-4);
}

/* The prompt has more than one block of queries and of keys. The simulator takes the small model. */
MODE_TEST_IN(gpt2, has_the_bits_that_the_interpreter_predicts, IN_CUDA) {
  const td_device_info *gpu = td_device_describe(test_device());
  if (strcmp(gpu->target, "sm_90a") != 0) SKIP("only Hopper's tensor cores have been measured");
  const char *words = "--dtype f16 --exact --tokens 4 seed:1", *printed;
  for (int i = 0; i < 140; i++) words = test_format("%s %d", words, (int)test_random_int(0, 50256));
  if (test_mode_is(IN_SIM)) {
    write_model(0);
    words = test_format("--dtype f16 --exact --tokens 4 '%s' %s", test_path("."), prompt);
  }
  td_array *predicted = logits_of(test_format("--like sm_90a %s", words), &printed);
  td_array *logits = logits_of(test_format("--on %s %s", gpu->mode, words), &printed);
  CHECK(isfinite(get_element(logits, 0)));
  CHECK_BYTES(logits->data, predicted->data, (size_t)td_array_elements(logits) * 2);
}

TEST(gpt2, refuses_bad_input) {
  const char *folder = test_format("--on interp '%s'", test_path("."));
  CHECK_CONTAINS(gpt2(false, test_format("%s 1", folder)), "model.safetensors: No such file");
  CHECK_CONTAINS(gpt2(false, "--on interp seed:abc 1"), "a seed is a whole number");
  write_model(1);
  CHECK_CONTAINS(gpt2(false, test_format("%s 1", folder)), "the data of \"ln_f.bias\" is cut short");
  write_model(0);
  CHECK_CONTAINS(gpt2(false, test_format("--tokens 2 %s 101", folder)), "an id must be from 0 to 100");
  CHECK_CONTAINS(gpt2(false, test_format("%s 1", folder)), "do not fit the model's context of 16");
  test_write_file(test_path("model.safetensors"), "not a model", 11);
  CHECK_CONTAINS(gpt2(false, test_format("%s 1", folder)), "no safetensors file");
  test_write_file(test_path("model.safetensors"), "\5\0\0\0\0\0\0\0{\"a\":", 13);
  CHECK_CONTAINS(gpt2(false, test_format("%s 1", folder)), "its header: ");
}
