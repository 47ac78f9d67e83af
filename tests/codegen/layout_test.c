/* The algebra of layouts, against listing what each thread holds. */
#include "codegen/layout.h"
#include "core/base/integer.h"
#include "tests/support/test.h"

enum { ROUNDS = 100, MOST_THREAD_BITS = 7 };

static td_type random_type(bool powers_of_two) {
  td_type type = {.dtype = TD_F32, .rank = (int)test_random_int(1, 3)};
  for (int axis = 0; axis < type.rank; axis++)
    type.shape[axis] = powers_of_two ? 1 << test_random_int(0, 3) : (int32_t)test_random_int(1, 12);
  return type;
}

static td_layout random_layout(const td_type *type, int thread_bits) {
  return td_blocked_layout(type, (int)test_random_int(0, type->rank - 1), 1 << test_random_int(0, 3), thread_bits);
}

/* The row-major place of the element in a thread's register, or -1 in the padding. */
static int64_t held(const td_type *type, const td_layout *layout, int thread, int number) {
  td_registers registers = td_registers_of(type, layout);
  td_coord coord;
  if (!td_register_index(&registers, number, &coord)) return -1;
  CHECK_INT(td_register_at(&registers, &coord), number);
  for (int i = 0; i < TD_MAX_THREAD_BITS; i++)
    if (thread >> i & 1 && layout->threads[i].axis != TD_REPLICATED)
      coord.at[layout->threads[i].axis] += 1 << layout->threads[i].bit;
  int64_t place = 0;
  for (int axis = 0; axis < type->rank; axis++) {
    if (coord.at[axis] >= type->shape[axis]) return -1;
    place = place * type->shape[axis] + coord.at[axis];
  }
  return place;
}

TEST(layouts, give_each_element_one_holder_and_its_replicas) {
  for (int round = 0; round < ROUNDS; round++) {
    td_type type = random_type(false);
    int thread_bits = (int)test_random_int(0, MOST_THREAD_BITS);
    td_layout layout = random_layout(&type, thread_bits);
    int *holders = test_alloc((size_t)td_type_elements(&type) * sizeof *holders);
    for (int thread = 0; thread < 1 << thread_bits; thread++) {
      for (int number = 0; number < td_registers_of(&type, &layout).count; number++) {
        int64_t place = held(&type, &layout, thread, number);
        if (place >= 0) holders[place]++;
      }
    }
    int replicas = 1 << __builtin_popcount(td_thread_bits_on(&layout, TD_REPLICATED, thread_bits));
    for (int64_t place = 0; place < td_type_elements(&type); place++) CHECK_INT(holders[place], replicas);
  }
}

TEST(layouts, reshape_without_moving_an_element) {
  for (int round = 0; round < ROUNDS; round++) {
    td_type from = random_type(true), to = {.dtype = TD_F32, .rank = 2};
    to.shape[0] = 1 << test_random_int(0, td_log2_up(td_type_elements(&from)));
    to.shape[1] = (int32_t)td_type_elements(&from) / to.shape[0];
    CHECK(td_reshape_keeps_bits(&from, &to));
    td_layout before = random_layout(&from, 5), after = td_reshaped_layout(&before, &from, &to);
    for (int thread = 0; thread < 32; thread++)
      for (int number = 0; number < td_registers_of(&from, &before).count; number++)
        CHECK_INT(held(&to, &after, thread, number), held(&from, &before, thread, number));
    td_layout again = td_reshaped_layout(&after, &to, &from);
    CHECK_BYTES(&again, &before, sizeof before);
  }
  CHECK(td_reshape_keeps_bits(&(td_type){TD_F32, 2, {3, 5}}, &(td_type){TD_F32, 3, {3, 1, 5}}));
  CHECK(!td_reshape_keeps_bits(&(td_type){TD_F32, 2, {3, 5}}, &(td_type){TD_F32, 1, {15}}));
}

TEST(layouts, give_neighbouring_threads_neighbouring_vectors) {
  td_type type = {TD_F16, 2, {16, 256}};
  td_layout layout = td_blocked_layout(&type, 1, 8, 7);
  td_registers registers = td_registers_of(&type, &layout);
  CHECK_INT(td_register_run(&registers, 1), 8);
  for (int thread = 0; thread < 128; thread++) CHECK_INT(held(&type, &layout, thread, 0), 8 * thread);
}
