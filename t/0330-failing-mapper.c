/* Every system call and allocation of the mapper and of the buffers fails in its turn. */
#include "failing/sweep.h"
#include "lib/symbols.h"

#include <stdio.h>
#include <string.h>

enum { BLOCKS = 24 };

static jitmem_mapper *mapper;
static jitmem_block blocks[BLOCKS];
static bool runs[BLOCKS];
static const char *names[BLOCKS]; /* of those that are described */

static void survivors(void)
{
    size_t live = 0;
    for (size_t i = 0; i < BLOCKS && mapper; i++) {
        live += blocks[i].base != NULL;
        if (runs[i])
            CHECK_INT(code_run(blocks[i].base), (int)i);
        else if (blocks[i].base)
            CHECK(can_write(blocks[i].base));
        if (names[i])
            CHECK_DESCRIBED(blocks[i].base, names[i]);
    }
    if (mapper)
        CHECK_SIZE(stats_of(mapper).live_blocks, live);
}

/* The first page gets a function. */
static void add(size_t i, size_t size, const void *hint)
{
    if (blocks[i].base ||
        !STEP(jitmem_allocate(mapper, JITMEM_CODE, size, hint, READ_WRITE, &blocks[i])))
        return;
    CHECK_FILLED(blocks[i].base, CODE_SIZE, 0);
    code_write(blocks[i].base, (int)i);
    runs[i] = STEP(jitmem_protect(mapper, page_of(blocks[i], 0), READ_EXEC));
}

static void release(size_t i)
{
    const void *base = blocks[i].base;
    if (base && STEP(jitmem_release(mapper, &blocks[i]))) {
        runs[i] = false;
        names[i] = NULL;
        CHECK(!can_run(base));
        CHECK_NOT_FOUND(base);
    }
}

static void end(void)
{
    end_mapper(mapper);
    mapper = NULL;
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = (jitmem_block){NULL, 0};
        runs[i] = false;
        names[i] = NULL;
    }
}

static void use_few_blocks(unsigned flags)
{
    if (!(mapper = STEP_MAPPER(.flags = flags)))
        return;
    add(0, PAGE, NULL);
    add(1, 3 * PAGE + 128 * KIB, NULL); /* several views of the zero file */
    add(2, 2 * PAGE, NULL);
    release(2);
    add(2, 2 * PAGE, NULL);
    release(2);
    add(2, 2 * PAGE, NULL); /* from the cache */
    if (runs[1] && STEP(jitmem_protect(mapper, blocks[1], READ_WRITE)))
        runs[1] = false;
    release(1);
    (void)STEP(jitmem_mapper_trim(mapper));
    release(2);
    end();
}

static void few_blocks(void)
{
    use_few_blocks(0);
}

static void named_blocks(void)
{
    use_few_blocks(JITMEM_REQUIRE_NAME);
}

/* On memfd it has a zero file of its own. */
static void large_block(void)
{
    if (!(mapper = STEP_MAPPER(.flags = 0)))
        return;
    add(0, 40 * MIB, NULL);
    release(0);
    end();
}

/* Enough to be carved from a window, and to leave holes that later ones fill. */
static void many_blocks(void)
{
    if (!(mapper = STEP_MAPPER(.flags = JITMEM_NO_CACHE)))
        return;
    for (size_t i = 0; i < BLOCKS; i++)
        add(i, PAGE, NULL);
    release(BLOCKS - 2);
    add(BLOCKS - 2, PAGE, NULL);
    release(BLOCKS - 3);
    release(BLOCKS - 4);
    jitmem_mapper *others[6]; /* they take its descriptor */
    for (size_t i = 0; i < COUNT(others); i++) {
        jitmem_block block;
        if ((others[i] = STEP_MAPPER(.flags = 0)))
            (void)STEP(jitmem_allocate(others[i], JITMEM_CODE, 1, NULL, READ_WRITE, &block));
    }
    add(BLOCKS - 3, PAGE, NULL);
    add(BLOCKS - 4, PAGE, NULL);
    for (size_t i = 0; i < COUNT(others); i++)
        jitmem_mapper_free(others[i]);
    end();
}

static void placed_blocks(void)
{
    const size_t reach = 1024 * MIB;
    if (!(mapper = STEP_MAPPER(.anchor = blocks, .reach = reach)))
        return;
    add(0, PAGE, NULL);
    add(1, 4 * PAGE, blocks[0].base);
    for (size_t i = 0; i < 2; i++)
        if (blocks[i].base)
            CHECK_AT_MOST(distance_to(blocks[i], blocks), reach);
    end();
}

