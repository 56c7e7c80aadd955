/* The frame of every benchmark: rows of one table, each measured afresh on every backend. */
#ifndef BENCH_TABLE_H
#define BENCH_TABLE_H

#include "../t/lib/test.h"

/* What a row gives where its peer is not installed or it does not apply. */
#define NO_FIGURE (-1.0)

typedef struct row {
    const char *work;
    const char *target; /* for memfd */
    double (*measure)(size_t size, unsigned variant);
    size_t size;
    unsigned variant;
} row;

/* Prints the rows whose work contains argv[1], or the table's head for "--head". */
int print_rows(int argc, char **argv, const row *rows, size_t count);

#define BENCH_MAIN(rows)                                                                           \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        return print_rows(argc, argv, rows, sizeof(rows) / sizeof(rows)[0]);                       \
    }

double seconds_now(void);

/* Sorts the values. */
double median_of(double *values, size_t count);

/* One side of a pair: round does a fixed amount of work, and returns the seconds that count. */
typedef struct side {
    double (*round)(void *state);
    void *state;
} side;

/* Runs the two in turn, and gives the median of how many times longer the peer took. */
double times_faster(side ours, side peer);

#endif
