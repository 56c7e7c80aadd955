/* Real machine code, and real accesses that show what a page allows. */
#ifndef TEST_CODE_H
#define TEST_CODE_H

#include <stdbool.h>
#include <stddef.h>

/* The most bytes that code_write takes, and the values that it can encode everywhere. */
enum { CODE_SIZE = 12, CODE_VALUES = 1 << 30 };

/* The byte that released code is filled with. */
#if defined(__x86_64__) || defined(__i386__)
enum { TRAP = 0xcc };
#elif defined(__arm__)
enum { TRAP = 0xff };
#else
enum { TRAP = 0 };
#endif

/* Writes a function that returns value, and gives its size. Skips on an unknown processor. */
size_t code_write(void *at, int value);

int code_run(const void *code);

/* How many bytes from code on, up to size, equal byte. */
size_t code_count_leading(const unsigned char *code, size_t size, unsigned char byte);

/* Each tries the access and catches the fault. One thread at a time may use them. */
bool can_read(const void *address);
bool can_write(void *address);  /* keeps the contents */
bool can_run(const void *code); /* if it can run, there must be a function there */

#endif