static void discarded_blocks(void)
{
    if (!(mapper = STEP_MAPPER(.flags = 0)))
        return;
    const jitmem_block_options options = {
        .struct_size = sizeof options, .flags = JITMEM_FORK_OMIT, .alignment = 16 * PAGE};
    if (STEP(jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE, &options, &blocks[0])))
        CHECK_SIZE((uintptr_t)blocks[0].base % options.alignment, 0);
    add(1, 2 * PAGE, NULL);
    if (runs[1] && STEP(jitmem_protect(mapper, page_of(blocks[1], 1), READ_WRITE))) {
        const jitmem_block page = page_of(blocks[1], 1);
        code_write(page.base, 1);
        if (STEP(jitmem_protect(mapper, page, READ_EXEC)) && STEP(jitmem_discard(mapper, page)))
            CHECK_FILLED(page.base, page.size, 0);
    }
    release(0);
    end();
}

static void describe(size_t i, const char *name)
{
    if (blocks[i].base && STEP(jitmem_describe_code(mapper, blocks[i], full_details(name))))
        names[i] = name;
}

/* The frames of neighbours are registered together, and parted when the middle one is reused. */
static void described_blocks(void)
{
    if (!(mapper = STEP_MAPPER(.flags = 0)))
        return;
    add(0, PAGE, NULL); /* so that the mapper has a cache */
    release(0);
    for (size_t i = 0; i < 3; i++) {
        add(i, PAGE, NULL);
        describe(i, "first");
    }
    describe(0, "second");
    release(1);
    add(1, PAGE, NULL);
    describe(1, "third");
    release(1);
    (void)STEP(jitmem_mapper_trim(mapper));
    end();
}

/*
 * Whatever fails during the fork, the child has its own copy or none. That takes one mprotect of
 * whole mappings, which no real shortage makes fail.
 */
static void fork_and_store(jitmem_span span)
{
    const pid_t child = test_fork();
    if (child == 0 && test_variant_value() == FROM_THEN_ON)
        _exit(0);
    if (child == 0) {
        if (can_read(span.exec)) {
            CHECK_INT(code_run(span.exec), 0);
            code_write(span.write, 1);
        } else {
            CHECK(faults_struck() > 0 && !faults_are_harmless() && !can_read(span.write));
        }
        _exit(0);
    }
    test_wait(child);
}

static void dual_blocks(void)
{
    if (!(mapper = STEP_MAPPER(.flags = 0)))
        return;
    jitmem_span span;
    if (STEP(jitmem_allocate_dual(mapper, MIB, NULL, &span))) {
        blocks[0] = (jitmem_block){span.exec, span.size};
        code_write(span.write, 0);
        code_write((char *)span.write + PAGE, 1);
        runs[0] = STEP(jitmem_sync(blocks[0]));
        fork_and_store(span);
        if (STEP(jitmem_discard(mapper, page_of(blocks[0], 1))))
            CHECK_FILLED(page_of(blocks[0], 1).base, PAGE, 0);
        survivors();
        release(0);
    }
    end();
}

/* Blocks of one name share a file, and a third name has none of its own. */
static void dual_blocks_of_three_names(void)
{
    jitmem_mapper *mappers[3] = {NULL};
    jitmem_span spans[4] = {{NULL, NULL, 0}};
    for (size_t i = 0; i < COUNT(spans); i++) {
        char name[64];
        const size_t owner = i > 0 ? i - 1 : 0;
        (void)snprintf(name, sizeof name, "%s%zu", sweep_name(), owner);
        if (!mappers[owner] && !STEP(jitmem_mapper_new(name, NULL, &mappers[owner])))
            break;
        if (STEP(jitmem_allocate_dual(mappers[owner], MIB + PAGE, NULL, &spans[i])))
            code_write(spans[i].write, (int)i);
    }
    for (size_t i = 0; i < COUNT(spans); i++)
        if (spans[i].exec && STEP(jitmem_sync((jitmem_block){spans[i].exec, CODE_SIZE})))
            CHECK_INT(code_run(spans[i].exec), (int)i);
    for (size_t i = 0; i < COUNT(mappers); i++)
        jitmem_mapper_free(mappers[i]);
}

/* A failure of msync is how the kernel says that pages are not mapped. */
static int adopt(jitmem_block range)
{
    const int result = jitmem_adopt(mapper, range);
    return result == -EINVAL && strstr(jitmem_last_error(), "not all mapped") ? -ENOMEM : result;
}

static void adopted_memory(void)
{
    static unsigned char hosts[256];
    const jitmem_block range = {hosts, sizeof hosts};
    if (!(mapper = STEP_MAPPER(.flags = 0)))
        return;
    if (STEP(adopt(range))) {
        if (STEP(jitmem_describe_code(mapper, range, full_details("adopted"))))
            CHECK_DESCRIBED(hosts, "adopted");
        else
            CHECK_NOT_FOUND(hosts);
        if (STEP(jitmem_disown(mapper, range)))
            CHECK_POINTER(unwound_at(hosts), NULL);
    }
    end();
    CHECK_NOT_FOUND(hosts);
}

