/*
 * A call that succeeds keeps errno. The stand-ins of t/failing change it at every system call and
 * allocation, and the sweeps check the paths that follow a refusal. t/0800 has libjitmem-llvm's
 * calls.
 */
#include "lib/engines.h"
#include "lib/symbols.h"

#include <unistd.h>

#define KEPT(call) CHECK_KEEPS_ERRNO(CHECK_OK(call))

static void of_the_library(void)
{
    CHECK_KEEPS_ERRNO(jitmem_version(), jitmem_backend(), jitmem_page_size());
    CHECK_KEEPS_ERRNO(jitmem_set_error("%s", "text"), jitmem_last_error());
}

static void of_a_mapper(void)
{
    static const char anchor = 0;
    jitmem_mapper *mapper;
    jitmem_block block, aligned;
    KEPT(jitmem_mapper_new(TEST_NAME, &(jitmem_mapper_options){.anchor = &anchor}, &mapper));
    CHECK_KEEPS_ERRNO(jitmem_mapper_name(mapper));
    KEPT(jitmem_allocate(mapper, JITMEM_CODE, PAGE, NULL, READ_WRITE, &block));
    KEPT(jitmem_allocate_with(mapper, JITMEM_RWDATA, PAGE, READ_WRITE,
                              &(jitmem_block_options){.alignment = MIB}, &aligned));
    KEPT(jitmem_protect(mapper, block, READ_EXEC));
    KEPT(jitmem_sync(block));
    KEPT(jitmem_name_code(mapper, block, "named"));
    KEPT(jitmem_describe_code(mapper, block,
                              DETAILS(.lines = &(jitmem_line){0, 1, "file"}, .line_count = 1)));
    KEPT(jitmem_find_code(block.base, &(jitmem_code_info){0}));
    KEPT(jitmem_adopt(mapper, (jitmem_block){&block, sizeof block}));
    KEPT(jitmem_disown(mapper, (jitmem_block){&block, sizeof block}));
    KEPT(jitmem_discard(mapper, aligned));
    KEPT(jitmem_release(mapper, &aligned));
    KEPT(jitmem_release(mapper, &block));
    KEPT(jitmem_mapper_get_stats(mapper, &(jitmem_mapper_stats){0}));
    KEPT(jitmem_mapper_trim(mapper));
    CHECK_KEEPS_ERRNO(jitmem_mapper_free(mapper));
}

/* The sizes and the count take each of the pool's slow paths. */
static void use_pool(jitmem_pool *pool)
{
    static const size_t sizes[] = {16, 200, 3000, 5000, 100000};
    static const char code[100000];
    void *added[400];
    for (size_t i = 0; i < COUNT(added); i++) {
        const size_t size = sizes[i % COUNT(sizes)];
        jitmem_span span;
        KEPT(jitmem_pool_add(pool, code, size, "added", &added[i]));
        KEPT(jitmem_pool_reserve(pool, 2 * size, &span));
        KEPT(jitmem_pool_commit(pool, &span, size, "committed"));
        KEPT(jitmem_pool_release(pool, span.exec));
        KEPT(jitmem_pool_reserve(pool, size, &span));
        KEPT(jitmem_pool_release(pool, span.exec));
    }
    jitmem_span span;
    KEPT(jitmem_pool_reserve(pool, 64, &span));
    KEPT(jitmem_pool_commit_with(pool, &span, 1,
                                 DETAILS(.lines = &(jitmem_line){0, 1, "file"}, .line_count = 1)));
    KEPT(jitmem_pool_add_with(pool, code, 1, DETAILS(.symbol = "with"), &span.exec));
    KEPT(jitmem_pool_find(pool, added[0], &span));
    KEPT(jitmem_pool_patch(pool, added[0], code, 1));
    KEPT(jitmem_pool_patch_many(pool, &(jitmem_patch){added[0], code, 1}, 1));
    for (size_t i = 0; i < COUNT(added); i++)
        KEPT(jitmem_pool_release(pool, added[i]));
    CHECK_KEEPS_ERRNO(jitmem_pool_strategy(pool));
    KEPT(jitmem_pool_get_stats(pool, &(jitmem_pool_stats){0}));
    KEPT(jitmem_pool_trim(pool));
    CHECK_KEEPS_ERRNO(jitmem_pool_free(pool));
}

