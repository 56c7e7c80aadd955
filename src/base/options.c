/* Structs that can grow, and flags. libjitmem-llvm has a copy, so this calls nothing hidden. */
#include "base/options.h"

#include "base/error.h"

static int given_size(const void *given, size_t own_size, size_t *size)
{
    memcpy(size, given, sizeof *size);
    if (*size == 0)
        *size = own_size;
    if (*size < own_size || *size > JM_LARGEST_STRUCT || *size % sizeof(unsigned) != 0)
        return jm_fail(-EINVAL, "struct_size is %zu; set it to the sizeof the struct, %zu", *size,
                       own_size);
    return 0;
}

int jm_read_options(void *own, size_t own_size, const void *given)
{
    memset(own, 0, own_size);
    if (!given)
        return 0;
    size_t size;
    int error = given_size(given, own_size, &size);
    if (error)
        return error;
    memcpy(own, given, own_size);
    for (size_t offset = own_size; offset < size; offset++)
        if (((const unsigned char *)given)[offset] != 0)
            return jm_fail(-EINVAL,
                           "the options set a field at offset %zu of struct_size %zu that jitmem "
                           "%s does not have; use a newer library",
                           offset, size, jitmem_version());
    return 0;
}

int jm_write_stats(void *given, const void *own, size_t own_size)
{
    size_t size;
    int error = given_size(given, own_size, &size);
    if (error)
        return error;
    char *fields = (char *)given + sizeof size;
    memset(fields, 0, size - sizeof size);
    memcpy(fields, (const char *)own + sizeof size, own_size - sizeof size);
    return 0;
}

int jm_check_counted(const void *list, size_t count, const char *list_name, const char *count_name)
{
    if (list && count == 0)
        return jm_fail(-EINVAL, "%s is set, but %s is 0; give the count, or NULL for no %s",
                       list_name, count_name, list_name);
    return 0;
}

static const char *where_flags_belong(unsigned flags)
{
    static const struct {
        unsigned flags;
        const char *advice;
    } homes[] = {
        {JM_TOOL_FLAGS, "give JITMEM_TOOL_* flags to the mapper or the engine"},
        {JITMEM_ALLOW_WX, "give JITMEM_ALLOW_WX to the mapper"},
        {JITMEM_REQUIRE_NAME, "give JITMEM_REQUIRE_NAME to the mapper"},
        {JITMEM_NO_CACHE, "give JITMEM_NO_CACHE to the mapper"},
        {JITMEM_HUGE_PAGES, "give JITMEM_HUGE_PAGES to a block or a pool"},
        {JITMEM_FORK_OMIT, "give JITMEM_FORK_OMIT to a block or a pool"},
        {JITMEM_POOL_WRITE_VIEW, "give JITMEM_POOL_WRITE_VIEW to a pool"},
        {JM_ENGINE_FLAGS, "give JITMEM_ENGINE_* flags to the engine"},
        {JM_LLVM_FLAGS, "give JITMEM_LLVM_DISCARD_OBJECT to the compilation"},
        {JITMEM_BUFFERS_ENTRY_PARAMETERS | JITMEM_BUFFERS_ANNOTATE_INITIALIZED,
         "give JITMEM_BUFFERS_* flags as the flags of a layout of buffers"},
        {0xff, "a protection, purpose, strategy, level or role goes in a place of its own"}};
    for (size_t index = 0; index < sizeof homes / sizeof *homes; index++)
        if (flags & homes[index].flags)
            return homes[index].advice;
    return "this version of jitmem has no such flag";
}

int jm_check_flags(unsigned flags, unsigned known, const char *what)
{
    const unsigned unknown = flags & ~known;
    if (unknown)
        return jm_fail(-EINVAL, "unknown %s 0x%x; %s", what, unknown, where_flags_belong(unknown));
    return 0;
}
