/* Greedy decoding with GPT-2, in any mode. It takes token ids and prints ids; text.py turns text into them and back. */
#include "examples/gpt2/model.h"
#include "examples/support.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>

static const char usage[] = "usage: gpt2 [OPTION...] MODEL ID...\n"
                            "MODEL is a folder with a model.safetensors, or seed:N for drawn weights.\n"
                            "  --on MODE      interp, checked, cuda or opencl\n"
                            "  --like TARGET  in the interpreter, give the bits of a target such as sm_90a\n"
                            "  --dtype DTYPE  f32 (the default), f16 or bf16\n"
                            "  --exact        use no approximate op; f32 never does\n"
                            "  --tokens N     how many to add (default 32)\n"
                            "  --logits FILE  save the logits that each was picked from, as .npy\n"
                            "  --time N       run N more times, and print the best times";

static int64_t number(const char *text, const char *what, int64_t low, int64_t high) {
  char *end;
  int64_t value = strtoll(text, &end, 10);
  if (end == text || *end || value < low || value > high)
    stop("%s must be from %" PRId64 " to %" PRId64 ", not \"%s\"", what, low, high, text);
  return value;
}

static double when_done(const model *m) {
  check(td_synchronize(m->options.on, NULL, &err));
  return now();
}

static void generate(model *m, const td_array *tokens, int64_t prompt, const td_array *logits, int64_t repeats) {
  double best_prompt = INFINITY, best_rest = INFINITY;
  int64_t steps = logits->shape[0];
  for (int64_t run = 0; run <= repeats; run++) {
    double start = when_done(m);
    td_array row = rows_of(*logits, 0, 1);
    model_step(m, tokens, 0, prompt, &row);
    double middle = when_done(m);
    for (int64_t step = 1; step < steps; step++) {
      row = rows_of(*logits, step, 1);
      model_step(m, tokens, prompt + step - 1, 1, &row);
    }
    best_rest = fmin(best_rest, when_done(m) - middle), best_prompt = fmin(best_prompt, middle - start);
  }
  if (repeats) fprintf(stderr, "prompt: %.1f us\n", best_prompt * 1e6);
  if (repeats && steps > 1) fprintf(stderr, "each token: %.1f us\n", best_rest * 1e6 / (double)(steps - 1));
}

int main(int argc, char **argv) {
  static const struct option options[] = {
      {"on", 1, NULL, 'o'},     {"like", 1, NULL, 'l'},   {"dtype", 1, NULL, 'd'}, {"exact", 0, NULL, 'e'},
      {"tokens", 1, NULL, 'n'}, {"logits", 1, NULL, 'f'}, {"time", 1, NULL, 't'},  {0}};
  static model m = {.options = {.size = sizeof m.options, .overlap = TD_ON}, .dtype = TD_F32};
  const char *mode = NULL, *logits_path = NULL;
  int64_t steps = 32, repeats = 0;
  for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
    switch (option) {
    case 'o': mode = optarg; break;
    case 'l': m.options.like = optarg; break;
    case 'd': m.dtype = td_dtype_named(optarg); break;
    case 'e': m.exact = true; break;
    case 'n': steps = number(optarg, "--tokens", 1, INT32_MAX); break;
    case 'f': logits_path = optarg; break;
    case 't': repeats = number(optarg, "--time", 1, INT32_MAX); break;
    default: stop("%s", usage);
    }
  }
  int64_t prompt = argc - optind - 1;
  if (prompt < 1 || (m.dtype != TD_F32 && m.dtype != TD_F16 && m.dtype != TD_BF16)) stop("%s", usage);
  m.exact |= m.dtype == TD_F32;
  check(td_device_open(!mode && m.options.like ? "interp" : mode, &m.options.on, &err));
  model_load(&m, argv[optind]);
  if (prompt + steps - 1 > m.context)
    stop("%" PRId64 " tokens and %" PRId64 " more do not fit the model's context of %" PRId64, prompt, steps,
         m.context);

  td_array ids, tokens, padded;
  check(td_array_alloc(NULL, TD_I64, TD_SHAPE(prompt + steps), &ids, &err));
  int64_t *id = ids.data;
  for (int64_t i = 0; i < prompt + steps; i++)
    id[i] = i < prompt ? number(argv[optind + 1 + i], "an id", 0, m.vocabulary - 1) : 0;
  check(td_array_clone(m.options.on, &ids, &tokens, &err));
  check(td_array_alloc(m.options.on, m.dtype, TD_SHAPE(steps, (m.vocabulary + 7) / 8 * 8), &padded, &err));
  td_array logits = padded; /* whose rows are aligned */
  logits.shape[1] = m.vocabulary;

  generate(&m, &tokens, prompt, &logits, repeats);

  check(td_array_copy(&ids, &tokens, &err));
  for (int64_t i = prompt; i < prompt + steps; i++) printf("%" PRId64 "%c", id[i], i + 1 < prompt + steps ? ' ' : '\n');
  if (fflush(stdout) != 0) stop("cannot write the ids: %s", strerror(errno));
  if (logits_path) check(td_npy_save(logits_path, &logits, &err));
  td_array_free(&ids), td_array_free(&tokens), td_array_free(&padded);
  model_free(&m);
  return EXIT_SUCCESS;
}
