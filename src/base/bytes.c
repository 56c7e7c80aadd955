/* Numbers, text and lengths as bytes. */
#include "base/bytes.h"

enum { LONGEST_NUMBER = 10, DIGIT = 0x7f, MORE = 0x80, SIGN = 0x40 };

uint64_t jm_read_number(jm_reader *self)
{
    uint64_t value = 0, byte = MORE;
    for (unsigned count = 0; (byte & MORE) && jm_require(self, count < LONGEST_NUMBER); count++) {
        byte = jm_read_fixed(self, 1);
        value |= (byte & DIGIT) << 7 * count;
    }
    return value;
}

int64_t jm_read_signed(jm_reader *self)
{
    const unsigned char *start = self->next;
    const uint64_t value = jm_read_number(self);
    const size_t bits = 7 * (size_t)(self->next - start);
    const uint64_t sign = self->has_failed || bits >= 64 ? 0 : (uint64_t)1 << (bits - 1);
    return (int64_t)((value ^ sign) - sign);
}

const char *jm_read_text(jm_reader *self)
{
    size_t left = jm_bytes_left(self);
    const jm_reader text = jm_take(self, (left ? strnlen((const char *)self->next, left) : 0) + 1);
    return text.has_failed ? "" : (const char *)text.next;
}

void jm_put_number(jm_writer *self, uint64_t value)
{
    for (; value > DIGIT; value >>= 7)
        jm_put_fixed(self, value | MORE, 1);
    jm_put_fixed(self, value, 1);
}

void jm_put_signed(jm_writer *self, int64_t value)
{
    for (; value < -SIGN || value >= SIGN; value >>= 7)
        jm_put_fixed(self, (uint64_t)value | MORE, 1);
    jm_put_fixed(self, (uint64_t)value & DIGIT, 1);
}

void jm_put_text(jm_writer *self, const char *text)
{
    jm_put(self, text, strlen(text) + 1);
}

void jm_put_padding(jm_writer *self, size_t start, size_t unit)
{
    jm_put(self, NULL, (start - self->size) & (unit - 1));
}

size_t jm_begin_length(jm_writer *self)
{
    jm_put(self, NULL, sizeof(uint32_t));
    return self->size;
}

void jm_end_length(const jm_writer *self, size_t begun)
{
    const uint32_t length = (uint32_t)(self->size - begun);
    jm_put_at(self, begun - sizeof length, &length, sizeof length);
}