/* The third block has to push an older one out. */
static void a_cache_that_overflows(void)
{
    if (!(mapper = STEP_MAPPER(.flags = 0)))
        return;
    add(0, PAGE, NULL);
    release(0);
    for (size_t i = 0; i < 3; i++)
        add(i, 3 * MIB / 2, NULL);
    for (size_t i = 0; i < 3; i++)
        release(i);
    CHECK_AT_MOST(stats_of(mapper).cached_bytes, 4 * MIB);
    end();
}

static void buffers(void)
{
    const jitmem_buffer wanted[] = {{100, JITMEM_BUFFER_TEMP}, {1, JITMEM_BUFFER_RESULT}};
    void *slots[COUNT(wanted)] = {slots, slots};
    void *block = slots;
    const bool is_made = STEP(jitmem_buffers_allocate(wanted, COUNT(wanted), 0, slots, &block));
    CHECK_INT(block != NULL, is_made);
    CHECK_POINTER(slots[0], block);
    CHECK_INT(slots[1] != NULL, is_made);
    jitmem_buffers_free(block);
}

static void a_few_blocks(void)
{
    sweep(few_blocks, survivors);
}

static bool has_names_and_can_be_struck(void)
{
    return backend_has_names() && can_be_struck();
}

static void blocks_that_require_a_name(void)
{
    sweep(named_blocks, survivors);
}

static void a_large_block(void)
{
    sweep(large_block, survivors);
}

static void blocks_in_an_arena(void)
{
    sweep(many_blocks, survivors);
}

static void blocks_within_reach(void)
{
    sweep(placed_blocks, survivors);
}

static void blocks_under_mdwe(void)
{
    deny_exec_by_mdwe();
    sweep(few_blocks, survivors);
}

/* Each new descriptor then has to be moved out of the way. */
static void blocks_without_standard_input(void)
{
    close(STDIN_FILENO);
    sweep(few_blocks, survivors);
}

static void options_and_discard(void)
{
    sweep(discarded_blocks, survivors);
}

static void options_and_discard_under_mdwe(void)
{
    deny_exec_by_mdwe();
    sweep(discarded_blocks, survivors);
}

static void frames_and_lines(void)
{
    need_frames();
    sweep(described_blocks, survivors);
}

static void a_dual_block(void)
{
    if (is_emulated())
        test_skip("write views are refused under an emulator");
    sweep(dual_blocks, survivors);
}

static void a_dual_block_under_strict_overcommit(void)
{
    pretend_strict_overcommit();
    a_dual_block();
}

static void dual_blocks_that_share_files(void)
{
    if (is_emulated())
        test_skip("write views are refused under an emulator");
    sweep(dual_blocks_of_three_names, survivors);
}

static void frames_in_adopted_memory(void)
{
    need_frames();
    sweep(adopted_memory, survivors);
}

static void a_full_cache(void)
{
    sweep(a_cache_that_overflows, survivors);
}

/* For what is the same on every backend, or has many calls. */
static bool is_memfd_and_can_be_struck(void)
{
    return backend_is("memfd") && can_be_struck();
}

static void contiguous_buffers(void)
{
    sweep(buffers, survivors);
}

static const test_case cases[] = {
    CASE_IF(a_few_blocks, can_be_struck),
    CASE_IF(blocks_that_require_a_name, has_names_and_can_be_struck),
    CASE_IF(a_large_block, can_be_struck),
    CASE_IF(blocks_in_an_arena, can_be_struck),
    CASE_IF(blocks_within_reach, can_be_struck),
    CASE_IF(blocks_under_mdwe, backend_survives_hardening),
    CASE_IF(blocks_without_standard_input, can_be_struck),
    CASE_IF(options_and_discard, can_be_struck),
    CASE_IF(options_and_discard_under_mdwe, backend_survives_hardening),
    CASE_IF(frames_and_lines, can_be_struck),
    CASE_IF(a_dual_block, can_be_struck),
    CASE_IF(a_dual_block_under_strict_overcommit, is_memfd_and_can_be_struck),
    CASE_IF(dual_blocks_that_share_files, is_memfd_and_can_be_struck),
    CASE_IF(frames_in_adopted_memory, can_be_struck),
    CASE_IF(a_full_cache, is_memfd_and_can_be_struck),
    CASE_IF(contiguous_buffers, can_be_struck),
};

TEST_MAIN(cases, VARIANTS(fault_modes))
