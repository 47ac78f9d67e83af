/* Puts the weights on the device, in the model's dtype, and makes room for the cache. */
#include "examples/gpt2/kernels.h"
#include "examples/gpt2/model.h"
#include "examples/gpt2/safetensors.h"
#include "examples/support.h"

#include <inttypes.h>

typedef struct loader {
  model *m;
  const safetensors *file; /* NULL if the weights are drawn */
  uint64_t seed;
  td_operator *convert;
} loader;

static void identity(td_builder *b, const td_val *in, td_val *out, const void *user) {
  (void)b, (void)user;
  out[0] = in[0];
}

static void draw(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "out", 0), 2048));
  td_val uniform = td_random_uniform(td_scalar(b, "seed", TD_U64), td_add(td_mul(i, 2048), td_arange(b, 2048)));
  td_ref out = td_output(b, "out", TD_NO_DTYPE, .block = td_dims(2048), .index = td_dims(i));
  td_store(out, td_cast(td_fma(td_sub(uniform, 0.5), 0.125, td_scalar(b, "mean", TD_F32)), td_dtype_of(out)));
}

static td_array find(const loader *l, const char *name, int rank) {
  td_array array;
  if (!safetensors_find(l->file, name, &array) || array.rank != rank)
    stop("%s has no \"%s\" of rank %d: is it a GPT-2?", l->file->path, name, rank);
  return array;
}

static td_array allocate(const model *m, int rank, const int64_t *shape) {
  td_array array;
  check(td_array_alloc(m->options.on, m->dtype, rank, shape, &array, &err));
  return array;
}

/* The file has a linear layer's weight as [inputs, outputs]. `mean` is for weights that are drawn. */
static td_array load(loader *l, const char *name, bool transposed, double mean, int rank, const int64_t *shape) {
  td_array out = allocate(l->m, rank, shape), x;
  if (!l->file) {
    x = td_array_of(out.data, out.dtype, td_array_elements(&out));
    x.device = out.device, x.offset = out.offset;
    check(td_call(td_kernel_of(draw), td_args(td_bind("out", &x), td_bind("seed", l->seed++), td_bind("mean", mean)),
                  &err, .on = l->m->options.on));
    return out;
  }
  td_array stored = find(l, name, rank);
  for (int d = 0; d < rank; d++)
    if (stored.shape[transposed ? 1 - d : d] != shape[d])
      stop("%s: \"%s\" does not fit a width of %" PRId64, l->file->path, name, l->m->width);
  /* As bytes, since a file need not align its arrays. */
  td_array bytes = td_array_of(stored.data, TD_U8, td_array_elements(&stored) * td_dtype_size(stored.dtype)), copy;
  check(td_array_clone(l->m->options.on, &bytes, &copy, &err));
  x = td_array_view(copy.data, stored.dtype, rank, shape);
  x.device = copy.device, x.offset = copy.offset;
  if (transposed) x.strides[0] = 1, x.strides[1] = shape[0];
  check(td_apply(l->convert, td_args(td_bind("x", &x), td_bind("out", &out)), &err, .on = l->m->options.on));
  check(td_synchronize(l->m->options.on, NULL, &err));
  td_array_free(&copy);
  return out;
}

/* Of a layer norm if there are no inputs. */
static weights load_weights(loader *l, const char *prefix, const char *part, int64_t inputs, int64_t outputs) {
  char name[64];
  weights w;
  snprintf(name, sizeof name, "%s%s.weight", prefix, part);
  w.weight = inputs ? load(l, name, true, 0, TD_SHAPE(outputs, inputs)) : load(l, name, false, 1, TD_SHAPE(outputs));
  snprintf(name, sizeof name, "%s%s.bias", prefix, part);
  w.bias = load(l, name, false, 0, TD_SHAPE(outputs));
  return w;
}

