/* Addresses, sizes and their arithmetic. */
#ifndef JM_BASICS_H
#define JM_BASICS_H

#include <jitmem/mapper.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { JM_KIB = 1024, JM_MIB = 1024 * 1024, JM_CACHE_LINE = 64, JM_HUGE_PAGE = 2 * JM_MIB };
enum { JM_LARGEST_PAGE = 256 * JM_KIB }; /* of any processor that Linux runs on */
enum { JM_READ_WRITE = JITMEM_READ | JITMEM_WRITE, JM_READ_EXEC = JITMEM_READ | JITMEM_EXEC };

/* The addresses from low up to, but not including, high. */
typedef struct jm_bounds {
    uintptr_t low, high;
} jm_bounds;

#define JM_EVERYWHERE ((jm_bounds){0, UINTPTR_MAX})

/* A part of a file. */
typedef struct jm_file_range {
    size_t offset, size;
} jm_file_range;

/* Addresses are integers inside the library, because most of them point at no C object. */
static inline void *jm_pointer(uintptr_t address)
{
    return (void *)address;
}

static inline size_t jm_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t jm_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* unit is a power of two. Rounding up wraps to 0 when the result does not fit. */
static inline size_t jm_round_up(size_t value, size_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

static inline size_t jm_round_down(size_t value, size_t unit)
{
    return value & ~(unit - 1);
}

static inline jm_bounds jm_bounds_of(uintptr_t address, size_t size)
{
    return (jm_bounds){address, address + size};
}

static inline size_t jm_bounds_size(jm_bounds bounds)
{
    return bounds.high - bounds.low;
}

static inline bool jm_bounds_overlap(jm_bounds a, jm_bounds b)
{
    return a.low < b.high && b.low < a.high;
}

/* The pages that the range touches. */
static inline jm_bounds jm_pages_around(jm_bounds range)
{
    size_t page = jitmem_page_size();
    return (jm_bounds){jm_round_down(range.low, page), jm_round_up(range.high, page)};
}

/* The pages that lie wholly in the range. Empty, with low not below high, if none does. */
static inline jm_bounds jm_pages_within(jm_bounds range)
{
    size_t page = jitmem_page_size();
    return (jm_bounds){jm_round_up(range.low, page), jm_round_down(range.high, page)};
}

/* Empty, with low not below high, if they have nothing in common. */
static inline jm_bounds jm_bounds_common(jm_bounds a, jm_bounds b)
{
    return (jm_bounds){jm_max(a.low, b.low), jm_min(a.high, b.high)};
}

static inline bool jm_is_bounded(jm_bounds bounds)
{
    return bounds.low > 0 || bounds.high < UINTPTR_MAX;
}

static inline bool jm_bounds_hold(jm_bounds bounds, uintptr_t address, size_t size)
{
    return address >= bounds.low && address + size <= bounds.high;
}

#endif
