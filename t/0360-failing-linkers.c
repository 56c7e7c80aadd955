/* Every system call and allocation of the memory for other linkers fails in its turn. */
#include "failing/sweep.h"

enum { IMAGES = 2, ANSWER = 42 };

static void *entries[IMAGES];

static void survivors(void)
{
    for (size_t i = 0; i < IMAGES; i++)
        if (entries[i])
            CHECK_INT(code_run(entries[i]), ANSWER);
}

/* An image is published only once, so another try starts with a new one. */
static int build_image(jitmem_mapper *mapper, jitmem_image **image, void **entry)
{
    jitmem_image_part parts[] = {{.size = CODE_SIZE, .alignment = 16}, {.size = 8}, {.size = 8}};
    int error = jitmem_image_new(mapper, parts, image);
    if (error)
        return error;
    code_write(parts[JITMEM_CODE].write, ANSWER);
    const jitmem_image_function function = {parts[JITMEM_CODE].address, CODE_SIZE, "answer"};
    error = jitmem_image_publish(
        *image, &(jitmem_image_details){.functions = &function, .function_count = 1});
    if (error) {
        jitmem_image_free(*image);
        *image = NULL;
    } else {
        *entry = parts[JITMEM_CODE].address;
    }
    return error;
}

static void build_images(void)
{
    jitmem_mapper *mapper = STEP_MAPPER(0);
    if (!mapper)
        return;
    jitmem_image *images[IMAGES] = {0};
    for (size_t i = 0; i < IMAGES; i++)
        (void)STEP(build_image(mapper, &images[i], &entries[i]));
    survivors();
    for (size_t i = 0; i < IMAGES; i++) {
        entries[i] = NULL;
        jitmem_image_free(images[i]);
    }
    end_mapper(mapper);
}

/* LLVM's callbacks have no error codes. The sweep still checks their messages. */
static int create_context(jitmem_rtdyld *memory, void **context)
{
    *context = jitmem_rtdyld_create_context(memory);
    return *context ? 0 : -ENOMEM;
}

static int allocate_code(void *context, uint8_t **code)
{
    *code = jitmem_rtdyld_allocate_code(context, CODE_SIZE, 0, 0, ".text");
    return *code ? 0 : -ENOMEM;
}

static int finalize(void *context)
{
    return jitmem_rtdyld_finalize(context, NULL) == 0 ? 0 : -ENOMEM;
}

static void link_sections(jitmem_rtdyld *memory)
{
    void *context;
    if (!STEP(create_context(memory, &context)))
        return;
    for (size_t i = 0; i < IMAGES; i++) {
        uint8_t *code;
        if (!STEP(allocate_code(context, &code)))
            break;
        code_write(code, ANSWER);
        if (STEP(finalize(context)))
            entries[i] = code;
    }
    survivors();
    for (size_t i = 0; i < IMAGES; i++)
        entries[i] = NULL;
    jitmem_rtdyld_destroy(context);
}

static void serve_runtime_dyld(void)
{
    jitmem_rtdyld *memory;
    if (!STEP(jitmem_rtdyld_new(sweep_name(), 0, &memory)))
        return;
    link_sections(memory);
    jitmem_rtdyld_free(memory);
}

static void images_are_made_and_published(void)
{
    sweep(build_images, survivors);
}

static void sections_are_allocated_and_finalized(void)
{
    sweep(serve_runtime_dyld, survivors);
}

static const test_case cases[] = {
    CASE_IF(images_are_made_and_published, can_be_struck),
    CASE_IF(sections_are_allocated_and_finalized, can_be_struck),
};

TEST_MAIN(cases, VARIANTS(fault_modes))
