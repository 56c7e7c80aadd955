/*
 * Brings about the faults of rows.txt from outside the library. The variable SABOTAGE says which.
 *
 * check.t links this into a test, with ld's --wrap for each function here. They belong to the C
 * library or to the public interface, so that nothing depends on how the library is written.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <jitmem.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define REAL(name) __real_##name
#define WRAP(result, name, ...)                                                                    \
    result __real_##name(__VA_ARGS__);                                                             \
    result __wrap_##name(__VA_ARGS__)

#define PAGE (jitmem_page_size())

static bool wants(const char *sabotage)
{
    const char *wanted = getenv("SABOTAGE");
    return wanted && strcmp(wanted, sabotage) == 0;
}

/* The C library */

/* glibc's pthread_atfork calls this. */
WRAP(int, __register_atfork, void *prepare, void *parent, void *child, void *owner)
{
    return wants("no-fork-handlers") ? 0 : REAL(__register_atfork)(prepare, parent, child, owner);
}

/* A test reads back the limit that it has set, and must get the truth that once. */
static bool limit_is_new;

WRAP(int, setrlimit, int resource, const struct rlimit *limit)
{
    limit_is_new = true;
    return REAL(setrlimit)(resource, limit);
}

WRAP(int, getrlimit, int resource, struct rlimit *limit)
{
    const int result = REAL(getrlimit)(resource, limit);
    if (wants("hidden-file-size-limit") && resource == RLIMIT_FSIZE && !limit_is_new)
        limit->rlim_cur = RLIM_INFINITY;
    limit_is_new = false;
    return result;
}

WRAP(int, posix_fallocate, int file, off_t offset, off_t size)
{
    if (wants("nothing-reserved"))
        return ftruncate(file, offset + size) == 0 ? 0 : errno;
    return REAL(posix_fallocate)(file, offset, size);
}

/* MADV_POPULATE_WRITE would bring to light what these two hide. */
WRAP(int, madvise, void *address, size_t size, int advice)
{
    const int result = REAL(madvise)(address, size, advice);
    return wants("nothing-reserved") || wants("unnoticed-mmap-failure") ? 0 : result;
}

WRAP(void *, mmap, void *address, size_t size, int prot, int flags, int file, off_t offset)
{
    const int later = wants("exec-by-mprotect") ? prot & PROT_EXEC : 0;
    void *got = REAL(mmap)(address, size, prot & ~later, flags, file, offset);
    void *pretended = address ? address : (void *)(UINTPTR_MAX / 2 + 1);
    if (got == MAP_FAILED)
        return wants("unnoticed-mmap-failure") ? pretended : got;
    return later && mprotect(got, size, prot) != 0 ? MAP_FAILED : got;
}

WRAP(int, open, const char *path, int flags, mode_t mode)
{
    if (wants("truncate-for-append") && (flags & O_APPEND))
        flags = (flags & ~O_APPEND) | O_TRUNC;
    return REAL(open)(path, flags, mode);
}

/* Without this function of libgcc, each object has to be registered by itself. */
WRAP(void *, dlsym, void *library, const char *name)
{
    if (wants("no-unwind-tables") && strcmp(name, "__register_frame_info") == 0)
        return NULL;
    return REAL(dlsym)(library, name);
}

WRAP(void, qsort, void *items, size_t count, size_t size, int (*order)(const void *, const void *))
{
    if (!wants("no-sorting"))
        REAL(qsort)(items, count, size, order);
}

static _Thread_local bool leaks_next_block;

WRAP(void, free, void *memory)
{
    if (memory && leaks_next_block)
        leaks_next_block = false;
    else
        REAL(free)(memory);
}

/* The mapper and the pool */

/* The kernel does not merge neighbours whose advice differs. */
static void keep_from_merging(const void *address)
{
    const uintptr_t page = (uintptr_t)address / PAGE;
    if (wants("a-mapping-for-each-page") && page % 2)
        (void)madvise((void *)(page * PAGE), PAGE, MADV_RANDOM);
}

static void hide_page_before(void *function)
{
    if (wants("nothing-before-a-page") && function && (uintptr_t)function % PAGE == 0)
        (void)mprotect((char *)function - PAGE, PAGE, PROT_NONE);
}

WRAP(int, jitmem_mapper_new, const char *name, const jitmem_mapper_options *options,
     jitmem_mapper **mapper)
{
    if (wants("no-tools"))
        unsetenv("JITMEM_TOOLS");
    if (!wants("named-memory"))
        return REAL(jitmem_mapper_new)(name, options, mapper);
    jitmem_mapper_options changed = options ? *options : (jitmem_mapper_options){0};
    changed.flags |= JITMEM_REQUIRE_NAME; /* keeps the backend's memory, even if a tool is blind */
    return REAL(jitmem_mapper_new)(name, &changed, mapper);
}

