/* Stands in for the configured backend, and forwards to the one under test. */
#include "backends.h"

#include "backend.h"
#include "system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const jm_backend *test_backend_memfd(void);
const jm_backend *test_backend_shm(void);
const jm_backend *test_backend_anon(void);

static const struct {
    const char *name;
    const jm_backend *(*get)(void);
} backends[] = {
#ifdef CAN_BUILD_MEMFD
    {"memfd", test_backend_memfd},
#endif
#ifdef CAN_BUILD_SHM
    {"shm", test_backend_shm},
#endif
    {"anon", test_backend_anon},
};

static size_t first;
static size_t count = sizeof backends / sizeof *backends;
static size_t selected;

/* Runs before main, so that a program need not call anything here. */
__attribute__((constructor)) static void read_environment(void)
{
    const char *wanted = getenv("JITMEM_TEST_BACKEND");
    if (!wanted || !*wanted)
        return;
    while (first < count && strcmp(backends[first].name, wanted) != 0)
        first++;
    if (first == count) {
        printf("Bail out! JITMEM_TEST_BACKEND=%s is not a backend of this build\n", wanted);
        exit(EXIT_FAILURE);
    }
    count = 1;
}

const jm_backend *jm_backend_get(void)
{
    return backends[first + selected].get();
}

size_t backend_count(void)
{
    return count;
}

const char *backend_name(size_t index)
{
    return backends[first + index].name;
}

void backend_select(size_t index)
{
    selected = index;
}

bool backend_is(const char *name)
{
    const bool takes_memfds =
        strcmp(backend_name(selected), "anon") == 0 && !system_has(ANONYMOUS_CODE);
    return strcmp(takes_memfds ? "memfd" : backend_name(selected), name) == 0;
}

bool backend_has_names(void)
{
    return !backend_is("anon") && system_has(FILE_CODE);
}

bool backend_survives_hardening(void)
{
    return backend_has_names();
}
