/* The experiments behind jitmem probe. */
#ifndef JM_TRIALS_H
#define JM_TRIALS_H

#include <stddef.h>

typedef struct trial {
    const char *key;
    const char *meaning;
    /* Returns 0, or fails with "cause; remedy" as the thread's error text. It may also crash. */
    int (*run)(void);
} trial;

/* The first is whether the library can run code at all. */
extern const trial trials[];
extern const size_t trial_count;

/* After a trial has failed: makes its text advise only a backend that the system allows. */
void trial_improve_remedy(void);

/* Set by the trial that makes a pool: the strategy that the pool chose. */
extern const char *trial_strategy;

#endif
