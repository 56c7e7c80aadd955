/*
 * Edits a riscv64 object so that each relocation stands alone and moves no bytes. The assembler
 * expects the linker to shorten code. We shorten nothing, but do delete the surplus padding.
 */
#include "engine/link/link.h"

#if defined __riscv && defined __LP64__ && defined __ELF__ && defined __riscv_float_abi_double

#include "engine/arch/riscv64.h"

static uint32_t type_of(const jm_elf_relocation *entry)
{
    return (uint32_t)entry->info;
}

/* The offset and the index of each entry of some types, sorted. NULL if there is no memory. */
static jm_pair *find_all(jm_link *link, jm_relocations list, uint32_t first, uint32_t last,
                         size_t *count)
{
    *count = 0;
    for (size_t index = 0; index < list.count; index++)
        *count += type_of(&list.entries[index]) - first <= last - first;
    jm_pair *found = jm_scratch(link, 2 * *count, sizeof *found), *end = found;
    for (size_t index = 0; found && index < list.count; index++)
        if (type_of(&list.entries[index]) - first <= last - first)
            *end++ = (jm_pair){list.entries[index].offset, index};
    if (found)
        jm_sort(found, end, *count);
    return found;
}

/* A low half names the place of its high half. It gets that one's symbol, and so stands alone. */
static int join_halves(jm_link *link, jm_object *object, size_t index, jm_relocations list)
{
    size_t count;
    const jm_pair *highs = find_all(link, list, R_GOT_HI20, R_PCREL_HI20, &count);
    jm_elf_relocation *joined = highs ? jm_scratch(link, list.count, sizeof *joined) : NULL;
    if (!joined)
        return -ENOMEM;
    for (size_t each = 0; each < list.count; each++) {
        const jm_elf_relocation low = joined[each] = list.entries[each];
        if (type_of(&low) != R_PCREL_LO12_I && type_of(&low) != R_PCREL_LO12_S)
            continue;
        const size_t label = (size_t)(low.info >> 32);
        const bool is_here = label < object->symbol_count &&
                             jm_symbol_section(object, label) == object->headers[index].info;
        const size_t rank = is_here ? jm_rank(highs, count, object->entries[label].value) : 0;
        const jm_elf_relocation *high = rank ? &list.entries[highs[rank - 1].value] : NULL;
        if (!high || high->offset != object->entries[label].value ||
            (type_of(high) != R_PCREL_HI20 && type_of(&low) == R_PCREL_LO12_S))
            return jm_fail_damaged(object, "a low half in section %.200s has no high half",
                                   jm_section_name(object, index));
        const uint32_t type =
            type_of(high) == R_PCREL_HI20 ? type_of(&low) : type_of(high) - R_GOT_HI20 + R_GOT_LO12;
        joined[each].info = high->info >> 32 << 32 | type;
        joined[each].addend =
            (int64_t)((uint64_t)high->addend + (uint64_t)low.addend + low.offset - high->offset);
    }
    return jm_relocations_set(link, object, index, (jm_relocations){joined, list.count});
}

/* The padding that has gone from a section: where each cut ended, and the bytes gone by then. */
typedef struct cuts {
    jm_pair *ends;
    size_t count;
} cuts;

static uint64_t after_cuts(cuts made, uint64_t offset)
{
    const size_t rank = made.count ? jm_rank(made.ends, made.count, offset) : 0;
    return offset - (rank ? made.ends[rank - 1].value : 0);
}

/* The object is our own copy by then, or the list has been expanded. */
static void *editable(const void *part)
{
    return jm_pointer((uintptr_t)part);
}

