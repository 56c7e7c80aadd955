/* An engine's fork handlers and thread-local destructors, at awkward moments and in numbers. */
#include "lib/engines.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { MANY = 1100 }; /* more than get a place of their own in the C library's lists */

static jitmem_engine *engine;
static char heard[16];

static void note(char what)
{
    CHECK(strlen(heard) + 1 < sizeof heard);
    heard[strlen(heard)] = what;
}

static void add_fork_handlers(void (*function)(char))
{
    CHECK_INT(((int (*)(void (*)(char)))address_of(engine, "add_fork_handlers"))(function), 0);
}

static void add_thread_handler(void (*function)(void *), void *argument)
{
    int (*add)(void (*)(void *), void *) =
        (__typeof__(add))address_of(engine, "add_thread_handler");
    CHECK_INT(add(function, argument), 0);
}

static void fork_and_run(void (*in_child)(void))
{
    const pid_t child = test_fork();
    if (child == 0) {
        if (in_child)
            in_child();
        _exit(0);
    }
    test_wait(child);
}

static void free_engine(void)
{
    jitmem_engine_free(engine);
    engine = NULL;
}

static void note_and_free(char what)
{
    note(what);
    free_engine();
}

/* A handler that has taken a lock before the fork has to release it afterwards. */
static void an_engine_that_is_freed_during_a_fork_sees_that_fork_through(void)
{
    skip_under_sanitizer("such an engine keeps its memory");
    engine = load("registrar.o");
    add_fork_handlers(note_and_free);
    fork_and_run(NULL);
    CHECK_STRING(heard, "ba");
    fork_and_run(NULL);
    CHECK_STRING(heard, "ba");
}

static atomic_bool is_forking, is_freeing;

static void note_and_linger(char what)
{
    is_forking = true;
    while (!is_freeing)
        usleep(100);
    usleep(20000); /* for the free to get as far as it can */
    note(what);
}

static void *fork_or_free(void *index)
{
    if (*(size_t *)index == 0) {
        fork_and_run(NULL);
        return NULL;
    }
    while (!is_forking)
        usleep(100);
    is_freeing = true;
    free_engine();
    return NULL;
}

static void another_thread_cannot_unload_a_handler_that_a_fork_is_running(void)
{
    skip_under_sanitizer("the engine keeps its memory if the fork is very slow");
    engine = load("registrar.o");
    add_fork_handlers(note_and_linger);
    run_threads(2, fork_or_free);
    fork_and_run(NULL);
    CHECK_STRING(heard, "ba");
}

static size_t befores, afters;

static void count(char what)
{
    befores += what == 'b';
    afters += what == 'a';
}

static void each_of_many_fork_handlers_runs_once(void)
{
    engine = load("registrar.o");
    for (size_t i = 0; i < MANY; i++)
        add_fork_handlers(count);
    fork_and_run(NULL);
    finish(engine);
    fork_and_run(NULL);
    CHECK_SIZE(befores, MANY);
    CHECK_SIZE(afters, MANY);
}

static void other_engines_keep_their_fork_handlers(void)
{
    jitmem_engine *kept = engine = load("registrar.o");
    add_fork_handlers(note);
    engine = load("registrar.o");
    add_fork_handlers(count);
    free_engine();
    fork_and_run(NULL);
    CHECK_STRING(heard, "ba");
    CHECK_SIZE(befores + afters, 0);
    finish(kept);
}

static char objects[MANY];
static size_t living;

static void destroy_newest(void *object)
{
    CHECK_POINTER(object, &objects[--living]);
}

static void *make_objects(void *unused)
{
    while (living < MANY)
        add_thread_handler(destroy_newest, &objects[living++]);
    return unused;
}

static void a_threads_many_objects_are_destroyed_newest_first(void)
{
    engine = load("registrar.o");
    run_threads(1, make_objects);
    CHECK_SIZE(living, 0);
    finish(engine);
}

static void free_in_child(void)
{
    finish(engine);
    CHECK_SIZE(living, 1);
}

static void *fork_from_thread(void *unused)
{
    fork_and_run(free_in_child);
    return unused;
}

static void a_child_does_not_wait_for_the_objects_of_threads_that_it_lacks(void)
{
    engine = load("registrar.o");
    add_thread_handler(destroy_newest, &objects[living++]);
    run_threads(1, fork_from_thread);
    finish(engine);
    CHECK_SIZE(living, 0);
}

static const test_case cases[] = {
    CASE(an_engine_that_is_freed_during_a_fork_sees_that_fork_through),
    CASE(another_thread_cannot_unload_a_handler_that_a_fork_is_running),
    CASE(each_of_many_fork_handlers_runs_once),
    CASE(other_engines_keep_their_fork_handlers),
    CASE(a_threads_many_objects_are_destroyed_newest_first),
    CASE(a_child_does_not_wait_for_the_objects_of_threads_that_it_lacks),
};

TEST_MAIN(cases, .ignores_backend = true)
