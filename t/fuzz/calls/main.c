/* A fuzzer whose input is a sequence of calls of the library, right and wrong. */
#include "calls.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_NEW_TEXT "no call has failed since the last check"

enum { MOST_STEPS = 300 };

static const uint8_t *next, *end;
static int values_given;
static bool may_fork;

size_t choose(size_t bound)
{
    return next < end ? *next++ % bound : 0;
}

unsigned choose_flags(unsigned flags)
{
    size_t choices = choose((size_t)1 << __builtin_popcount(flags));
    unsigned chosen = 0;
    for (unsigned flag = 1; flag; flag <<= 1) {
        if (!(flags & flag))
            continue;
        if (choices & 1)
            chosen |= flag;
        choices >>= 1;
    }
    return chosen;
}

bool rarely(void)
{
    return choose(16) == 15;
}

size_t choose_size(void)
{
    const size_t number = choose(256);
    switch (choose(16)) {
    case 15:
        return number % 2 ? SIZE_MAX - number / 2 : HOPELESS_SIZE + number;
    case 14:
        return number * PAGE / 2;
    case 13:
    case 12:
    case 11:
        return (1 + number / 3 % 4) * PAGE + number % 3 - 1;
    case 10:
    case 9:
        return number * 64;
    default:
        return number;
    }
}

size_t choose_slot(size_t count, bool (*is_used)(size_t index), bool wants_used)
{
    const size_t first = choose(count);
    for (size_t i = rarely() ? count : 0; i < count; i++)
        if (is_used((first + i) % count) == wants_used)
            return (first + i) % count;
    return first;
}

int fresh_value(void)
{
    return ++values_given;
}

bool check_outcome(CHECK_SITE, int seen, int expected, bool may_lack_room)
{
    check_result(file, line, text, seen,
                 may_lack_room && !expected && seen == -ENOMEM ? seen : expected);
    if ((strcmp(jitmem_last_error(), NO_NEW_TEXT) == 0) != (seen == 0))
        test_fail(file, line, "%s gave %d with the text '%s'", text, seen, jitmem_last_error());
    jitmem_set_error(NO_NEW_TEXT);
    return seen == 0;
}

static void check_everything(void)
{
    check_mappers();
    check_pools();
    check_engines();
}

static void free_everything(void)
{
    free_engines();
    free_pools();
    free_mappers();
}

static void take_steps(size_t most);

/* The child goes on with the same input, and nothing that it does may show in the parent. */
static void step_fork(void) // NOLINT(misc-no-recursion): once, in the child
{
    if (!may_fork || choose(256) != 'f') /* it takes as long as a thousand other steps */
        return;
    may_fork = false;
    const pid_t child = fork();
    CHECK_SYSTEM(child);
    if (child == 0) {
        (void)choose(1); /* so that it takes another path */
        take_steps(16);
        _exit(0);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0)
        CHECK_INT(errno, EINTR);
    CHECK_INT(status, 0);
    check_everything();
}

static void take_steps(size_t most) // NOLINT(misc-no-recursion)
{
    static void (*const steps[])(void) = {
        step_new_mapper, step_trim_mapper, step_allocate,         step_protect,   step_name,
        step_write,      step_release,     step_new_pool,         step_trim_pool, step_reserve,
        step_commit,     step_add,         step_release_function, step_patch,     step_load,
        step_use_engine, step_buffers,     check_everything,      step_fork,      step_discard,
        step_find,       step_image,       step_callbacks,        step_views};
    while (next < end && most > 0) {
        void (*const step)(void) = *PICK(steps);
        /* Some paths need dozens of blocks or functions, so a step may be repeated. */
        size_t count = rarely() ? choose(32) + 1 : 1;
        for (const uint8_t *choices = next; count > 0 && most > 0; count--, most--) {
            next = choices;
            step();
        }
    }
    check_everything();
    free_everything();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    next = data;
    end = data + size;
    values_given = 0;
    may_fork = true;
    jitmem_set_error(NO_NEW_TEXT);
    backend_select(choose(backend_count()));
    const descriptor_set before = descriptors_now();

    take_steps(MOST_STEPS);

    int opened[DESCRIPTOR_RANGE];
    CHECK_SIZE(descriptors_since(&before, opened), 0);
    CHECK_SIZE(mapping_count(MAPPER_NAME), 0);
    return 0;
}
