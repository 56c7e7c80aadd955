/* Hostile settings for the calling process alone. Each skips the case where it cannot be had. */
#ifndef TEST_SANDBOX_H
#define TEST_SANDBOX_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/resource.h>

/* Sets a soft limit and returns the old one. Restore it: leak checks and coverage need room. */
rlim_t set_limit(int resource, rlim_t value);

/* Whether the tests run through EMULATOR. */
bool is_emulated(void);

/* That, or JITMEM_TEST_SLOW is set, as it is in a guest. It says nothing of what the system can do.
 */
bool is_slow(void);

/* A count of repetitions: a tenth of it on a slow system. */
size_t affordable(size_t count);

bool is_sanitized(void);
void skip_under_sanitizer(const char *reason);

/* Without this, one store may cost the process a huge page. Returns whether the system has it. */
bool disable_huge_pages(void);

/* PR_SET_MDWE: no page may gain execute permission. */
void deny_exec_by_mdwe(void);

/* A seccomp filter that refuses only pages that are writable and executable at once. */
void deny_writable_code(void);

/* The seccomp filter of systemd's MemoryDenyWriteExecute. Denied calls give EPERM. */
void deny_exec_by_seccomp(void);

/* A seccomp filter under which memfd_create fails with error. */
void deny_memfd(int error);

/* A seccomp filter that kills the process at mincore, as systemd's @system-service does. */
void kill_at_mincore(void);

/* Each enters a user and mount namespace that has an empty /dev/shm of its own. */
void private_shm(size_t size);
void private_noexec_shm(void);

/* Takes all the room that is left in the private /dev/shm. */
void fill_private_shm(void);

#endif
