/* The frames and lines of another linker, given with an image or in RuntimeDyld's sections. */
#include "lib/details.h"

enum { SIZE = 32, FUNCTIONS = 3 };

static jitmem_mapper *mapper;
static jitmem_image *image;
static jitmem_image_part parts[3];
static jitmem_image_function functions[FUNCTIONS];

static jitmem_block code_of(size_t index)
{
    return (jitmem_block){(char *)parts[JITMEM_CODE].address + index * SIZE, SIZE};
}

static void open_image(void)
{
    static const char *const names[FUNCTIONS] = {"first", "second", "third"};
    mapper = new_mapper();
    parts[JITMEM_CODE] = (jitmem_image_part){.size = (size_t)FUNCTIONS * SIZE, .alignment = 16};
    parts[JITMEM_RODATA] = parts[JITMEM_RWDATA] =
        (jitmem_image_part){.size = TABLE_SIZE, .alignment = 8};
    CHECK_OK(jitmem_image_new(mapper, parts, &image));
    for (size_t i = 0; i < FUNCTIONS; i++)
        functions[i] = (jitmem_image_function){code_of(i).base, SIZE, names[i]};
}

static void close_image(void)
{
    jitmem_image_free(image);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

static void an_images_frames_last_as_long_as_it_does(void)
{
    need_frames();
    for (size_t part = JITMEM_RODATA; part <= JITMEM_RWDATA; part++) {
        open_image();
        const jitmem_image_part table = parts[part];
        /* Neither their order nor their encoding is the same throughout. */
        add_frame(table.write, table.address, code_of(2), true);
        add_frame(table.write, table.address, code_of(0), false);
        add_frame(table.write, table.address, code_of(1), true);
        CHECK_OK(jitmem_image_publish(image, &(jitmem_image_details){.eh_frame = table.address}));
        for (size_t i = 0; i < FUNCTIONS; i++)
            CHECK_POINTER(unwound_at((char *)code_of(i).base + 1), code_of(i).base);
        close_image();
        CHECK_POINTER(unwound_at((char *)code_of(0).base + 1), NULL);
    }
}

static void the_frames_of_discarded_code_are_passed_over(void)
{
    need_frames();
    open_image();
    const jitmem_image_part table = parts[JITMEM_RODATA];
    add_frame(table.write, table.address, (jitmem_block){NULL, SIZE}, false);
    add_frame(table.write, table.address, (jitmem_block){code_of(0).base, 0}, false);
    add_frame(table.write, table.address, code_of(1), false);
    CHECK_OK(jitmem_image_publish(image, &(jitmem_image_details){.eh_frame = table.address,
                                                                 .functions = functions,
                                                                 .function_count = FUNCTIONS}));
    CHECK_POINTER(unwound_at((char *)code_of(0).base + 1), NULL);
    CHECK_DESCRIBED(code_of(1).base, "second");
    close_image();
}

static void a_frame_that_is_cut_short_is_refused(void)
{
    need_frames();
    /* These leave half of the distance to the CIE, that distance, and half of the start too. */
    for (uint32_t length = 2; length <= 6; length += 2) {
        open_image();
        const jitmem_image_part table = parts[JITMEM_RODATA];
        add_frame(table.write, table.address, code_of(0), false);
        uint32_t *fde = (uint32_t *)table.write + 1 + *(uint32_t *)table.write / 4;
        fde[0] = length;
        fde[1] = length < 4 ? 0 : fde[1];
        fde[2] = fde[3] = 0;
        const jitmem_image_details details = {.eh_frame = table.address};
        CHECK_RESULT(jitmem_image_publish(image, &details), -ENOEXEC);
        CHECK_CONTAINS(jitmem_last_error(), ".eh_frame+0x");
        close_image();
    }
}

static void each_function_gets_the_lines_that_lie_in_it(void)
{
    const char same_name[] = "a.c";
    const jitmem_line lines[] = {{0, 1, "a.c"},
                                 {8, 2, same_name},
                                 {SIZE + 4, 3, "in no function"},
                                 {2 * SIZE + 4, 4, "b.c"},
                                 {3 * SIZE, 5, "past the end"}};
    open_image();
    functions[1].size = 4;
    CHECK_OK(jitmem_image_publish(image, &(jitmem_image_details){.functions = functions,
                                                                 .function_count = FUNCTIONS,
                                                                 .lines = lines,
                                                                 .line_count = COUNT(lines)}));
    CHECK_STRING(lines_at(code_of(0).base), "0=a.c:1 8=a.c:2 ");
    CHECK_STRING(lines_at(code_of(1).base), "");
    CHECK_STRING(lines_at(code_of(2).base), "4=b.c:4 ");
    close_image();
}

static void details_that_are_malformed_name_nothing(void)
{
    const jitmem_line nameless = {0, 1, ""};
    const jitmem_image_details wrong[] = {
        {.struct_size = 1},
        {.functions = functions, .function_count = FUNCTIONS, .lines = &nameless, .line_count = 1}};
    for (size_t i = 0; i < COUNT(wrong); i++) {
        open_image();
        CHECK_RESULT(jitmem_image_publish(image, &wrong[i]), -EINVAL);
        CHECK_NOT_FOUND(code_of(1).base);
        close_image();
    }
}

static jitmem_rtdyld *memory;
static void *context;
static jitmem_block text;

/* Two functions with frames, and one between them whose code was discarded. */
static void allocate_sections(void)
{
    need_frames();
    CHECK_OK(jitmem_rtdyld_new(TEST_NAME, 0, &memory));
    context = jitmem_rtdyld_create_context(memory);
    text.size = (size_t)FUNCTIONS * SIZE;
    text.base = jitmem_rtdyld_allocate_code(context, text.size, 0, 0, ".text");
    void *table = jitmem_rtdyld_allocate_data(context, TABLE_SIZE, 0, 1, ".eh_frame", true);
    CHECK(text.base && table);
    add_frame(table, table, part_of(text, 0, SIZE), true);
    add_frame(table, table, part_of(text, SIZE, 0), true);
    add_frame(table, table, part_of(text, (size_t)2 * SIZE, SIZE), true);
}

static void free_sections(void)
{
    jitmem_rtdyld_destroy(context);
    CHECK_NOT_FOUND(text.base);
    jitmem_rtdyld_free(memory);
}

static void a_function_is_named_with_the_size_in_its_frame(void)
{
    allocate_sections();
    CHECK(jitmem_rtdyld_allocate_data(context, 1, 0, 2, NULL, true));
    CHECK_INT(jitmem_rtdyld_finalize(context, NULL), 0);
    const jitmem_block last = part_of(text, (size_t)2 * SIZE, SIZE);
    CHECK_FOUND(last, "");
    CHECK_OK(jitmem_rtdyld_name(memory, last.base, "last"));
    CHECK_FOUND(last, "last");
    CHECK_FOUND(part_of(text, 0, SIZE), "");

    CHECK_RESULT(jitmem_rtdyld_name(memory, (char *)text.base + 1, "inside"), -ENOENT);
    CHECK_RESULT(jitmem_rtdyld_name(memory, (char *)text.base + SIZE, "frameless"), -ENOENT);
    CHECK_CONTAINS(jitmem_last_error(), "uwtable");
    free_sections();
}

static void a_function_that_the_program_has_described_can_be_renamed(void)
{
    allocate_sections();
    CHECK_INT(jitmem_rtdyld_finalize(context, NULL), 0);
    const jitmem_block first = part_of(text, 0, SIZE);
    CHECK_OK(jitmem_describe_code(jitmem_rtdyld_mapper(memory), first, full_details("old")));
    CHECK_OK(jitmem_rtdyld_name(memory, first.base, "new"));
    CHECK_FOUND(first, "new");
    free_sections();
}

static void only_its_own_memory_names_a_function(void)
{
    allocate_sections();
    CHECK_INT(jitmem_rtdyld_finalize(context, NULL), 0);
    jitmem_rtdyld *other;
    CHECK_OK(jitmem_rtdyld_new(TEST_NAME, 0, &other));
    CHECK_RESULT(jitmem_rtdyld_name(other, text.base, "name"), -EINVAL);
    CHECK_RESULT(jitmem_rtdyld_name(NULL, text.base, "name"), -EINVAL);
    CHECK_FOUND(part_of(text, 0, SIZE), "");
    jitmem_rtdyld_free(other);
    free_sections();
}

static void sections_that_are_never_finalized_have_no_functions(void)
{
    allocate_sections();
    CHECK_RESULT(jitmem_rtdyld_name(memory, text.base, "early"), -ENOENT);
    free_sections();
    CHECK_SIZE(mapping_count(TEST_NAME), 0);
}

static void damaged_frames_do_not_keep_the_code_from_running(void)
{
    allocate_sections();
    uint32_t *table = (void *)jitmem_rtdyld_allocate_data(context, 16, 0, 2, ".eh_frame", true);
    CHECK(table);
    table[0] = 12;
    table[1] = 100; /* the distance to a CIE that is not there */
    code_write(text.base, 42);
    CHECK_INT(jitmem_rtdyld_finalize(context, NULL), 0);
    CHECK_INT(code_run(text.base), 42);
    CHECK_FOUND(part_of(text, 0, SIZE), "");
    free_sections();
}

static void wrong_requests_of_runtime_dyld_are_refused(void)
{
    allocate_sections();
    jitmem_block block = text;
    CHECK_RESULT(jitmem_rtdyld_allocate_block(NULL, JITMEM_CODE, 1, READ_WRITE, &block), -EINVAL);
    CHECK_POINTER(block.base, NULL);
    CHECK_RESULT(jitmem_rtdyld_allocate_block(memory, JITMEM_CODE, 1, READ_WRITE, NULL), -EINVAL);
    CHECK_POINTER(jitmem_rtdyld_allocate_data(context, 1, 1U << 31, 0, ".eh_frame", true), NULL);
    CHECK_CONTAINS(jitmem_last_error(), "alignment");
    CHECK_RESULT(jitmem_rtdyld_new_with(TEST_NAME, 0, 0, NULL), -EINVAL);
    CHECK_POINTER(jitmem_rtdyld_mapper(NULL), NULL);
    jitmem_rtdyld_free(NULL);
    free_sections();
}

static const test_case cases[] = {
    CASE(an_images_frames_last_as_long_as_it_does),
    CASE(the_frames_of_discarded_code_are_passed_over),
    CASE(a_frame_that_is_cut_short_is_refused),
    CASE(each_function_gets_the_lines_that_lie_in_it),
    CASE(details_that_are_malformed_name_nothing),
    CASE(a_function_is_named_with_the_size_in_its_frame),
    CASE(a_function_that_the_program_has_described_can_be_renamed),
    CASE(only_its_own_memory_names_a_function),
    CASE(sections_that_are_never_finalized_have_no_functions),
    CASE(damaged_frames_do_not_keep_the_code_from_running),
    CASE(wrong_requests_of_runtime_dyld_are_refused),
};

TEST_MAIN(cases)
