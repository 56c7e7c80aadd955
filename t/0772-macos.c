/*
 * macOS's hardened runtime, as XNU's source and Apple's manuals have it. Pages without MAP_JIT seem
 * to become executable and then do not run. The switch of each thread is one for the whole process
 * here.
 */
#include "lib/standin.h"

#ifdef __linux__

#include <stdio.h>

enum { APPLE_SILICON, INTEL };
enum { MOST_REGIONS = 256 };

static const test_variant processors[] = {{"Apple silicon", APPLE_SILICON}, {"Intel", INTEL}};
static const char *entitlement; /* NULL without the hardened runtime */
static jitmem_block regions[MOST_REGIONS];

static int stand_in_mprotect(void *address, size_t size, int prot);
static int stand_in_munmap(void *address, size_t size);
static void pthread_jit_write_protect_np(int is_protected);

static int real_mprotect(void *address, size_t size, int prot)
{
    return mprotect(address, size, prot);
}

static int real_munmap(void *address, size_t size)
{
    return munmap(address, size);
}

#undef MAP_FIXED_NOREPLACE
#ifndef MADV_FREE
#define MADV_FREE MADV_DONTNEED
#endif
#define MAP_JIT 0x400000
#define JM_HAS_SIGNING
#define JM_JIT_FOLLOWS_THREAD (test_variant_value() == APPLE_SILICON)
#define mprotect stand_in_mprotect
#define munmap stand_in_munmap
// NOLINTBEGIN(bugprone-suspicious-include)
#include "os/diagnose.c"
#include "os/memory.c"
#include "os/signing.c"
#include "os/unmap.c"
// NOLINTEND(bugprone-suspicious-include)

static bool is_entitled(const char *name)
{
    return !entitlement || strcmp(entitlement, name) == 0;
}

int csops(pid_t process, unsigned operation, void *result, size_t size)
{
    CHECK_INT(process, getpid());
    if (operation == 0)
        *(uint32_t *)result = entitlement ? 0x10001 : 1;
    else
        snprintf((char *)result + 8, size - 8,
                 "<dict>\n\t<key>com.apple.security.cs.disable-executable-page-protection</"
                 "key>\n\t<false/>"
                 "\n\t<key>com.apple.security.cs.%s</key>\n\t<true/>\n</dict>",
                 entitlement);
    return 0;
}

static jitmem_block *region_at(const void *address)
{
    for (jitmem_block *each = regions; each < regions + MOST_REGIONS; each++)
        if (address ? (uintptr_t)address - (uintptr_t)each->base < each->size : !each->size)
            return each;
    return NULL;
}

static int what_runs(int prot)
{
    return is_entitled("allow-unsigned-executable-memory") ? prot : prot & ~PROT_EXEC;
}

static void *stand_in_mmap(void *address, size_t size, int prot, int flags, int file, off_t offset)
{
    if ((flags & MAP_FIXED) && region_at(address))
        return refuse(EACCES);
    if (!(flags & MAP_JIT))
        return real_mmap(address, size, what_runs(prot), flags, file, offset);
    if ((flags & (MAP_FIXED | MAP_SHARED)) || !(flags & MAP_ANON) || !is_entitled("allow-jit"))
        return refuse(EINVAL);
    void *got = real_mmap(address, size, JM_JIT_FOLLOWS_THREAD ? PROT_READ | PROT_EXEC : prot,
                          flags & ~MAP_JIT, file, offset);
    if (got != MAP_FAILED)
        *region_at(NULL) = (jitmem_block){got, size};
    return got;
}

static int stand_in_mprotect(void *address, size_t size, int prot)
{
    errno = EACCES;
    if (region_at(address))
        return JM_JIT_FOLLOWS_THREAD ? -1 : real_mprotect(address, size, prot);
    return real_mprotect(address, size, what_runs(prot));
}

static int stand_in_munmap(void *address, size_t size)
{
    for (jitmem_block *each = regions; each < regions + MOST_REGIONS; each++)
        if ((uintptr_t)each->base - (uintptr_t)address < size)
            *each = (jitmem_block){NULL, 0};
    return real_munmap(address, size);
}

