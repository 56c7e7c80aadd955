/* Runs each cell of the table in a process of its own, and times pairs. */
#include "table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ROW_START "| %-62s | %-8s |"

enum { ROUNDS = 5 };

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_of(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

double times_faster(side ours, side peer)
{
    double ratios[ROUNDS];
    ours.round(ours.state); /* to warm up */
    peer.round(peer.state);
    for (size_t round = 0; round < ROUNDS; round++) {
        double our_seconds = ours.round(ours.state);
        double peer_seconds = peer.round(peer.state);
        ratios[round] = peer_seconds / our_seconds;
        if (getenv("BENCH_VERBOSE"))
            fprintf(stderr, "\n%.6f s against %.6f s", our_seconds, peer_seconds);
    }
    return median_of(ratios, ROUNDS);
}

static bool print_cell(const row *self, size_t backend, double *figure)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        backend_select(backend);
        *figure = self->measure(self->size, self->variant);
        _exit(EXIT_SUCCESS);
    }
    int status;
    bool ran = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    if (!ran || *figure < 0)
        printf(" %7s |", ran ? "-" : "failed");
    else
        printf(" %7.*f |",
               *figure >= 100 || *figure == (double)(long)*figure ? 0 : 1 + (*figure < 10),
               *figure);
    return ran;
}

static void print_head(void)
{
    printf(ROW_START, "Work", "Target");
    for (size_t backend = 0; backend < backend_count(); backend++)
        printf(" %7s |", backend_name(backend));
    printf("\n|---|---|");
    for (size_t backend = 0; backend < backend_count(); backend++)
        printf("--:|");
    printf("\n");
}

int print_rows(int argc, char **argv, const row *rows, size_t count)
{
    const char *filter = argc > 1 ? argv[1] : "";
    if (strcmp(filter, "--head") == 0) {
        print_head();
        return EXIT_SUCCESS;
    }
    double *figure =
        mmap(NULL, sizeof *figure, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(figure != MAP_FAILED);
    bool all_ran = true;
    for (const row *self = rows; self < rows + count; self++) {
        if (!strstr(self->work, filter))
            continue;
        printf(ROW_START, self->work, self->target);
        for (size_t backend = 0; backend < backend_count(); backend++)
            all_ran &= print_cell(self, backend, figure);
        printf("\n");
    }
    return all_ran ? EXIT_SUCCESS : EXIT_FAILURE;
}
