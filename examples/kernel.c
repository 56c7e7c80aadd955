/* Stands for what an ahead-of-time compiler emits: an object with one packed function. */
#include "kernel.h"

/* Gives each input's share of the sum of squares, times scale. */
static void shares(void *const *buffers, double scale)
{
    const double *input = buffers[INPUT];
    double *squares = buffers[SQUARES], *result = buffers[SHARES];
    double sum = 0;
    for (int index = 0; index < LENGTH; index++) {
        squares[index] = input[index] * input[index];
        sum += squares[index];
    }
    trace("sum of squares", sum);
    for (int index = 0; index < LENGTH; index++)
        result[index] = scale * squares[index] / sum;
}

/* The packed form: args[i] points at argument i. */
void __xla__shares(void **args)
{
    shares(*(void ***)args[0], *(const double *)args[1]);
}
