/* Adds the usual sections and symbols to an object that is being built. */
#include "relocations.h"

#include <string.h>

jm_elf_relocation relocation_at(size_t offset, uint32_t type, uint32_t symbol, int64_t addend)
{
    return (jm_elf_relocation){offset, (uint64_t)symbol << 32 | type, addend};
}

void add_relocations(uint16_t section, const jm_elf_relocation *entries, size_t count)
{
    ADD_SECTION(entries, .type = JM_SHT_RELA, .info = section, .size = count * sizeof *entries);
}

uint16_t add_code(const void *bytes, size_t size)
{
    return ADD_SECTION(bytes, .name = add_string(".text"), .type = JM_SHT_PROGBITS,
                       .flags = CODE_FLAGS, .size = size, .alignment = 16);
}

uint16_t add_data(const char *name, const void *bytes, size_t size)
{
    return ADD_SECTION(bytes, .name = add_string(name), .type = JM_SHT_PROGBITS,
                       .flags = JM_SHF_ALLOC | JM_SHF_WRITE, .size = size, .alignment = 8);
}

uint32_t add_import(const char *name)
{
    return add_global(name, JM_SHN_UNDEF, 0);
}

uint32_t add_global(const char *name, uint16_t section, size_t offset)
{
    return ADD_SYMBOL(.name = add_string(name), .info = GLOBAL, .section = section,
                      .value = offset);
}

jitmem_input keep_object(const char *name)
{
    static unsigned char kept[64 * KIB];
    static size_t used;
    const jitmem_input built = end_object();
    CHECK_AT_MOST(built.size, sizeof kept - used);
    const void *copy = memcpy(kept + used, built.data, built.size);
    used += built.size;
    return (jitmem_input){name, copy, built.size};
}

jitmem_engine *load_inputs(const jitmem_input *inputs, size_t count, jitmem_engine_options options)
{
    jitmem_engine *engine = NULL;
    CHECK_OK(try_inputs(inputs, count, options, &engine));
    return engine;
}
