/* Reads and writes the heads of CIEs and FDEs. Their rules are passed on as they are. */
#include "dwarf/frames.h"

#include "base/elf.h"

enum { SIZE_BITS = 7, SIGNED = 8, INDIRECT = 0x80 };

size_t jm_encoded_size(unsigned encoding)
{
    static const uint8_t sizes[SIZE_BITS + 1] = {sizeof(uintptr_t), 0, 2, 4, 8};
    bool is_known = !(encoding & ~(unsigned)(SIZE_BITS | SIGNED | JM_PE_RELATIVE)) &&
                    (encoding & (SIZE_BITS | SIGNED)) != SIGNED;
    return is_known ? sizes[encoding & SIZE_BITS] : 0;
}

static uintptr_t read_encoded(jm_reader *self, unsigned encoding)
{
    size_t size = jm_encoded_size(encoding);
    if (!jm_require(self, size > 0))
        return 0;
    /* The usual size comes first, as a constant that needs no call of memcpy. */
    uint64_t value =
        size == JM_DWARF_WORD ? jm_read_fixed(self, JM_DWARF_WORD) : jm_read_fixed(self, size);
    uint64_t sign = encoding & SIGNED ? (uint64_t)1 << (8 * size - 1) : 0;
    return (uintptr_t)((value ^ sign) - sign);
}

static bool skip_letter(jm_reader *self, char letter)
{
    bool is_next = self->next < self->end && *self->next == (unsigned char)letter;
    self->next += is_next;
    return is_next;
}

bool jm_cie_read(jm_reader entry, jm_cie *cie)
{
    jm_require(&entry, jm_read_fixed(&entry, JM_DWARF_WORD) == 0);
    uint64_t version = jm_read_fixed(&entry, 1);
    /* In the assemblers' order. libgcc's search would miss an R that came after a later letter. */
    cie->has_data = skip_letter(&entry, 'z');
    bool has_personality = cie->has_data && skip_letter(&entry, 'P');
    bool has_handlers = cie->has_data && skip_letter(&entry, 'L');
    bool has_encoding = cie->has_data && skip_letter(&entry, 'R');
    cie->marks = entry;
    for (const char *mark = "BGSBG"; cie->has_data && *mark; mark++) /* S comes first or last */
        skip_letter(&entry, *mark);
    cie->marks.end = entry.next;
    jm_require(&entry, skip_letter(&entry, '\0') && (version == 1 || version == 3 || version == 4));
    if (version == 4) /* the sizes of an address and of a segment */
        jm_require(&entry, skip_letter(&entry, sizeof(uintptr_t)) && skip_letter(&entry, 0));
    cie->units = entry;
    jm_read_number(&entry);
    jm_read_number(&entry);
    cie->units.end = entry.next;
    cie->return_register = version == 1 ? jm_read_fixed(&entry, 1) : jm_read_number(&entry);

    jm_reader data = jm_take(&entry, cie->has_data ? jm_read_number(&entry) : 0);
    if (has_personality)
        read_encoded(&data, jm_read_fixed(&data, 1) & ~(unsigned)INDIRECT & 0xff);
    unsigned handlers = has_handlers ? (unsigned)jm_read_fixed(&data, 1) : JM_PE_OMITTED;
    cie->encoding = has_encoding ? (unsigned)jm_read_fixed(&data, 1) : JM_PE_ABSOLUTE;
    cie->rules = entry;
    return !data.has_failed && jm_encoded_size(cie->encoding) &&
           (handlers == JM_PE_OMITTED || jm_encoded_size(handlers & ~(unsigned)INDIRECT));
}

bool jm_fde_read(jm_reader entry, uintptr_t address, jm_frame *frame)
{
    frame->start = read_encoded(&entry, frame->cie.encoding);
    frame->size = read_encoded(&entry, frame->cie.encoding);
    if (frame->start && (frame->cie.encoding & JM_PE_RELATIVE))
        frame->start += address;
    jm_take(&entry, frame->cie.has_data ? jm_read_number(&entry) : 0);
    frame->rules = entry;
    return !entry.has_failed;
}

static jm_reader entry_at(uintptr_t address)
{
    return jm_reader_of(jm_pointer(address + JM_DWARF_WORD),
                        ((const jm_elf_word *)jm_pointer(address))->value);
}

uintptr_t jm_next_fde(uintptr_t *next)
{
    for (const jm_elf_word *words; (words = jm_pointer(*next))[0].value != 0;) {
        *next += JM_DWARF_WORD + words[0].value;
        if (words[1].value != 0)
            return (uintptr_t)words;
    }
    return 0;
}

jm_frame jm_frame_at(uintptr_t fde)
{
    jm_frame frame;
    jm_reader entry = entry_at(fde);
    jm_cie_read(entry_at(fde + JM_DWARF_WORD - (uintptr_t)jm_read_fixed(&entry, JM_DWARF_WORD)),
                &frame.cie);
    jm_fde_read(entry, (uintptr_t)entry.next, &frame);
    return frame;
}

static void put_bytes_left(jm_writer *writer, jm_reader bytes)
{
    jm_put(writer, bytes.next, jm_bytes_left(&bytes));
}

void jm_frame_end(jm_writer *writer, size_t fde)
{
    jm_put_padding(writer, fde, sizeof(uintptr_t));
    jm_end_length(writer, fde + JM_DWARF_WORD);
}

size_t jm_frame_begin(jm_writer *writer, const jm_frame *frame, bool is_relative)
{
    const unsigned encoding = is_relative ? JM_PE_RELATIVE | JM_PE_SIGNED_4 : JM_PE_ABSOLUTE;
    size_t cie = jm_begin_length(writer);
    jm_put_fixed(writer, 0, JM_DWARF_WORD);
    jm_put(writer, "\1zR", 3);
    put_bytes_left(writer, frame->cie.marks);
    jm_put_fixed(writer, 0, 1);
    put_bytes_left(writer, frame->cie.units);
    jm_put_fixed(writer, frame->cie.return_register, 1);
    jm_put_number(writer, 1);
    jm_put_fixed(writer, encoding, 1);
    put_bytes_left(writer, frame->cie.rules);
    jm_frame_end(writer, cie - JM_DWARF_WORD);

    size_t fde = jm_begin_length(writer);
    jm_put_fixed(writer, fde - cie + JM_DWARF_WORD, JM_DWARF_WORD);
    jm_put_fixed(writer, frame->start - (is_relative ? writer->size : 0),
                 jm_encoded_size(encoding));
    jm_put_fixed(writer, frame->size, jm_encoded_size(encoding));
    jm_put_number(writer, 0);
    return fde - JM_DWARF_WORD;
}

size_t jm_frame_write(jm_writer *writer, const jm_frame *frame, bool is_relative)
{
    size_t fde = jm_frame_begin(writer, frame, is_relative);
    put_bytes_left(writer, frame->rules);
    jm_frame_end(writer, fde);
    return fde;
}

size_t jm_frame_write_blank(jm_writer *writer, jm_bounds function)
{
    static const unsigned char units[] = {1, 1};
    const jm_frame frame = {.cie.units = jm_reader_of(units, sizeof units),
                            .start = function.low,
                            .size = jm_bounds_size(function)};
    return jm_frame_write(writer, &frame, false);
}
