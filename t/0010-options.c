/* The conventions of the interface: growing structs, bad arguments and the last error. */
#include "lib/test.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void library_describes_itself(void)
{
    CHECK(backend_is(jitmem_backend()) || (backend_is("memfd") && !system_has(ANONYMOUS_CODE)));
    char version[32];
    (void)snprintf(version, sizeof version, "%d.%d.%d", JITMEM_VERSION_MAJOR, JITMEM_VERSION_MINOR,
                   JITMEM_VERSION_PATCH);
    CHECK_STRING(jitmem_version(), version);
    CHECK_SIZE(jitmem_page_size(), (size_t)sysconf(_SC_PAGESIZE));
}

/* Makes a mapper and tells, by the result of a two-page allocation, whether it took a limit. */
static int allocate_with(const jitmem_mapper_options *options)
{
    jitmem_mapper *mapper = NULL;
    jitmem_block block;
    CHECK_OK(jitmem_mapper_new("options", options, &mapper));
    const int result = jitmem_allocate(mapper, JITMEM_CODE, 2 * PAGE, NULL, READ_WRITE, &block);
    jitmem_mapper_free(mapper);
    return result;
}

static void check_refused(const jitmem_mapper_options *options)
{
    char stale = 0;
    jitmem_mapper *mapper = (jitmem_mapper *)&stale;
    CHECK_RESULT(jitmem_mapper_new("options", options, &mapper), -EINVAL);
    CHECK_POINTER(mapper, NULL);
}

static void smaller_options_are_refused(void)
{
    for (size_t size = 1; size < sizeof(jitmem_mapper_options); size++) {
        check_refused(&(jitmem_mapper_options){.struct_size = size});
        CHECK_CONTAINS(jitmem_last_error(), "struct_size");
    }
}

/* A struct_size that was never set may hold anything. */
static void sizes_that_no_struct_has_are_refused(void)
{
    const size_t sizes[] = {sizeof(jitmem_mapper_options) + 1, MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        check_refused(&(jitmem_mapper_options){.struct_size = sizes[i]});
        CHECK_CONTAINS(jitmem_last_error(), "set it to the sizeof");
    }
}

static void size_zero_is_the_whole_struct(void)
{
    CHECK_RESULT(allocate_with(&(jitmem_mapper_options){.limit = PAGE}), -ENOMEM);
    CHECK_OK(allocate_with(&(jitmem_mapper_options){0}));
}

static void larger_options_need_a_zero_tail(void)
{
    struct {
        jitmem_mapper_options known;
        char tail[32];
    } future = {{.struct_size = sizeof future, .limit = PAGE}, {0}};
    CHECK_RESULT(allocate_with(&future.known), -ENOMEM);
    for (size_t i = 0; i < sizeof future.tail; i++) {
        future.tail[i] = 1;
        check_refused(&future.known);
        future.tail[i] = 0;
    }
}

static void unknown_protections_and_purposes_are_refused(void)
{
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block live = new_block(mapper, PAGE);
    jitmem_block block;
    for (unsigned bit = JITMEM_EXEC << 1; bit; bit <<= 1) {
        CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, 1, NULL, bit, &block), -EINVAL);
        CHECK_RESULT(jitmem_protect(mapper, live, bit | JITMEM_READ), -EINVAL);
    }
    static const int purposes[] = {-1, JITMEM_RWDATA + 1, 1000};
    for (size_t i = 0; i < COUNT(purposes); i++)
        CHECK_RESULT(jitmem_allocate(mapper, (jitmem_purpose)purposes[i], 1, NULL, 0, &block),
                     -EINVAL);
    CHECK(can_write(live.base));
    CHECK_SIZE(stats_of(mapper).live_blocks, 1);
    jitmem_mapper_free(mapper);
}

static void null_arguments_are_refused(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_block block = new_block(mapper, PAGE);
    jitmem_mapper_stats stats = {.struct_size = sizeof stats};
    CHECK_RESULT(jitmem_mapper_new("null", NULL, NULL), -EINVAL);
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, 1, NULL, READ_WRITE, NULL), -EINVAL);
    CHECK_RESULT(jitmem_protect(NULL, block, JITMEM_READ), -EINVAL);
    CHECK_RESULT(jitmem_release(NULL, &block), -EINVAL);
    CHECK_RESULT(jitmem_release(mapper, NULL), -EINVAL);
    CHECK_RESULT(jitmem_mapper_get_stats(NULL, &stats), -EINVAL);
    CHECK_RESULT(jitmem_mapper_get_stats(mapper, NULL), -EINVAL);
    CHECK_RESULT(jitmem_mapper_trim(NULL), -EINVAL);
    CHECK_RESULT(jitmem_allocate(NULL, JITMEM_CODE, 1, NULL, READ_WRITE, &block), -EINVAL);
    CHECK_POINTER(block.base, NULL);
    CHECK_POINTER(jitmem_mapper_name(NULL), NULL);
    jitmem_mapper_free(NULL);
    jitmem_mapper_free(mapper);
}

static void *fail_in_thread(void *unused)
{
    CHECK_STRING(jitmem_last_error(), "");
    CHECK_RESULT(jitmem_mapper_trim(NULL), -EINVAL);
    return unused;
}

static void last_error_is_the_threads_latest_failure(void)
{
    CHECK_STRING(jitmem_last_error(), "");
    jitmem_mapper *mapper = new_mapper();
    jitmem_block block;
    CHECK_RESULT(jitmem_allocate(mapper, JITMEM_CODE, SIZE_MAX, NULL, 0, &block), -ENOMEM);
    char first[1024] = "";
    strncpy(first, jitmem_last_error(), sizeof first - 1);
    CHECK(!strchr(first, '\n'));

    pthread_t thread;
    CHECK_INT(pthread_create(&thread, NULL, fail_in_thread, NULL), 0);
    CHECK_INT(pthread_join(thread, NULL), 0);
    new_function(mapper, 1);
    CHECK_STRING(jitmem_last_error(), first);

    CHECK_RESULT(jitmem_release(mapper, NULL), -EINVAL);
    CHECK(strcmp(jitmem_last_error(), first) != 0);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(library_describes_itself),
    CASE(smaller_options_are_refused),
    CASE(sizes_that_no_struct_has_are_refused),
    CASE(size_zero_is_the_whole_struct),
    CASE(larger_options_need_a_zero_tail),
    CASE(unknown_protections_and_purposes_are_refused),
    CASE(null_arguments_are_refused),
    CASE(last_error_is_the_threads_latest_failure),
};

TEST_MAIN(cases)
