/* A C++ exception that passes through no loaded code. */
#ifndef BENCH_THROW_H
#define BENCH_THROW_H

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the value that it caught. */
int throw_and_catch(int value);

#ifdef __cplusplus
}
#endif

#endif
