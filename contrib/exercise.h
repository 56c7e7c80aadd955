/* What the programs that exercise a port share. */
#ifndef CONTRIB_EXERCISE_H
#define CONTRIB_EXERCISE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)

static inline void require(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    exit(1);
}

/* The heap and the code, in KiB. Unlike the resident size it counts a page with two views once. */
static inline long memory_in_use(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    REQUIRE(file != NULL);
    long total = 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, "Pss_Anon:", 9) == 0 || strncmp(line, "Pss_Shmem:", 10) == 0)
            total += strtol(strchr(line, ':') + 1, NULL, 10);
    fclose(file);
    REQUIRE(total > 0);
    return total;
}

/* Ends the process unless the child succeeds. */
static inline void await(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/*
 * Lets a child and then a parent spoil their code, and returns in a process that must not have
 * noticed either. Its status becomes the caller's.
 */
static inline void survive_forks(void (*spoil)(void *), void *argument)
{
    fflush(NULL);
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        spoil(argument);
        _exit(0);
    }
    await(child);

    int gate[2];
    char byte;
    REQUIRE(pipe(gate) == 0);
    child = fork();
    REQUIRE(child >= 0);
    if (child > 0) {
        spoil(argument);
        close(gate[1]);
        await(child);
        _exit(0);
    }
    close(gate[1]);
    REQUIRE(read(gate[0], &byte, 1) == 0);
    close(gate[0]);
}

static inline void *run_work(void *work)
{
    (*(void (**)(void))work)();
    return NULL;
}

/* Runs work on four threads at once. */
static inline void in_threads(void (*work)(void))
{
    pthread_t threads[4];
    for (size_t index = 0; index < 4; index++)
        REQUIRE(pthread_create(&threads[index], NULL, run_work, &work) == 0);
    for (size_t index = 0; index < 4; index++)
        pthread_join(threads[index], NULL);
}

/* Runs the mode that the only argument names. */
typedef struct mode {
    const char *name;
    void (*run)(void);
} mode;

static inline int run_mode(int argc, char **argv, const mode *modes)
{
    for (; argc == 2 && modes->name; modes++)
        if (strcmp(argv[1], modes->name) == 0) {
            modes->run();
            return 0;
        }
    fprintf(stderr, "%s: the argument names no mode\n", argv[0]);
    return 2;
}

#endif
