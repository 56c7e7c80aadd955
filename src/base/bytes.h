/* Reading and writing binary formats, in the host's byte order. */
#ifndef JM_BYTES_H
#define JM_BYTES_H

#include "base/basics.h"

/* The bytes that are left. After a fault there are none, and every read gives 0. */
typedef struct jm_reader {
    const unsigned char *next, *end;
    bool has_failed;
} jm_reader;

static inline jm_reader jm_reader_of(const void *bytes, size_t size)
{
    return (jm_reader){bytes, jm_pointer((uintptr_t)bytes + size), false};
}

static inline size_t jm_bytes_left(const jm_reader *self)
{
    return (uintptr_t)self->end - (uintptr_t)self->next;
}

static inline bool jm_require(jm_reader *self, bool condition)
{
    if (!condition)
        *self = (jm_reader){self->end, self->end, true};
    return condition;
}

/* Splits off the next size bytes. */
static inline jm_reader jm_take(jm_reader *self, uint64_t size)
{
    if (!jm_require(self, size <= jm_bytes_left(self)))
        return *self;
    self->next += size;
    return (jm_reader){self->next - size, self->next, self->has_failed};
}

/* Where the low size bytes of a 64-bit number are. */
static inline size_t jm_low_bytes(size_t size)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(uint64_t) - size : 0;
}

static inline uint64_t jm_read_fixed(jm_reader *self, size_t size)
{
    uint64_t value = 0;
    const jm_reader bytes = jm_take(self, size);
    if (!bytes.has_failed)
        memcpy((char *)&value + jm_low_bytes(size), bytes.next, size);
    return value;
}

/* LEB128. */
uint64_t jm_read_number(jm_reader *self);
int64_t jm_read_signed(jm_reader *self);
/* Up to and including a zero. "" after a fault. */
const char *jm_read_text(jm_reader *self);

/* With NULL for bytes it only measures, so output is made in two passes, and never overruns. */
typedef struct jm_writer {
    unsigned char *bytes;
    size_t size;
} jm_writer;

/* Overwrites what was written before. NULL for bytes gives zeros, here and in jm_put. */
static inline void jm_put_at(const jm_writer *self, size_t offset, const void *bytes, size_t size)
{
    if (self->bytes && bytes)
        memcpy(self->bytes + offset, bytes, size);
    else if (self->bytes)
        memset(self->bytes + offset, 0, size);
}

static inline void jm_put(jm_writer *self, const void *bytes, size_t size)
{
    jm_put_at(self, self->size, bytes, size);
    self->size += size;
}

static inline void jm_put_fixed(jm_writer *self, uint64_t value, size_t size)
{
    jm_put(self, (const char *)&value + jm_low_bytes(size), size);
}

void jm_put_number(jm_writer *self, uint64_t value);
void jm_put_signed(jm_writer *self, int64_t value);
void jm_put_text(jm_writer *self, const char *text);

/* Adds zeros until the bytes from start on are a multiple of unit. */
void jm_put_padding(jm_writer *self, size_t start, size_t unit);

/* A 32-bit count of the bytes that are written between these two calls. */
size_t jm_begin_length(jm_writer *self);
void jm_end_length(const jm_writer *self, size_t begun);

#endif
