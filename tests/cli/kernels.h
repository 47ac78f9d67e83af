/* Small kernels that the command's tests save as .td files, in the case's folder. */
#ifndef TESTS_CLI_KERNELS_H
#define TESTS_CLI_KERNELS_H

/* out[n] = x[n] * scale in blocks of 4, with the product named "scaled". Returns the line of the product. */
int save_scale_kernel(const char *file);
/* Both columns of the grid store x's blocks of 4 to the same place. Returns the line of the store. */
int save_racing_kernel(const char *file);
/* out, an alias of x, is x + bias for a bias of rank 0; total, of rank 0, gains the sum of x. It prints x. */
void save_in_place_kernel(const char *file);
/* out[16, 16] = x[16, 256] x^T, from f16 to f32. */
void save_dot_kernel(const char *file);

#endif
