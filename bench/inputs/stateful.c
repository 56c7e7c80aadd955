/* One function that also has a constant, a variable and an import. */
#include <stdlib.h>

int total;

int sum_to(int count)
{
    total += count * (count + (int)strtol("1", NULL, 10)) / 2;
    return total;
}
