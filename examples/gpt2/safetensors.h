/* Finds the arrays in a .safetensors file, which stays mapped. A file that is at fault ends the program. */
#ifndef EXAMPLES_GPT2_SAFETENSORS_H
#define EXAMPLES_GPT2_SAFETENSORS_H

#include <jansson.h>

#include "tandem.h"

typedef struct safetensors {
  const char *path;
  json_t *header;
  char *bytes;
  size_t size, data_start;
} safetensors;

safetensors safetensors_open(const char *path);
void safetensors_close(safetensors *file);
/* A view of the array of that name, with or without "transformer." before it. False if there is none. */
bool safetensors_find(const safetensors *file, const char *name, td_array *array);

#endif
