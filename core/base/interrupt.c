/* A signal mask would not do, since the signal would go to a thread of OpenMP or of a driver. */
#include "core/base/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "core/base/integer.h"

static atomic_int holds, pending;

static void end_if_interrupted(void) {
  if (!pending) return;
  signal(pending, SIG_DFL);
  raise(pending);
}

static void on_interrupt(int number) {
  pending = number;
  if (!holds) end_if_interrupted();
}

void td_catch_interrupts(void) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
  struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, old;
  for (int n = 0; n < TD_COUNT(numbers); n++)
    if (!sigaction(numbers[n], NULL, &old) && old.sa_handler != SIG_IGN) sigaction(numbers[n], &action, NULL);
}

void td_hold_interrupts(void) {
  if (holds++ == 0) end_if_interrupted(); /* another thread's handler has just found no hold */
}

void td_release_interrupts(void) {
  if (--holds == 0) end_if_interrupted();
}
