/* Checks of what jitmem_find_code gives, and functions for it to find. */
#include "symbols.h"

#include <string.h>

void check_found(const char *file, int line, jitmem_block range, const char *symbol)
{
    const uintptr_t start = (uintptr_t)range.base, end = start + range.size;
    const uintptr_t inside[] = {start, start + range.size / 2, end - 1},
                    beside[] = {start - 1, end};
    jitmem_code_info info = {.struct_size = sizeof info};
    for (size_t i = 0; i < COUNT(inside); i++) {
        check_int(file, line, "jitmem_find_code", jitmem_find_code((void *)inside[i], &info), 0);
        check_pointer(file, line, "the start", info.start, range.base);
        check_size(file, line, "the size", info.size, range.size);
        check_string(file, line, "the symbol", info.symbol, symbol);
        check_string(file, line, "the mapper", info.mapper, TEST_NAME);
    }
    for (size_t i = 0; i < COUNT(beside); i++)
        if (jitmem_find_code((void *)beside[i], &info) == 0 && info.start == range.base)
            test_fail(file, line, "a byte beside \"%s\" is found in it", symbol);
}

void check_not_found(const char *file, int line, const void *address)
{
    jitmem_code_info info = {.struct_size = sizeof info};
    const int result = jitmem_find_code(address, &info);
    if (result != -ENOENT)
        test_fail(file, line, "%p gives %d and \"%s\"", address, result, info.symbol);
}

void check_described(const char *file, int line, void *start, const char *symbol)
{
    jitmem_code_info info = {.struct_size = sizeof info};
    check_int(file, line, "jitmem_find_code", jitmem_find_code(start, &info), 0);
    check_pointer(file, line, "the start", info.start, start);
    check_string(file, line, "the symbol", info.symbol, symbol);
    check_pointer(file, line, "the unwinder's start", unwound_at(start), start);
}

jitmem_block add_zeros(jitmem_pool *pool, size_t size, const char *symbol)
{
    static unsigned char zeros[512 * KIB];
    CHECK_AT_MOST(size, sizeof zeros);
    jitmem_block added = {NULL, size};
    CHECK_OK(jitmem_pool_add(pool, zeros, size, symbol, &added.base));
    return added;
}

jitmem_block add_described(jitmem_pool *pool, size_t size, const jitmem_code_details *details)
{
    jitmem_span span;
    CHECK_OK(jitmem_pool_reserve(pool, size, &span));
    memset(span.write, FILLER, size);
    CHECK_OK(jitmem_pool_commit_with(pool, &span, size, details));
    return (jitmem_block){span.exec, size};
}

const jitmem_code_details *full_details(const char *symbol)
{
    static const jitmem_frame_step step = {0, JITMEM_FRAME_SIZE, 0, 0};
    static const jitmem_line line = {0, 1, "source"};
    static jitmem_code_details details;
    details = *DETAILS(.symbol = symbol, .steps = &step, .step_count = 1, .lines = &line,
                       .line_count = 1);
    return &details;
}

const void *_Unwind_Find_FDE(void *address, void *bases[3]);

const void *find_fde(void *address, void *bases[3])
{
#if defined(__linux__) && defined(HAVE__UNWIND_FIND_FDE)
    return _Unwind_Find_FDE(address, bases);
#else
    (void)bases;
    test_skip("there is no search for the DWARF frame at %p", address);
#endif
}

void *unwound_at(void *address)
{
    void *bases[3] = {0};
    return find_fde(address, bases) ? bases[2] : NULL;
}

void need_frames(void)
{
    if (!HAS_FRAMES)
        test_skip("frames cannot be described on this processor");
}