WRAP(int, jitmem_allocate, jitmem_mapper *mapper, jitmem_purpose purpose, size_t size,
     const void *hint, unsigned prot, jitmem_block *block)
{
    const int result = REAL(jitmem_allocate)(mapper, purpose, size, hint, prot, block);
    if (result == 0)
        keep_from_merging(block->base);
    return result;
}

WRAP(int, jitmem_pool_new, jitmem_mapper *mapper, const jitmem_pool_options *options,
     jitmem_pool **pool)
{
    if (!wants("a-page-for-each-function"))
        return REAL(jitmem_pool_new)(mapper, options, pool);
    jitmem_pool_options changed = options ? *options : (jitmem_pool_options){0};
    changed.alignment = PAGE;
    return REAL(jitmem_pool_new)(mapper, &changed, pool);
}

/* Holds the page of the latest function. No emulator watches what is written to a file. */
static int second_view = -1;

static void move_to_file(void *function)
{
    if (!wants("patch-through-a-second-view"))
        return;
    char *page = (char *)function - (uintptr_t)function % PAGE;
    close(second_view);
    second_view = memfd_create("second view", 0);
    if (write(second_view, page, PAGE) != (ssize_t)PAGE ||
        mmap(page, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, second_view, 0) != page)
        abort();
}

WRAP(int, jitmem_pool_add, jitmem_pool *pool, const void *code, size_t size, const char *symbol,
     void **exec)
{
    const int result = REAL(jitmem_pool_add)(pool, code, size, symbol, exec);
    if (result == 0) {
        keep_from_merging(*exec);
        hide_page_before(*exec);
        move_to_file(*exec);
    }
    return result;
}

WRAP(int, jitmem_pool_patch, jitmem_pool *pool, void *at, const void *bytes, size_t size)
{
    if (!wants("patch-through-a-second-view"))
        return REAL(jitmem_pool_patch)(pool, at, bytes, size);
    const ssize_t written = pwrite(second_view, bytes, size, (off_t)((uintptr_t)at % PAGE));
    return written == (ssize_t)size ? 0 : -EIO;
}

/* The engine. Its sabotage is mostly to hand it something else than the test did. */

static void spoil_section(char *object, Elf64_Shdr *section)
{
    char *start = object + section->sh_offset, *end = start + section->sh_size;
    if (wants("missing-symbols-are-zero") && section->sh_type == SHT_SYMTAB)
        for (Elf64_Sym *symbol = (Elf64_Sym *)start + 1; (char *)symbol < end; symbol++)
            if (symbol->st_shndx == SHN_UNDEF)
                symbol->st_info = ELF64_ST_INFO(STB_WEAK, STT_NOTYPE);
    enum { FIRST_UNASSIGNED = 2048, NONE = 0 }; /* on x86-64 and on aarch64 */
    if (wants("unknown-relocations-ignored") && section->sh_type == SHT_RELA)
        for (Elf64_Rela *each = (Elf64_Rela *)start; (char *)each < end; each++)
            if (ELF64_R_TYPE(each->r_info) >= FIRST_UNASSIGNED)
                each->r_info = NONE;
    if (wants("destructors-ignored") && section->sh_type == SHT_FINI_ARRAY) {
        section->sh_type = SHT_PROGBITS;
        section->sh_name = 0;
    }
}

/* The tests keep their inputs in writable memory. */
static void spoil_object(jitmem_input input)
{
    const Elf64_Ehdr *header = input.data;
    if (input.size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return;
    char *object = (char *)input.data;
    for (size_t i = 0; i < header->e_shnum; i++)
        spoil_section(object, (Elf64_Shdr *)(object + header->e_shoff) + i);
}

/* Where a call from newly mapped code lands, if it keeps only 32 bits of the distance. */
static void *within_32_bits(void *target)
{
    char *code = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(code, PAGE);
    return code + (int32_t)((uintptr_t)target - (uintptr_t)code);
}

WRAP(int, jitmem_engine_load, const jitmem_input *inputs, size_t count,
     const jitmem_engine_options *options, jitmem_engine **engine)
{
    for (size_t i = 0; i < count; i++)
        spoil_object(inputs[i]);
    if (!wants("32-bit-calls") || !options || options->binding_count != 1)
        return REAL(jitmem_engine_load)(inputs, count, options, engine);
    jitmem_engine_options changed = *options;
    changed.bindings =
        &(jitmem_binding){options->bindings->name, within_32_bits(options->bindings->address)};
    return REAL(jitmem_engine_load)(inputs, count, &changed, engine);
}

WRAP(int, jitmem_engine_lookup, jitmem_engine *engine, const char *name, void **address)
{
    const int result = REAL(jitmem_engine_lookup)(engine, name, address);
    if (result == 0)
        hide_page_before(*address);
    return result;
}

WRAP(void, jitmem_engine_free, jitmem_engine *engine)
{
    leaks_next_block = wants("a-leak-in-each-unload");
    if (!wants("no-unloading"))
        REAL(jitmem_engine_free)(engine);
    leaks_next_block = false;
}
