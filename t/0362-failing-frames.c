/* Every system call and allocation fails in its turn while frames and lines are being passed on. */
#include "failing/sweep.h"
#include "lib/details.h"

#include <string.h>

enum { SIZE = 32, MOST_FUNCTIONS = 4 };

static void *functions[MOST_FUNCTIONS];
static size_t function_count;

static void check_frames(frame_search search)
{
    for (size_t i = 0; i < function_count; i++)
        CHECK_POINTER(search((char *)functions[i] + 2), functions[i]);
}

static void survivors(void)
{
    check_frames(unwound_at);
}

/* An image is published only once, so another try starts with a new one. */
static int build_image(jitmem_mapper *mapper, jitmem_image **image)
{
    static const jitmem_line lines[] = {{0, 1, "a.c"}, {SIZE, 2, "b.c"}};
    jitmem_image_part parts[3] = {{.size = (size_t)2 * SIZE, .alignment = 16},
                                  {.size = TABLE_SIZE, .alignment = 8}};
    int error = jitmem_image_new(mapper, parts, image);
    if (error)
        return error;
    char *code = parts[JITMEM_CODE].address;
    const jitmem_image_part table = parts[JITMEM_RODATA];
    const jitmem_image_function listed[] = {{code, SIZE, "first"}, {code + SIZE, SIZE, "second"}};
    add_frame(table.write, table.address, (jitmem_block){code, SIZE}, true);
    error = jitmem_image_publish(*image, &(jitmem_image_details){.functions = listed,
                                                                 .function_count = COUNT(listed),
                                                                 .eh_frame = table.address,
                                                                 .lines = lines,
                                                                 .line_count = COUNT(lines)});
    if (error) {
        jitmem_image_free(*image);
        *image = NULL;
        CHECK_NOT_FOUND(code);
        CHECK_POINTER(unwound_at(code + 2), NULL);
        return error;
    }
    CHECK_STRING(lines_at(code + SIZE), "0=b.c:2 ");
    functions[function_count++] = code;
    return 0;
}

static void publish_image(void)
{
    jitmem_mapper *mapper = STEP_MAPPER(0);
    if (!mapper)
        return;
    jitmem_image *image = NULL;
    (void)STEP(build_image(mapper, &image));
    end_mapper(mapper);
    function_count = 0;
    jitmem_image_free(image);
}

static void add_to_pool(jitmem_pool *pool, const jitmem_code_details *details)
{
    static const char code[SIZE];
    if (STEP(jitmem_pool_add_with(pool, code, SIZE, details, &functions[function_count])))
        function_count++;
}

/* Its details are too large for the stack. */
static void add_with_long_name(jitmem_pool *pool)
{
    static char file[3000];
    memset(file, 'x', sizeof file - 1);
    const jitmem_line line = {0, 1, file};
    add_to_pool(pool, DETAILS(LEAF_FRAME, .lines = &line, .line_count = 1));
}

static int unwinders_descriptors[DESCRIPTOR_RANGE];
static size_t descriptor_count;

/* libunwind.so.8 opens a pipe at its first use, which must not count as the library's. */
static frame_search start_libunwind(void)
{
    const descriptor_set before = descriptors_now();
    const frame_search search = open_libunwind();
    CHECK_POINTER(search((void *)PAGE), NULL);
    descriptor_count = descriptors_since(&before, unwinders_descriptors);
    return search;
}

static void meet_unwinders(jitmem_mapper *mapper, jitmem_pool *pool, jitmem_block range)
{
    add_with_long_name(pool);
    const frame_search searches[] = {open_llvm_unwinder(), start_libunwind()};
    if (!STEP(jitmem_describe_code(mapper, range, DETAILS(LEAF_FRAME))))
        return;
    functions[function_count++] = range.base;
    add_to_pool(pool, DETAILS(LEAF_FRAME));
    for (size_t i = 0; i < COUNT(searches); i++)
        check_frames(searches[i]);
}

static void open_unwinders_late(void)
{
    jitmem_mapper *mapper = STEP_MAPPER(0);
    if (!mapper)
        return;
    jitmem_pool *pool = NULL;
    jitmem_block block;
    if (STEP(jitmem_pool_new(mapper, NULL, &pool)) &&
        STEP(jitmem_allocate(mapper, JITMEM_CODE, SIZE, NULL, READ_WRITE, &block)))
        meet_unwinders(mapper, pool, part_of(block, 0, SIZE));
    survivors();
    function_count = 0;
    jitmem_pool_free(pool);
    end_mapper(mapper);
    while (descriptor_count > 0)
        CHECK_SYSTEM(close(unwinders_descriptors[--descriptor_count]));
}

static void an_image_with_frames_and_lines(void)
{
    need_frames();
    sweep(publish_image, survivors);
}

static void unwinders_that_are_opened_late(void)
{
    need_frames();
    /* A node that libunwind.so.8 may be reading is never freed. */
    sweep_first_use(open_unwinders_late, survivors, MOST_FUNCTIONS);
}

/* What the unwinders are told does not depend on the backend. */
static bool on_first_backend(void)
{
    return backend_is(backend_name(0)) && can_be_struck();
}

static const test_case cases[] = {
    CASE_IF(an_image_with_frames_and_lines, can_be_struck),
    CASE_IF(unwinders_that_are_opened_late, on_first_backend),
};

TEST_MAIN(cases, VARIANTS(fault_modes))