static void pthread_jit_write_protect_np(int is_protected)
{
    for (const jitmem_block *each = regions; each < regions + MOST_REGIONS; each++)
        if (each->size)
            CHECK_SYSTEM(real_mprotect(each->base, each->size,
                                       PROT_READ | (is_protected ? PROT_EXEC : PROT_WRITE)));
}

static void check_block_is_refused(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block block = new_block(mapper, PAGE);
    CHECK_RESULT(jitmem_protect(mapper, block, READ_EXEC), -EACCES);
    CHECK_MESSAGE("hardened runtime", "allow-unsigned-executable-memory");
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, 1, NULL, READ_EXEC, &block), -EACCES);
    jitmem_mapper_free(mapper);
}

static void with_allow_jit_a_pool_runs_and_a_block_is_refused(void)
{
    entitlement = "allow-jit";
    jitmem_pool *pool = new_automatic_pool();
    if (!JM_JIT_FOLLOWS_THREAD) {
        /* There a patch stops the function meanwhile, which its caller has to ask for. */
        function refused = add_function(pool, 64, 1);
        CHECK_RESULT(try_patch(pool, &refused, 2), -ENOTSUP);
        jitmem_pool_free(pool);
        jitmem_mapper *mapper = new_mapper();
        CHECK_OK(jitmem_pool_new(mapper, &(jitmem_pool_options){.strategy = JITMEM_STRATEGY_FLIP},
                                 &pool));
        jitmem_mapper_free(mapper);
    }
    function first = add_function(pool, 64, 1), second = add_function(pool, 64, 2);
    CHECK_INT((size_t)(second.code - first.code) < PAGE, JM_JIT_FOLLOWS_THREAD);
    CHECK(!can_write(first.code));
    exercise_pool(pool);
    const pid_t child = test_fork();
    patch_function(pool, child ? &first : &second, 3);
    if (child == 0)
        _exit(0);
    test_wait(child);
    release_function(pool, &first);
    release_function(pool, &second);
    jitmem_pool_free(pool);
    for (size_t i = 0; i < MOST_REGIONS; i++)
        CHECK_SIZE(regions[i].size, 0);
    check_block_is_refused();
}

static void and_so_does_an_engine(void)
{
    entitlement = "allow-jit";
    jitmem_engine *engine = load("parts.o tls.o");
    CHECK_INT(call(engine, "advance"), 101);
    CHECK_INT(call(engine, "count"), 11);
    finish(engine);
}

static void without_an_entitlement_each_names_the_remedy(void)
{
    entitlement = "disable-library-validation";
    function added;
    jitmem_pool *pool = new_automatic_pool();
    CHECK_RESULT(try_add(pool, 64, 1, &added), -EACCES);
    CHECK_MESSAGE("allow-jit");
    jitmem_pool_free(pool);
    check_block_is_refused();
}

static void check_all_runs(void)
{
    jitmem_mapper *mapper = new_mapper();
    new_function(mapper, 1);
    jitmem_mapper_free(mapper);
    exercise_pool(new_automatic_pool());
    CHECK_SIZE(regions[0].size, 0);
}

static void the_wider_entitlement_needs_no_such_pages(void)
{
    entitlement = "allow-unsigned-executable-memory";
    check_all_runs();
}

static void nor_does_a_program_that_is_not_hardened(void)
{
    check_all_runs();
}

static bool is_like_macos(void)
{
    return backend_is("anon") && !is_emulated();
}

static const test_case cases[] = {
    CASE_IF(with_allow_jit_a_pool_runs_and_a_block_is_refused, is_like_macos),
    CASE_IF(and_so_does_an_engine, is_like_macos),
    CASE_IF(without_an_entitlement_each_names_the_remedy, is_like_macos),
    CASE_IF(the_wider_entitlement_needs_no_such_pages, is_like_macos),
    CASE_IF(nor_does_a_program_that_is_not_hardened, is_like_macos),
};

TEST_MAIN(cases, VARIANTS(processors))

#else

static void *stand_in_mmap(void *address, size_t size, int prot, int flags, int file, off_t offset)
{
    return real_mmap(address, size, prot, flags, file, offset);
}

static void the_stand_in(void)
{
    (void)stand_in_mmap;
    test_skip("it is written for Linux");
}

static const test_case cases[] = {CASE(the_stand_in)};

TEST_MAIN(cases)

#endif
