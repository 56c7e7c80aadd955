/*
 * What the library does and says when SELinux denies a permission. The stand-ins apply its rules,
 * so that this runs on any kernel; docs/portability.md has a guest with the real module.
 */
#include "failing/sweep.h"
#include "fixtures/tools/files.h"

#include <string.h>

enum { EXECMEM = 1, EXECMOD = 2, EXECUTE = 4 };

static unsigned denied;
static int page_map;

static bool denies_mapping(bool is_file)
{
    return denied & (is_file ? EXECUTE : EXECMEM);
}

/* Whether the page is in memory and is no longer its file's; see proc(5). */
static bool is_private_copy(const void *page)
{
    enum { FILE_BIT = 61, SWAPPED_BIT = 62 };
    uint64_t entry;
    const off_t offset = (off_t)((uintptr_t)page / PAGE * sizeof entry);
    CHECK_INT(pread(page_map, &entry, sizeof entry, offset), sizeof entry);
    return entry >> SWAPPED_BIT && !(entry >> FILE_BIT & 1);
}

static bool denies_protection(const void *page)
{
    mapping found;
    CHECK(mapping_find(page, &found));
    if (found.inode == 0)
        return denied & EXECMEM;
    return (denied & EXECUTE) || ((denied & EXECMOD) && is_private_copy(page));
}

static void deny(unsigned permissions)
{
    need(ANONYMOUS_CODE | FILE_CODE | WRITTEN_FILE_CODE);
    if (is_emulated())
        test_skip("/proc/self/pagemap shows the emulator's pages");
    page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (page_map < 0)
        test_skip("cannot open /proc/self/pagemap: %s", strerror(errno));
    denied = permissions;
    set_code_policy((code_policy){denies_mapping, denies_protection});
}

static void enforce(unsigned permissions)
{
    pretend_setting("/sys/fs/selinux/enforce", "1");
    deny(permissions);
}

/* No copy can get round a refusal of such pages. */
static const char *refusal_of_writable_code(int error)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_ALLOW_WX);
    const jitmem_block block = new_block(mapper, PAGE);
    code_write(block.base, 1);
    CHECK_RESULT(jitmem_protect(mapper, block, READ_WRITE | JITMEM_EXEC), error);
    CHECK(can_write(block.base));
    jitmem_mapper_free(mapper);
    return jitmem_last_error();
}

static bool is_anonymous(void)
{
    return backend_is("anon");
}

/* The anon backend has settled on anonymous memory by the time that this policy comes. */
static void deny_execmem_late(void)
{
    CHECK_STRING(jitmem_backend(), "anon");
    enforce(EXECMEM);
}

static void without_execmem_anon_runs_every_kind_of_memory(void)
{
    enforce(EXECMEM);
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, NULL, &pool));
    exercise_pool(pool);
    jitmem_span span;
    CHECK_OK(jitmem_allocate_dual(mapper, PAGE, NULL, &span));
    jitmem_block block;
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, READ_EXEC, &block));
    block = new_function(mapper, 1);
    CHECK_INT(code_run(block.base), 1);
    CHECK_OK(jitmem_discard(mapper, block));
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void execmem_is_named(void)
{
    deny_execmem_late();
    CHECK_CONTAINS(refusal_of_writable_code(-EACCES), "SELinux denies execmem; allow");
}

static void execmod_is_named(void)
{
    enforce(EXECMOD);
    CHECK_CONTAINS(refusal_of_writable_code(-EACCES), "SELinux denies execmod; allow");
}

static void execmem_and_execmod_are_named_together(void)
{
    enforce(EXECMEM | EXECMOD);
    CHECK_CONTAINS(refusal_of_writable_code(-EACCES), "SELinux denies execmem and execmod");
}

static void execute_is_not_taken_for_execmod(void)
{
    enforce(EXECMEM | EXECUTE);
    CHECK_CONTAINS(refusal_of_writable_code(-EACCES), "SELinux denies execmem; allow");
}

