/* Keeping SIGINT, SIGTERM and SIGHUP from ending a program while a temporary of its has a name. */
#ifndef TD_CORE_BASE_INTERRUPT_H
#define TD_CORE_BASE_INTERRUPT_H

/* Installs the handlers, but not for a signal that is ignored. Only a program may call this, never the library. */
void td_catch_interrupts(void);
/* A caught signal that comes between these, to any thread, ends the program at the last release. They nest. */
void td_hold_interrupts(void);
void td_release_interrupts(void);

#endif
