/* A field that is set takes effect or is refused. t/0765 and t/0820 have the details and LLVM's. */
#include "lib/engines.h"

static void an_anchor_without_a_reach_is_within_a_displacement(void)
{
    /* Where the kernel would put a block by itself is far from one of these. */
    static char in_program;
    const void *const anchors[] = {&in_program, map_foreign(PAGE).base};
    for (size_t i = 0; i < COUNT(anchors); i++) {
        jitmem_mapper *mapper = NEW_MAPPER(.anchor = anchors[i]);
        CHECK_AT_MOST(distance_to(new_block(mapper, PAGE), anchors[i]), INT32_MAX);
        CHECK_AT_MOST(distance_to(new_block(mapper, 64 * MIB), anchors[i]), INT32_MAX);
        jitmem_mapper_free(mapper);
    }
}

static void a_flip_pool_refuses_huge_pages(void)
{
    const jitmem_pool_options options = {.flags = JITMEM_POOL_HUGE_PAGES,
                                         .strategy = JITMEM_STRATEGY_FLIP};
    jitmem_pool *pool;
    CHECK_RESULT(jitmem_pool_new(case_mapper(), &options, &pool), -EINVAL);
    CHECK_MESSAGE("JITMEM_POOL_HUGE_PAGES");
}

static void an_images_functions_need_their_count(void)
{
    jitmem_image_part parts[3] = {{.size = CODE_SIZE}};
    jitmem_image *image;
    CHECK_OK(jitmem_image_new(case_mapper(), parts, &image));
    const jitmem_image_function function = {parts[JITMEM_CODE].address, CODE_SIZE, "lost"};
    CHECK_RESULT(jitmem_image_publish(image, &(jitmem_image_details){.functions = &function}),
                 -EINVAL);
    CHECK_MESSAGE("function_count is 0");
    jitmem_image_free(image);
}

static void links_count_without_a_struct_size(void)
{
    const jitmem_input input = fixture("imports.o");
    jitmem_engine *provider = load("provider.o"), *user;
    CHECK_OK(jitmem_engine_load(&input, 1, &OPTIONS(.links = &provider, .link_count = 1), &user));
    CHECK_POINTER(*(void **)address_of(user, "imported_pointer"), address_of(provider, "imported"));
    jitmem_engine_free(user);
    finish(provider);
}

static void an_engines_empty_lists_are_named_if_imports_are_missing(void)
{
    const jitmem_binding binding = {NULL, NULL};
    const jitmem_resolver resolver = {NULL, NULL};
    jitmem_engine *none = NULL;
    CHECK_OK(LOAD_RESULT("tiny.o", .bindings = &binding, .links = &none));
    CHECK_RESULT(LOAD_RESULT("imports.o", .bindings = &binding), -ENOENT);
    CHECK_MESSAGE("imported", "binding_count is 0");
    CHECK_RESULT(LOAD_RESULT("imports.o", .links = &none), -ENOENT);
    CHECK_MESSAGE("imported", "link_count is 0");
    CHECK_RESULT(
        LOAD_RESULT("imports.o", .flags = JITMEM_ENGINE_NO_PROCESS, .resolvers = &resolver),
        -ENOENT);
    CHECK_MESSAGE("imported", "resolver_count is 0");
    finish(NULL);
}

static const test_case cases[] = {
    CASE(an_anchor_without_a_reach_is_within_a_displacement),
    CASE(a_flip_pool_refuses_huge_pages),
    CASE(an_images_functions_need_their_count),
    CASE(links_count_without_a_struct_size),
    CASE(an_engines_empty_lists_are_named_if_imports_are_missing),
};

TEST_MAIN(cases)