static const char *refusal_of_name(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_REQUIRE_NAME);
    jitmem_block block;
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, READ_WRITE, &block), -EACCES);
    jitmem_mapper_free(mapper);
    return jitmem_last_error();
}

static void execute_is_named(void)
{
    enforce(EXECUTE);
    CHECK_CONTAINS(refusal_of_name(), "SELinux denies execute on files in memory");
}

static void a_file_that_cannot_be_made_is_not_blamed_on_selinux(void)
{
    enforce(0);
    refuse_calls(backend_is("shm") ? "shm_open" : "memfd_create", EACCES);
    CHECK(!strstr(refusal_of_name(), "SELinux denies"));
    CHECK_CONTAINS(jitmem_last_error(), backend_is("shm") ? "/dev/shm" : "memfd_create");
}

static void a_seccomp_filter_is_not_blamed_on_selinux(void)
{
    enforce(0);
    deny_writable_code();
    CHECK_CONTAINS(refusal_of_writable_code(-EPERM), "a seccomp filter");
}

static void a_permissive_selinux_is_not_blamed(void)
{
    pretend_setting("/sys/fs/selinux/enforce", "0");
    deny(EXECMEM | EXECMOD);
    CHECK(!strstr(refusal_of_writable_code(-EACCES), "SELinux denies"));
    CHECK_CONTAINS(jitmem_last_error(), "a security ");
}

static void a_diagnosis_in_a_shortage_keeps_the_error_and_leaks_nothing(void)
{
    enforce(EXECMEM | EXECMOD);
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_ALLOW_WX);
    const jitmem_block block = new_block(mapper, PAGE);
    code_write(block.base, 1);
    const descriptor_set descriptors = descriptors_now();
    const holdings before = holdings_now();
    for (size_t nth = 1; nth == 1 || faults_struck() > 0; nth++) {
        faults_start(ONCE, nth);
        CHECK_RESULT(jitmem_protect(mapper, block, READ_WRITE | JITMEM_EXEC), -EACCES);
        faults_stop();
        CHECK_CONTAINS(jitmem_last_error(), "allow");
    }
    CHECK_OK(jitmem_mapper_trim(mapper));
    int opened[DESCRIPTOR_RANGE];
    CHECK_SIZE(descriptors_since(&descriptors, opened), 0);
    CHECK_SIZE(holdings_now().mapped_bytes, before.mapped_bytes);
    jitmem_mapper_free(mapper);
}

static void with_no_permission_every_kind_of_memory_says_why(void)
{
    enforce(EXECMEM | EXECMOD | EXECUTE);
    jitmem_mapper *mapper = new_mapper();
    jitmem_span span;
    CHECK_RESULT(jitmem_allocate_dual(mapper, PAGE, NULL, &span), -EACCES);
    CHECK_CONTAINS(jitmem_last_error(), "SELinux denies exec");
    jitmem_pool_options options = {.struct_size = sizeof options, .strategy = JITMEM_STRATEGY_DUAL};
    jitmem_pool *pool = NULL;
    CHECK_RESULT(jitmem_pool_new(mapper, &options, &pool), -EACCES);
    CHECK_CONTAINS(jitmem_last_error(), "SELinux denies exec");
    options.strategy = JITMEM_STRATEGY_REPLACE;
    CHECK_OK(jitmem_pool_new(mapper, &options, &pool));
    function added;
    CHECK_RESULT(try_add(pool, 64, 1, &added), -EACCES);
    CHECK_CONTAINS(jitmem_last_error(), "SELinux denies exec");
    CHECK_SIZE(pool_stats(pool).live_functions, 0);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

SCRATCH_CASE(without_execmem_the_perf_map_leaves_memory_its_name)
{
    deny(EXECMEM);
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_TOOL_PERFMAP);
    CHECK(shows_name(new_function(mapper, 1).base, PAGE, TEST_NAME));
    jitmem_mapper_free(mapper);
}

