/* What the library asks of the operating system. */
#ifndef TD_CORE_BASE_SYSTEM_H
#define TD_CORE_BASE_SYSTEM_H

/* Fills `functions`, a struct of `count` function pointers, from an open library. Returns the first name that the
   library lacks, or NULL. */
const char *td_find_functions(void *library, const char *const *names, int count, void *functions);
/* The value of an environment variable, or NULL if it is unset or empty. */
const char *td_environment(const char *name);
/* Seconds from some fixed moment. */
double td_now(void);

#endif