/* Each ALIGN stands before as many bytes of no-ops as could ever be needed. */
static int cut_padding(jm_link *link, const jm_object *object, size_t section, jm_relocations list,
                       cuts *made)
{
    const bool is_first = !made->ends;
    jm_elf_section *header = editable(&object->headers[section]);
    unsigned char *code = editable(object->data + header->offset);
    made->ends = find_all(link, list, R_ALIGN, R_ALIGN, &made->count);
    if (!made->ends)
        return -ENOMEM;
    uint64_t read = 0, gone = 0;
    for (jm_pair *cut = made->ends; cut < made->ends + made->count; cut++) {
        const uint64_t start = cut->key, most = (uint64_t)list.entries[cut->value].addend;
        const uint64_t alignment =
            most < JM_LARGEST_ALIGNMENT ? (uint64_t)2 << (63 - __builtin_clzll(most | 1)) : 0;
        const uint64_t kept = (gone - start) & (alignment - 1);
        if (!is_first || !(header->flags & JM_SHF_EXECINSTR) || header->type != JM_SHT_PROGBITS ||
            start < read || start > header->size || most > header->size - start || kept > most ||
            kept % 2)
            return jm_fail_damaged(object, "section %.200s has padding that cannot be right",
                                   jm_section_name(object, section));
        memmove(code + read - gone, code + read, start - read);
        for (uint64_t done = 0; done < kept; done += 4) /* nop, and at the end perhaps c.nop */
            jm_store(code + start - gone + done, kept - done > 2 ? 0x13 : 1,
                     jm_min(kept - done, 4));
        header->alignment = jm_max(header->alignment, alignment);
        read = start + most;
        gone += most - kept;
        *cut = (jm_pair){read, gone};
    }
    memmove(code + read - gone, code + read, header->size - read);
    header->size -= gone;
    return 0;
}

static void move_symbols(const jm_object *object, const cuts *by_section)
{
    for (size_t index = 1; index < object->symbol_count; index++) {
        jm_elf_symbol *entry = editable(&object->entries[index]);
        const size_t section = jm_symbol_section(object, index);
        if (section >= object->section_count)
            continue;
        const uint64_t end = after_cuts(by_section[section], entry->value + entry->size);
        entry->value = after_cuts(by_section[section], entry->value);
        entry->size = end - entry->value;
    }
}

/* Lists that are not for a loaded section count too, since GDB reads them. */
static int for_each_list(jm_link *link, jm_object *object, cuts *by_section,
                         int (*visit)(jm_link *, jm_object *, size_t, jm_relocations, cuts *))
{
    int error = 0;
    for (size_t index = 1; index < object->section_count && !error; index++) {
        if (!jm_holds_relocations(&object->headers[index]))
            continue;
        jm_relocations list;
        error = jm_relocations_check(object, index);
        if (!error)
            error = jm_relocations_get(link, object, index, &list);
        if (!error)
            error = visit(link, object, index, list, by_section);
    }
    return error;
}

static bool has_padding(jm_relocations list)
{
    for (size_t each = 0; each < list.count; each++)
        if (type_of(&list.entries[each]) == R_ALIGN)
            return true;
    return false;
}

/* by_section[0] notes that some section has padding. */
static int note_padding(jm_link *link, jm_object *object, size_t index, jm_relocations list,
                        cuts *by_section)
{
    (void)link, (void)object, (void)index;
    by_section->count |= has_padding(list);
    return 0;
}

static int cut_list(jm_link *link, jm_object *object, size_t index, jm_relocations list,
                    cuts *by_section)
{
    const size_t section = object->headers[index].info;
    return has_padding(list) ? cut_padding(link, object, section, list, &by_section[section]) : 0;
}

static int move_list(jm_link *link, jm_object *object, size_t index, jm_relocations list,
                     cuts *by_section)
{
    (void)link;
    for (size_t each = 0; each < list.count; each++) {
        jm_elf_relocation *entry = editable(&list.entries[each]);
        const size_t symbol = (size_t)(entry->info >> 32);
        const size_t section =
            symbol < object->symbol_count ? jm_symbol_section(object, symbol) : SIZE_MAX;
        entry->offset = after_cuts(by_section[object->headers[index].info], entry->offset);
        if (section < object->section_count &&
            jm_type_of(&object->entries[symbol]) == JM_STT_SECTION)
            entry->addend = (int64_t)after_cuts(by_section[section], (uint64_t)entry->addend);
    }
    return 0;
}