static void make_a_mapper_in_a_shortage(unsigned flags)
{
    deny(EXECMEM);
    const jitmem_mapper_options options = {.struct_size = sizeof options, .flags = flags};
    jitmem_mapper *mapper = NULL;
    refuse_calls("mmap", ENOMEM);
    CHECK_RESULT(jitmem_mapper_new(TEST_NAME, &options, &mapper), -ENOMEM);
    refuse_calls(NULL, 0);
    CHECK_OK(jitmem_mapper_new(TEST_NAME, &options, &mapper));
    jitmem_block block;
    CHECK_OK(jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, READ_EXEC, &block));
    jitmem_mapper_free(mapper);
}

static void a_shortage_does_not_hide_the_policy_from_anon(void)
{
    make_a_mapper_in_a_shortage(0);
}

SCRATCH_CASE(a_shortage_does_not_hide_the_policy_from_the_perf_map)
{
    make_a_mapper_in_a_shortage(JITMEM_TOOL_PERFMAP);
}

static void without_execmem_code_in_a_block_that_got_no_name_can_be_discarded(void)
{
    deny(EXECMEM);
    jitmem_mapper *mapper = new_mapper();
    refuse_calls(backend_is("shm") ? "shm_open" : "memfd_create", EMFILE);
    const jitmem_block block = new_block(mapper, PAGE);
    CHECK_SIZE(stats_of(mapper).unnamed_blocks, 1);
    refuse_calls(NULL, 0);
    set_function(mapper, block, 1);
    CHECK_OK(jitmem_discard(mapper, block));
    CHECK_FILLED(block.base, block.size, 0);
    jitmem_mapper_free(mapper);
}

static void a_discard_that_is_denied_says_why_and_keeps_the_code(void)
{
    deny_execmem_late();
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_function(mapper, 1);
    denied |= EXECUTE;
    CHECK_RESULT(jitmem_discard(mapper, block), -EACCES);
    CHECK_CONTAINS(jitmem_last_error(), "SELinux denies execmem");
    CHECK_INT(code_run(block.base), 1);
    jitmem_mapper_free(mapper);
}

static void a_flip_pool_can_patch_after_a_policy_arrives(void)
{
    deny(0);
    jitmem_mapper *mapper = new_mapper();
    const jitmem_pool_options options = {.struct_size = sizeof options,
                                         .strategy = JITMEM_STRATEGY_FLIP};
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, &options, &pool));
    function added = add_function(pool, 64, 1);
    denied = EXECMEM | EXECMOD;
    patch_function(pool, &added, 2);
    check_function(added);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE_IF(without_execmem_anon_runs_every_kind_of_memory, is_anonymous),
    CASE_IF(execmem_is_named, is_anonymous),
    CASE_IF(execmod_is_named, backend_has_names),
    CASE(execmem_and_execmod_are_named_together),
    CASE(execute_is_not_taken_for_execmod),
    CASE_IF(execute_is_named, backend_has_names),
    CASE_IF(a_file_that_cannot_be_made_is_not_blamed_on_selinux, backend_has_names),
    CASE(a_seccomp_filter_is_not_blamed_on_selinux),
    CASE(a_permissive_selinux_is_not_blamed),
    CASE(a_diagnosis_in_a_shortage_keeps_the_error_and_leaks_nothing),
    CASE(with_no_permission_every_kind_of_memory_says_why),
    CASE_IF(without_execmem_the_perf_map_leaves_memory_its_name, backend_has_names),
    CASE_IF(a_shortage_does_not_hide_the_policy_from_anon, is_anonymous),
    CASE(a_shortage_does_not_hide_the_policy_from_the_perf_map),
    CASE_IF(without_execmem_code_in_a_block_that_got_no_name_can_be_discarded, backend_has_names),
    CASE_IF(a_discard_that_is_denied_says_why_and_keeps_the_code, is_anonymous),
    CASE(a_flip_pool_can_patch_after_a_policy_arrives),
};

TEST_MAIN(cases)
