/* An object's lists of relocations, in the form RELA or CREL. */
#include "engine/link/link.h"

#include "base/bytes.h"

enum { SHIFT_BITS = 3, HAS_ADDENDS = 4, COUNT_SHIFT = 3 };
enum { NEW_SYMBOL = 1, NEW_TYPE = 2, NEW_ADDEND = 4, FLAG_BITS = 3, HAS_MORE = 0x80 };

/* In CREL, LLVM's compact form, each field is a difference from the entry before. */
static int expand(jm_link *link, const jm_object *object, size_t index, jm_relocations *list)
{
    const jm_elf_section *header = &object->headers[index];
    jm_reader bytes = jm_reader_of(object->data + header->offset, (size_t)header->size);
    const uint64_t head = jm_read_number(&bytes), count = head >> COUNT_SHIFT;
    jm_require(&bytes, (head & HAS_ADDENDS) && count <= jm_bytes_left(&bytes));
    jm_elf_relocation *entries =
        jm_scratch(link, bytes.has_failed ? 0 : (size_t)count, sizeof *entries);
    if (!entries)
        return -ENOMEM;
    uint64_t offset = 0, symbol = 0, type = 0, addend = 0;
    for (size_t done = 0; done < count && !bytes.has_failed; done++) {
        /* The flags and the offset are one LEB128 number, which can have more than 64 bits. */
        const uint64_t first = jm_read_fixed(&bytes, 1);
        offset += first % HAS_MORE >> FLAG_BITS;
        offset += first & HAS_MORE ? jm_read_number(&bytes) << (7 - FLAG_BITS) : 0;
        symbol += first & NEW_SYMBOL ? (uint64_t)jm_read_signed(&bytes) : 0;
        type += first & NEW_TYPE ? (uint64_t)jm_read_signed(&bytes) : 0;
        addend += first & NEW_ADDEND ? (uint64_t)jm_read_signed(&bytes) : 0;
        entries[done] = (jm_elf_relocation){offset << (head & SHIFT_BITS),
                                            symbol << 32 | (uint32_t)type, (int64_t)addend};
    }
    *list = (jm_relocations){entries, (size_t)count};
    return bytes.has_failed ? jm_fail_damaged(object, "section %.200s is not a valid CREL list",
                                              jm_section_name(object, index))
                            : 0;
}

int jm_relocations_check(const jm_object *object, size_t index)
{
    const jm_elf_section *header = &object->headers[index];
    if (header->info == 0 || header->info >= object->section_count ||
        (header->type == JM_SHT_RELA && header->size % sizeof(jm_elf_relocation) != 0) ||
        (header->size && object->headers[header->info].type == JM_SHT_NOBITS))
        return jm_fail_damaged(object, "section %.200s is not a valid list of relocations",
                               jm_section_name(object, index));
    return 0;
}

int jm_relocations_set(jm_link *link, jm_object *object, size_t index, jm_relocations list)
{
    if (!object->lists)
        object->lists = jm_scratch(link, object->section_count, sizeof list);
    if (!object->lists)
        return -ENOMEM;
    object->lists[index] = list;
    return 0;
}

int jm_relocations_get(jm_link *link, jm_object *object, size_t index, jm_relocations *list)
{
    const jm_elf_section *header = &object->headers[index];
    if (object->lists && object->lists[index].entries) {
        *list = object->lists[index];
        return 0;
    }
    if (header->type == JM_SHT_RELA) {
        *list = (jm_relocations){(const jm_elf_relocation *)(object->data + header->offset),
                                 (size_t)header->size / sizeof(jm_elf_relocation)};
        return 0;
    }
    int error = expand(link, object, index, list);
    return error ? error : jm_relocations_set(link, object, index, *list);
}