static void of_pools(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool;
    KEPT(jitmem_pool_new(mapper, NULL, &pool));
    use_pool(pool);
    KEPT(jitmem_pool_new(mapper, &(jitmem_pool_options){.strategy = JITMEM_STRATEGY_FLIP}, &pool));
    use_pool(pool);
    jitmem_mapper_free(mapper);
}

static void of_write_views(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_span span;
    if (!dual_can_work())
        test_skip("there are no write views here");
    KEPT(jitmem_allocate_dual(mapper, PAGE, NULL, &span));
    jitmem_pool *pool;
    KEPT(jitmem_pool_new(mapper, &(jitmem_pool_options){.flags = JITMEM_POOL_WRITE_VIEW}, &pool));
    use_pool(pool);
    jitmem_mapper_free(mapper);
}

static void of_fork(void)
{
    jitmem_pool *pool = new_automatic_pool();
    add_function(pool, 64, 1);
    errno = EDOM;
    const pid_t child = fork();
    CHECK_INT(errno, EDOM);
    if (child == 0)
        _exit(0);
    test_wait(child);
    jitmem_pool_free(pool);
}

static int (*count)(void);

static void *touch_thread_locals(void *unused)
{
    CHECK_KEEPS_ERRNO(CHECK_INT(count(), 11));
    return unused;
}

static void of_an_engine(void)
{
    jitmem_input input = fixture("tls.o");
    jitmem_engine *engine;
    void *address;
    KEPT(jitmem_engine_load(&input, 1, &OPTIONS(.flags = JITMEM_ENGINE_KEEP_INPUTS), &engine));
    KEPT(jitmem_engine_lookup(engine, "counter", &address));
    KEPT(jitmem_engine_input(engine, 0, &input));
    CHECK_KEEPS_ERRNO(jitmem_engine_exported(engine, 0));
    count = (int (*)(void))(uintptr_t)address_of(engine, "count");
    run_threads(2, touch_thread_locals);
    CHECK_KEEPS_ERRNO(jitmem_engine_free(engine));
}

static void of_an_image(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_image_part parts[3] = {{.size = CODE_SIZE}};
    jitmem_image *image;
    KEPT(jitmem_image_new(mapper, parts, &image));
    KEPT(jitmem_image_publish(image, NULL));
    CHECK_KEEPS_ERRNO(jitmem_image_free(image));
    jitmem_mapper_free(mapper);
}

static void of_rtdylds_callbacks(void)
{
    jitmem_rtdyld *memory;
    void *context;
    KEPT(jitmem_rtdyld_new(TEST_NAME, 0, &memory));
    CHECK_KEEPS_ERRNO(jitmem_rtdyld_mapper(memory));
    CHECK_KEEPS_ERRNO(context = jitmem_rtdyld_create_context(memory));
    CHECK_KEEPS_ERRNO(CHECK(jitmem_rtdyld_allocate_code(context, 1, 0, 0, ".text")));
    CHECK_KEEPS_ERRNO(CHECK(jitmem_rtdyld_allocate_data(context, 1, 0, 1, ".data", 0)));
    KEPT(jitmem_rtdyld_finalize(context, NULL));
    jitmem_block block;
    KEPT(jitmem_rtdyld_allocate_block(memory, JITMEM_RWDATA, 1, JITMEM_WRITE, &block));
    CHECK_KEEPS_ERRNO(CHECK_RESULT(jitmem_rtdyld_name(memory, block.base, "data"), -ENOENT));
    CHECK_KEEPS_ERRNO(jitmem_rtdyld_destroy(context));
    CHECK_KEEPS_ERRNO(jitmem_rtdyld_free(memory));
    KEPT(jitmem_rtdyld_new_with(TEST_NAME, 0, MIB, &memory));
    jitmem_rtdyld_free(memory);
}

static void of_buffers(void)
{
    const jitmem_buffer buffer = {1, JITMEM_BUFFER_TEMP};
    void *slot, *block;
    size_t bytes;
    KEPT(jitmem_buffers_size(&buffer, 1, 0, &bytes));
    KEPT(jitmem_buffers_allocate(&buffer, 1, 0, &slot, &block));
    CHECK_KEEPS_ERRNO(jitmem_buffers_free(block));
}

static const test_case cases[] = {
    CASE(of_the_library), CASE(of_a_mapper),  CASE(of_pools),    CASE(of_write_views),
    CASE(of_fork),        CASE(of_an_engine), CASE(of_an_image), CASE(of_rtdylds_callbacks),
    CASE(of_buffers),
};

TEST_MAIN(cases)
