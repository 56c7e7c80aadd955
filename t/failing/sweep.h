/*
 * Runs a scenario again and again, with its first system call or allocation failing, then its
 * second, and so on to the last. After each run the library must hold nothing, and work again.
 */
#ifndef FAILING_SWEEP_H
#define FAILING_SWEEP_H

#include "../lib/test.h"
#include "calls.h"

/* The variants of a suite that sweeps. */
extern const test_variant fault_modes[5];

/* Whether the running variant's faults are ones that the library must get past without any loss. */
bool faults_are_harmless(void);

/*
 * For CASE_IF: whether the case's scenario makes a call that the variant's faults can strike. Few
 * calls are slow or move bytes. A scenario that has to write a file goes without this, so that it
 * fails if those faults never strike.
 */
bool can_be_struck(void);

/* A name for the scenario's mappers that no other process uses. */
const char *sweep_name(void);

/* survivors checks all that the scenario has made so far. It is called after every failure. */
void sweep(void (*scenario)(void), void (*survivors)(void));

/* The same in a new process each time, for what happens only once. It may keep some heap blocks. */
void sweep_first_use(void (*scenario)(void), void (*survivors)(void), size_t kept_blocks);

/* Runs it once, in a new process. It strikes with faults_restart. */
void run_long_scenario(void (*scenario)(void), void (*survivors)(void));

/*
 * Gives this process alone a setting of the kernel, such as a file in /proc/sys, that reads as
 * text. The kernel goes on as before. Call it once, and before the first use of the library.
 */
void pretend_setting(const char *path, const char *text);

/* That, for vm.overcommit_memory=2. */
void pretend_strict_overcommit(void);

/*
 * Makes a call of the library, and says whether it worked. A success must keep errno. A failure
 * must have a cause and a clear text. Unless the faults go on for good, they then stop, and the
 * same call must succeed.
 */
#define STEP(call)                                                                                 \
    (step_begin(), step_end(__FILE__, __LINE__, #call, call) ||                                    \
                       (step_may_repeat() && step_end(__FILE__, __LINE__, #call, call)))

void step_begin(void);
bool step_end(CHECK_SITE, int result);
bool step_may_repeat(void);

/* Makes a mapper with that name as a step; NULL if that failed. Takes fields of the options. */
#define STEP_MAPPER(...) step_mapper((jitmem_mapper_options){__VA_ARGS__})
jitmem_mapper *step_mapper(jitmem_mapper_options options);

/* Frees it, having checked that harmless faults have cost it nothing. */
void end_mapper(jitmem_mapper *mapper);

#endif
