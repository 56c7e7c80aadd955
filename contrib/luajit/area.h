/*
 * One machine-code area of LuaJIT. Traces grow down from its top, exit stubs and far constants grow
 * up from its bottom, and both are written at the address where they run.
 */
#ifndef AREA_H
#define AREA_H

#include <jitmem/mapper.h>
#include <stdbool.h>

typedef struct code_area {
    jitmem_block block;
    char *low, *high;   /* the pages between these are writable, and the others executable */
    char *first_bottom; /* what lies below it is data, which need never run */
    jitmem_block patch; /* pages above high that are writable for now */
    bool is_open;
} code_area;

/* A writable area, or NULL. Every call must give the same anchor and reach. */
code_area *area_new(const void *anchor, size_t reach, size_t size);
void area_free(code_area *area);

/* Makes everything from *bottom to top writable. It may raise *bottom. */
int area_open(code_area *area, char **bottom, char *top);

/* Makes what lies outside the new bottom and top executable, if the area is open. */
int area_close(code_area *area, char *bottom, char *top);

/* Around stores into one finished trace. In an open area they take effect when that is closed. */
int area_begin_patch(code_area *area, char *from, size_t size);
int area_end_patch(code_area *area);

void area_name(void *code, size_t size, const char *symbol);

/* In place of mmap, mprotect and munmap, for the page of the FFI's callbacks. */
void *callbacks_map(size_t size);
void callbacks_seal(void *base, size_t size);
void callbacks_unmap(void *base, size_t size);

#endif
