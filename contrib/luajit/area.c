/*
 * Where written pages may not become executable, jitmem copies them. So only the pages that a trace
 * can touch change their protection, and those that hold no code yet simply stay writable.
 */
#include "area.h"

#include <jitmem/symbols.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* All Lua states of the process share these. Callbacks need no reach, and may come first. */
static jitmem_mapper *traces, *callbacks;

static bool need_mapper(jitmem_mapper **mapper, const char *name, const void *anchor, size_t reach)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    /* Areas are released only by a flush, which is rare, so a cache would just hold memory. */
    jitmem_mapper_options options = {
        .struct_size = sizeof options, .flags = JITMEM_NO_CACHE, .anchor = anchor, .reach = reach};
    pthread_mutex_lock(&lock);
    bool exists = *mapper || jitmem_mapper_new(name, &options, mapper) == 0;
    pthread_mutex_unlock(&lock);
    return exists;
}

static char *page_down(char *address)
{
    return address - ((uintptr_t)address & (jitmem_page_size() - 1));
}

static char *page_up(char *address)
{
    return page_down(address + jitmem_page_size() - 1);
}

static int protect(char *from, char *to, unsigned prot)
{
    return from < to ? jitmem_protect(traces, (jitmem_block){from, (size_t)(to - from)}, prot) : 0;
}

code_area *area_new(const void *anchor, size_t reach, size_t size)
{
    code_area *area = calloc(1, sizeof *area);
    if (!area || !need_mapper(&traces, "luajit", anchor, reach) ||
        jitmem_allocate(traces, JITMEM_CODE, size, NULL, JITMEM_WRITE, &area->block) != 0) {
        free(area);
        return NULL;
    }
    area->low = area->block.base;
    area->high = area->low + area->block.size;
    return area;
}

void area_free(code_area *area)
{
    jitmem_release(traces, &area->block);
    free(area);
}

int area_open(code_area *area, char **bottom, char *top)
{
    /* Few traces write at the bottom. Giving up the rest of its page saves all others a flip. */
    char *spare_end = (char *)area->block.base + area->block.size / 8;
    if (*bottom < area->low && area->low <= spare_end && area->low < area->high)
        *bottom = area->low;
    char *low = page_down(*bottom), *high = page_up(top);
    int error = protect(low, area->low, JITMEM_WRITE);
    if (!error)
        error = protect(area->high, high, JITMEM_WRITE);
    area->low = low;
    area->high = high;
    area->is_open = true;
    return error;
}

int area_close(code_area *area, char *bottom, char *top)
{
    if (!area->is_open)
        return 0;
    char *high = page_down(top), *low = bottom == area->first_bottom ? area->low : page_up(bottom);
    if (low > high)
        low = high;
    /* One call covers the trace and its parent: pages between them are code, and not copied. */
    char *end = area->patch.size ? (char *)area->patch.base + area->patch.size : area->high;
    int error = protect(area->low, low, JITMEM_EXEC);
    if (!error)
        error = protect(high, end, JITMEM_EXEC);
    area->low = low;
    area->high = high;
    area->patch.size = 0;
    area->is_open = false;
    return error;
}

int area_begin_patch(code_area *area, char *from, size_t size)
{
    char *start = from < area->high ? area->high : page_down(from), *end = page_up(from + size);
    area->patch = (jitmem_block){start, start < end ? (size_t)(end - start) : 0};
    return jitmem_protect(traces, area->patch, JITMEM_WRITE);
}

int area_end_patch(code_area *area)
{
    if (area->is_open)
        return 0;
    int error = jitmem_protect(traces, area->patch, JITMEM_EXEC);
    area->patch.size = 0;
    return error;
}

void area_name(void *code, size_t size, const char *symbol)
{
    jitmem_name_code(traces, (jitmem_block){code, size}, symbol);
}

void *callbacks_map(size_t size)
{
    jitmem_block block;
    if (!need_mapper(&callbacks, "luajit-callbacks", NULL, 0) ||
        jitmem_allocate(callbacks, JITMEM_CODE, size, NULL, JITMEM_WRITE, &block) != 0)
        return MAP_FAILED;
    return block.base;
}

void callbacks_seal(void *base, size_t size)
{
    /* LuaJIT looks at no result here, and would crash at the first callback. */
    if (jitmem_protect(callbacks, (jitmem_block){base, size}, JITMEM_EXEC) != 0) {
        fprintf(stderr, "luajit: %s\n", jitmem_last_error());
        abort();
    }
}

void callbacks_unmap(void *base, size_t size)
{
    jitmem_block block = {base, (size_t)(page_up((char *)base + size) - (char *)base)};
    jitmem_release(callbacks, &block);
}
