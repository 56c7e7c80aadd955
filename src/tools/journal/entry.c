/* Writes entries of the journal. */
#include "tools/journal/entry.h"

#include "code/slabs.h"
#include "dwarf/frames.h"
#include "dwarf/lines.h"

enum { LARGEST_DETAIL = JM_LARGEST_ENTRY / 4 };

/* A name is cleaned when it is read, which needs the whole of its last character. */
static void put_raw_name(jm_writer *writer, const char *name)
{
    jm_put(writer, name, name ? strnlen(name, JM_LONGEST_SYMBOL + sizeof(uint32_t)) : 0);
    jm_put_fixed(writer, 0, 1);
}

static void put_entry_frame(jm_writer *writer, uintptr_t fde)
{
    const size_t begun = jm_begin_length(writer);
    if (fde) {
        jm_frame frame = jm_frame_at(fde);
        frame.start = 0; /* the head has it, and so equal functions have equal bodies */
        if (jm_bytes_left(&frame.rules) + jm_bytes_left(&frame.cie.rules) < LARGEST_DETAIL)
            jm_frame_write(writer, &frame, true);
    }
    jm_end_length(writer, begun);
}

static void put_entry_lines(jm_writer *writer, const jm_lines *lines)
{
    if (lines && lines->size < LARGEST_DETAIL)
        jm_put(writer, lines, sizeof *lines + lines->size);
    else
        jm_put(writer, NULL, sizeof *lines);
}

size_t jm_entry_write(jm_writer *writer, jm_entry_head head, const jm_entry_body *body)
{
    const size_t start = writer->size;
    jm_put(writer, NULL, sizeof head);
    if (body->function) {
        put_entry_lines(writer, body->function->lines);
        put_entry_frame(writer, body->function->frame);
        jm_put_text(writer, body->mapper);
        put_raw_name(writer, body->function->name);
    }
    jm_put_fixed(writer, body->byte_count, sizeof(uint32_t));
    const size_t bytes_offset = writer->size;
    jm_put(writer, body->bytes, body->byte_count);
    jm_put_fixed(writer, head.time, sizeof head.time);
    head.length = (uint32_t)(writer->size - start);
    jm_put_at(writer, start, &head, sizeof head);
    return bytes_offset;
}

static uint64_t stir_bits(uint64_t bits)
{
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15U;
    return bits;
}

uint64_t jm_new_stream(uint64_t seed)
{
    const uint64_t place = stir_bits((uintptr_t)&seed) ^ (uintptr_t)stir_bits;
    return stir_bits(stir_bits(stir_bits(place) ^ seed) ^ jm_nanoseconds()) | 1;
}
