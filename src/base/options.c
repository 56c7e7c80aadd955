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

int jm_check_flags(unsigned flags, unsigned known, const char *what)
{
    if (flags & ~known)
        return jm_fail(-EINVAL, "unknown %s 0x%x", what, flags & ~known);
    return 0;
}