static int join_list(jm_link *link, jm_object *object, size_t index, jm_relocations list,
                     cuts *by_section)
{
    (void)by_section;
    const bool is_code = object->headers[object->headers[index].info].flags & JM_SHF_EXECINSTR;
    return is_code ? join_halves(link, object, index, list) : 0;
}

/* If sections overlapped, an edit to one could spoil a table that has been checked. */
static int check_no_overlap(jm_link *link, const jm_object *object)
{
    jm_pair *parts = jm_scratch(link, 2 * (object->section_count + 1), sizeof *parts), *end = parts;
    if (!parts)
        return -ENOMEM;
    *end++ = (jm_pair){0, sizeof(jm_elf_header)};
    *end++ = (jm_pair){(uintptr_t)object->headers - (uintptr_t)object->data,
                       object->section_count * sizeof(jm_elf_section)};
    for (const jm_elf_section *each = object->headers + 1;
         each < object->headers + object->section_count; each++)
        if (each->type != JM_SHT_NOBITS && each->size)
            *end++ = (jm_pair){each->offset, each->size};
    jm_sort(parts, end, (size_t)(end - parts));
    for (const jm_pair *part = parts + 1; part < end; part++)
        if (part->key - part[-1].key < part[-1].value)
            return jm_fail_damaged(object, "two of its sections overlap at offset %ju",
                                   (uintmax_t)part->key);
    return 0;
}

static int delete_padding(jm_link *link, jm_object *object)
{
    unsigned char *copy = jm_scratch(link, object->size, 1);
    cuts *by_section = copy ? jm_scratch(link, object->section_count, sizeof *by_section) : NULL;
    if (!by_section)
        return -ENOMEM;
    *object = (jm_object){.name = object->name,
                          .data = memcpy(copy, object->data, object->size),
                          .size = object->size};
    int error = jm_object_open(link->arch, object);
    if (!error)
        error = check_no_overlap(link, object);
    if (!error)
        error = for_each_list(link, object, by_section, cut_list);
    if (!error)
        error = for_each_list(link, object, by_section, move_list);
    if (!error)
        move_symbols(object, by_section);
    return error;
}

static bool has_text(const jm_object *object, const char *section, const char *text)
{
    for (size_t index = 1; index < object->section_count; index++) {
        const jm_elf_section *header = &object->headers[index];
        if (header->type != JM_SHT_NOBITS && strcmp(jm_section_name(object, index), section) == 0)
            return memmem(object->data + header->offset, header->size, text, strlen(text));
    }
    return false;
}

/* LLVM up to 16, which is the last to name this version, passes halves in integer registers. */
static bool passes_halves_as_integers(const jm_object *object)
{
    const bool converts = has_text(object, ".strtab", "__extendhfsf2") ||
                          has_text(object, ".strtab", "__truncsfhf2") ||
                          has_text(object, ".strtab", "__truncdfhf2");
    return converts && has_text(object, ".riscv.attributes", "rv64i2p0") &&
           !has_text(object, ".comment", "GCC:");
}

int jm_riscv64_prepare(jm_link *link, jm_object *object)
{
    if ((((const jm_elf_header *)object->data)->flags & FLOAT_ABI) != DOUBLE_FLOAT_ABI)
        return jm_fail(-ENOEXEC, "%.200s passes floats in another way; compile it with -mabi=lp64d",
                       object->name);
    link->has_integer_halves |= passes_halves_as_integers(object);
    cuts padding = {NULL, 0};
    int error = for_each_list(link, object, &padding, note_padding);
    if (!error && padding.count)
        error = delete_padding(link, object);
    return error ? error : for_each_list(link, object, NULL, join_list);
}

#endif