static void read_sizes(const loader *l, model *m) {
  td_array words = find(l, "wte.weight", 2), unused;
  m->vocabulary = words.shape[0], m->width = words.shape[1], m->context = find(l, "wpe.weight", 2).shape[0];
  if (m->width <= 0 || m->width % HEAD_SIZE)
    stop("%s: a width of %" PRId64 " is no whole number of heads", l->file->path, m->width);
  for (m->layer_count = 0;; m->layer_count++) {
    char name[64];
    snprintf(name, sizeof name, "h.%d.ln_1.weight", m->layer_count);
    if (!safetensors_find(l->file, name, &unused)) return;
    if (m->layer_count == MAX_LAYERS) stop("%s has more than %d layers", l->file->path, MAX_LAYERS);
  }
}

static void load_all(loader *l, model *m) {
  int64_t width = m->width;
  m->words = load(l, "wte.weight", false, 0, TD_SHAPE(m->vocabulary, width));
  m->places = load(l, "wpe.weight", false, 0, TD_SHAPE(m->context, width));
  m->final_norm = load_weights(l, "", "ln_f", 0, width);
  for (int i = 0; i < m->layer_count; i++) {
    char prefix[16];
    snprintf(prefix, sizeof prefix, "h.%d.", i);
    layer *to = &m->layers[i];
    to->attention_norm = load_weights(l, prefix, "ln_1", 0, width);
    to->qkv = load_weights(l, prefix, "attn.c_attn", width, 3 * width);
    to->attention_out = load_weights(l, prefix, "attn.c_proj", width, width);
    to->mlp_norm = load_weights(l, prefix, "ln_2", 0, width);
    to->mlp_in = load_weights(l, prefix, "mlp.c_fc", width, 4 * width);
    to->mlp_out = load_weights(l, prefix, "mlp.c_proj", 4 * width, width);
    to->cache = allocate(m, TD_SHAPE(m->context, 3 * width));
  }
}

void model_load(model *m, const char *source) {
  loader l = {.m = m};
  if (strncmp(source, "seed:", 5) == 0) {
    char *end;
    l.seed = strtoull(source + 5, &end, 10) << 16;
    if (end == source + 5 || *end) stop("a seed is a whole number, not \"%s\"", source + 5);
    m->vocabulary = 50257, m->context = 1024, m->width = 768, m->layer_count = 12;
    load_all(&l, m);
  } else {
    char path[4096];
    snprintf(path, sizeof path, "%s/model.safetensors", source);
    safetensors file = safetensors_open(path);
    l.file = &file;
    check(
        td_pointwise_new(identity, &l.convert, &err, .name = "convert", .inputs = {"x"}, .output_dtypes = {m->dtype}));
    read_sizes(&l, m);
    load_all(&l, m);
    td_operator_free(l.convert);
    safetensors_close(&file);
  }
  m->stream = allocate(m, TD_SHAPE(m->context, m->width));
  m->normed = allocate(m, TD_SHAPE(m->context, m->width));
  m->attended = allocate(m, TD_SHAPE(m->context, m->width));
  m->hidden = allocate(m, TD_SHAPE(m->context, 4 * m->width));
  check(td_gemm_new(with_gelu, &m->gemm_with_gelu, &err, .name = "gemm_with_gelu"));
  check(td_gemm_new(with_residual, &m->gemm_with_residual, &err, .name = "gemm_with_residual", .inputs = {"residual"}));
}

static void free_weights(weights *w) { td_array_free(&w->weight), td_array_free(&w->bias); }

void model_free(model *m) {
  for (layer *l = m->layers; l < m->layers + m->layer_count; l++) {
    free_weights(&l->attention_norm), free_weights(&l->qkv), free_weights(&l->attention_out);
    free_weights(&l->mlp_norm), free_weights(&l->mlp_in), free_weights(&l->mlp_out);
    td_array_free(&l->cache);
  }
  free_weights(&m->final_norm);
  td_array_free(&m->words), td_array_free(&m->places);
  td_array_free(&m->stream), td_array_free(&m->normed), td_array_free(&m->attended), td_array_free(&m->hidden);
  td_operator_free(m->gemm_with_gelu), td_operator_free(m->gemm_with_residual);
}
