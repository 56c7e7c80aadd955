/*
 * Checks .eh_frame sections. Once one is registered, every throw in the process may read the head
 * of each of its entries, and the unwinder trusts what it finds. The rest of an entry is read only
 * to unwind through its function, and is trusted as that code is.
 */
#include "engine/link/link.h"

#include "dwarf/frames.h"

enum { SMALLEST_FDE = JM_DWARF_WORD + JM_DWARF_WORD + 2 * sizeof(uint16_t) };

/* The rest of an FDE, which joins the list. Returns what is wrong with it, or NULL. */
static const char *check_function(jm_link *link, jm_reader entry, jm_frame *frame, jm_pair *fdes)
{
    const jm_part *parts = link->parts, *constants = &parts[JM_CONSTANTS];
    size_t field = (size_t)(entry.next - constants->bytes);
    if (!jm_fde_read(entry, constants->address + field, frame))
        return "is not whole";
    bool has_code = frame->start && frame->size;
    if (has_code && jm_part_holds(&parts[JM_CODE], frame->start, frame->size)) {
        jm_frames_append(&link->frames, fdes, frame,
                         constants->address + field - JM_DWARF_WORD - JM_DWARF_WORD);
        return NULL;
    }
    if (has_code && !jm_part_holds(constants, frame->start, frame->size) &&
        !jm_part_holds(&parts[JM_DATA], frame->start, frame->size))
        return "covers addresses outside the image";
    /* It is for code that is discarded, empty, or kept as data. Unwinders pass over zeros. */
    memset(constants->bytes + field, 0, 2 * jm_encoded_size(frame->cie.encoding));
    return NULL;
}

static int check_frame_section(jm_link *link, const jm_section *section, jm_pair *fdes)
{
    const unsigned char *first = link->parts[JM_CONSTANTS].bytes + section->offset;
    jm_reader frames = jm_reader_of(first, section->size);
    jm_frame frame = {0};
    for (size_t cie = SIZE_MAX; jm_bytes_left(&frames);) {
        size_t offset = (size_t)(frames.next - first);
        jm_reader entry = jm_take_entry(&frames);
        uint64_t distance = jm_read_fixed(&entry, JM_DWARF_WORD);
        const char *fault = entry.has_failed ? "is not whole" : NULL;
        if (distance > offset + JM_DWARF_WORD) {
            fault = "has its CIE outside the section";
        } else if (distance && offset + JM_DWARF_WORD - distance != cie) {
            cie = offset + JM_DWARF_WORD - (size_t)distance;
            jm_reader before = jm_reader_of(first + cie, offset - jm_min(cie, offset));
            if (!jm_cie_read(jm_take_entry(&before), &frame.cie))
                fault = "has no CIE of a known form";
        }
        if (distance && !fault)
            fault = check_function(link, entry, &frame, fdes);
        if (fault)
            return jm_fail_damaged(section->object, "the entry at .eh_frame+0x%zx %s", offset,
                                   fault);
    }
    return 0;
}

/* At most this many are FDEs. */
static size_t most_fdes(const jm_link *link)
{
    size_t count = 0;
    for (const jm_section *section = link->lists[JM_FRAMES].first; section; section = section->next)
        for (jm_reader frames =
                 jm_reader_of(link->parts[JM_CONSTANTS].bytes + section->offset, section->size);
             jm_bytes_left(&frames);) {
            const jm_reader entry = jm_take_entry(&frames);
            count += JM_DWARF_WORD + jm_bytes_left(&entry) >= SMALLEST_FDE;
        }
    return count;
}

int jm_frames_check(jm_link *link)
{
    size_t most = most_fdes(link);
    jm_pair *fdes = jm_scratch(link, 2 * most, sizeof *fdes);
    int error = fdes ? 0 : -ENOMEM;
    link->frames =
        (jm_frames){.table = link->parts[JM_CONSTANTS].address + link->frames_offset, .fdes = fdes};
    for (const jm_section *section = link->lists[JM_FRAMES].first; section && !error;
         section = section->next)
        error = check_frame_section(link, section, fdes);
    if (!error)
        jm_sort(fdes, fdes + most, link->frames.count);
    return error;
}

size_t jm_frames_size(const unsigned char *frames, size_t size)
{
    for (uint64_t offset = 0; offset + JM_DWARF_WORD <= size;) {
        uint32_t length = ((const jm_elf_word *)(frames + offset))->value;
        if (length == 0)
            return (size_t)offset;
        offset += JM_DWARF_WORD + (uint64_t)length;
    }
    return size;
}
