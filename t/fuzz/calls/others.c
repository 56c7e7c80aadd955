/* The steps of main.c that keep nothing: images, LLVM's callbacks, write views and many patches. */
#include "calls.h"

#include <string.h>

static size_t choose_alignment(void)
{
    return rarely() ? 24 : (size_t)1 << choose(14);
}

static bool is_sound(size_t alignment)
{
    return !(alignment & (alignment - 1));
}

void step_image(void)
{
    jitmem_mapper *own = rarely() ? NULL : new_named_mapper(MAPPER_NAME);
    jitmem_image_part parts[3];
    bool are_sound = own;
    for (size_t i = 0; i < COUNT(parts); i++) {
        parts[i] = (jitmem_image_part){.size = CODE_SIZE + 64 * choose(256),
                                       .alignment = 4 * choose_alignment()};
        are_sound &= is_sound(parts[i].alignment);
    }
    jitmem_image *image;
    if (EXPECT(jitmem_image_new(own, parts, &image), are_sound ? 0 : -EINVAL)) {
        const int value = fresh_value();
        code_write(parts[JITMEM_CODE].write, value);
        const jitmem_image_function function = {parts[JITMEM_CODE].address, 1 + 64 * choose(256),
                                                "linked"};
        const bool fits = function.size <= parts[JITMEM_CODE].size;
        jitmem_code_info info = {.struct_size = sizeof info};
        if (EXPECT(jitmem_image_publish(
                       image, &(jitmem_image_details){.functions = &function, .function_count = 1}),
                   fits ? 0 : -EINVAL))
            CHECK_INT(code_run(function.start), value);
        CHECK_INT(jitmem_find_code(function.start, &info), fits ? 0 : -ENOENT);
    }
    jitmem_image_free(image);
    jitmem_mapper_free(own);
}

void step_callbacks(void)
{
    jitmem_rtdyld *memory;
    if (!EXPECT(jitmem_rtdyld_new(MAPPER_NAME, 0, &memory), 0))
        return;
    void *context = jitmem_rtdyld_create_context(memory);
    const int value = fresh_value();
    const unsigned alignment = 4U << choose(12);
    const size_t size = 64 * choose(256);
    uint8_t *code = jitmem_rtdyld_allocate_code(context, CODE_SIZE + size, alignment, 0, ".text");
    uint8_t *data =
        jitmem_rtdyld_allocate_data(context, size, alignment, 1, ".data", (int)choose(2));
    CHECK(code && data && ((uintptr_t)code | (uintptr_t)data) % alignment == 0);
    code_write(code, value);
    memset(data, 1, size);
    char *message = NULL;
    CHECK_INT(jitmem_rtdyld_finalize(context, &message), 0);
    CHECK_INT(code_run(code), value);
    jitmem_rtdyld_free(memory);
    jitmem_rtdyld_destroy(context);
}

void step_views(void)
{
    jitmem_mapper *mapper = new_named_mapper(MAPPER_NAME);
    const jitmem_block_options options = {.struct_size = sizeof options,
                                          .alignment = choose_alignment()};
    const size_t offset = 64 * choose(256);
    int value = fresh_value();
    jitmem_span span;
    if (EXPECT(jitmem_allocate_dual(mapper, offset + CODE_SIZE, &options, &span),
               is_sound(options.alignment) ? 0 : -EINVAL)) {
        code_write((char *)span.write + offset, value);
        EXPECT(jitmem_sync((jitmem_block){span.exec, span.size}), 0);
        CHECK_INT(code_run((char *)span.exec + offset), value);
    }
    jitmem_pool *pool;
    unsigned char code[CODE_SIZE] = {0};
    EXPECT(jitmem_pool_new(mapper,
                           &(jitmem_pool_options){.struct_size = sizeof(jitmem_pool_options),
                                                  .flags = JITMEM_POOL_WRITE_VIEW},
                           &pool),
           0);
    EXPECT(jitmem_pool_reserve(pool, offset + CODE_SIZE, &span), 0);
    code_write(span.write, value);
    EXPECT(jitmem_pool_commit_with(pool, &span, span.size, &(jitmem_code_details){.cfi = ""}), 0);
    const int patched = fresh_value();
    const jitmem_patch patches[] = {{span.exec, code, code_write(code, patched)},
                                    {(char *)span.exec + CODE_SIZE + 64 * choose(256), code, 1}};
    if (EXPECT(jitmem_pool_patch_many(pool, patches, 2),
               (char *)patches[1].at < (char *)span.exec + span.size ? 0 : -EINVAL))
        value = patched;
    CHECK_INT(code_run(span.exec), value);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}
