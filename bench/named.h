/* For the rows about tools: named functions, in a process whose files are removed afterwards. */
#ifndef BENCH_NAMED_H
#define BENCH_NAMED_H

#include "../t/fixtures/storage/kinds.h"

enum { NAMED_SIZE = 64 };

jitmem_pool *new_tool_pool(unsigned tools);

/* A function of NAMED_SIZE bytes that returns 1, called "function_NUMBER". */
function add_numbered(jitmem_pool *pool, size_t number);

/* Fails if a tool missed anything, since it might then have done less work. */
void check_tools_kept_up(void);

/* Gives what measure gives in such a process. */
double with_files(double (*measure)(size_t count, unsigned tools), size_t count, unsigned tools);

#endif
