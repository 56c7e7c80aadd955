/* CREL, LLVM's compact form of relocations: each field is a difference from the entry before. */
#include "engine/link.h"

#include "base/bytes.h"

enum { SHIFT_BITS = 3, HAS_ADDENDS = 4, COUNT_SHIFT = 3 };
enum { NEW_SYMBOL = 1, NEW_TYPE = 2, NEW_ADDEND = 4, FLAG_BITS = 3, HAS_MORE = 0x80 };

int jm_crel_expand(jm_link *link, const jm_object *object, size_t index, jm_relocations *list)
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
