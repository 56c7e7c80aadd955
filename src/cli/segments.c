/* Reads ELF headers from a target. */
#include "cli/segments.h"

#include "base/elf.h"

bool elf_read_header(const target *self, target_reader *read, uint64_t address, elf_file *file)
{
    unsigned char bytes[64];
    if (!read(self, address, bytes, sizeof bytes) || memcmp(bytes, JM_ELF_MAGIC, 4) != 0 ||
        (bytes[5] == JM_ELFDATA2LSB) != (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__))
        return false;
    jm_reader rest = jm_reader_of(bytes + 16, sizeof bytes - 16);
    file->word = bytes[4] == JM_ELFCLASS64 ? 8 : 4;
    file->type = (unsigned)jm_read_fixed(&rest, 2);
    file->machine = (unsigned)jm_read_fixed(&rest, 2);
    jm_take(&rest, 4 + file->word);
    file->segments = address + jm_read_fixed(&rest, file->word);
    file->sections = address + jm_read_fixed(&rest, file->word);
    jm_take(&rest, 6);
    file->segment_size = jm_read_fixed(&rest, 2);
    file->segment_count = jm_read_fixed(&rest, 2);
    return file->word <= sizeof(uintptr_t) && file->segment_size == 8 + 6 * file->word;
}

bool elf_read_segment(const target *self, target_reader *read, const elf_file *file, size_t index,
                      segment *found)
{
    unsigned char bytes[56] = {0};
    jm_reader rest = jm_reader_of(bytes, (size_t)file->segment_size);
    if (!read(self, file->segments + index * file->segment_size, bytes, (size_t)file->segment_size))
        return false;
    *found = (segment){.type = jm_read_fixed(&rest, 4)};
    if (file->word == 8)
        found->flags = jm_read_fixed(&rest, 4);
    found->loaded.offset = jm_read_fixed(&rest, file->word);
    found->loaded.address = jm_read_fixed(&rest, file->word);
    jm_take(&rest, file->word);
    found->loaded.stored = jm_read_fixed(&rest, file->word);
    found->loaded.size = jm_read_fixed(&rest, file->word);
    if (file->word == 4)
        found->flags = jm_read_fixed(&rest, 4);
    return true;
}
