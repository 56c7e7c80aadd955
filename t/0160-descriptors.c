/* The library's descriptors: few, not inherited, and never trusted. */
#include "lib/test.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAPPERS = 100 };

/* Allocates enough to need new mappings, and checks that they are sound and named. */
static void exercise(jitmem_mapper *mapper)
{
    for (size_t i = 0; i < 20; i++) {
        const jitmem_block block = new_block(mapper, i % 10 ? PAGE : 2 * MIB);
        CHECK_FILLED(block.base, block.size, 0);
        set_function(mapper, block, (int)i);
        CHECK_INT(shows_name(block.base, block.size, jitmem_mapper_name(mapper)),
                  backend_has_names());
    }
}

static void many_names_hold_few_descriptors(void)
{
    const descriptor_set before = descriptors_now();
    int opened[DESCRIPTOR_RANGE];
    jitmem_mapper *mappers[MAPPERS];
    for (size_t i = 0; i < MAPPERS; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "name-%zu", i);
        mappers[i] = new_named_mapper(name);
        new_function(mappers[i], 1);
        CHECK_AT_MOST(descriptors_since(&before, opened), 8);
    }
    exercise(mappers[0]);
    const size_t count = descriptors_since(&before, opened);
    CHECK_AT_MOST(count, 8);
    for (size_t i = 0; i < count; i++)
        CHECK_INT(fcntl(opened[i], F_GETFD), FD_CLOEXEC);
    for (size_t i = 0; i < MAPPERS; i++)
        jitmem_mapper_free(mappers[i]);
    CHECK_SIZE(descriptors_since(&before, opened), 0);
}

static void the_host_may_close_them(void)
{
    const descriptor_set before = descriptors_now();
    int opened[DESCRIPTOR_RANGE];
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block early = new_function(mapper, 5);
    for (int round = 0; round < 3; round++) {
        for (size_t count = descriptors_since(&before, opened); count > 0; count--)
            CHECK_SYSTEM(close(opened[count - 1]));
        exercise(mapper);
    }
    CHECK_INT(code_run(early.base), 5);
    jitmem_mapper_free(mapper);
}

static void check_reuse(bool allocate_afterwards)
{
    static const char text[] = "the host's data";
    FILE *file = tmpfile();
    CHECK(file != NULL);
    CHECK_INT(write(fileno(file), text, sizeof text), sizeof text);
    const descriptor_set before = descriptors_now();
    jitmem_mapper *mapper = new_mapper();
    new_function(mapper, 1);

    int reused[DESCRIPTOR_RANGE];
    const size_t count = descriptors_since(&before, reused);
    CHECK_INT(count > 0, backend_has_names());
    for (size_t i = 0; i < count; i++)
        CHECK_SYSTEM(dup2(fileno(file), reused[i]));
    if (allocate_afterwards)
        exercise(mapper);
    jitmem_mapper_free(mapper);

    for (size_t i = 0; i < count; i++) {
        char contents[2 * sizeof text];
        CHECK_INT(pread(reused[i], contents, sizeof contents, 0), sizeof text);
        CHECK_STRING(contents, text);
    }
    CHECK_SYSTEM(fclose(file));
}

static void the_host_may_reuse_them(void)
{
    check_reuse(true);
}

static void freeing_does_not_close_a_reused_one(void)
{
    check_reuse(false);
}

/* A daemon's stray printf must not land in the pages that every block starts from. */
static void closed_standard_streams_stay_harmless(void)
{
    CHECK_SYSTEM(close(STDIN_FILENO));
    CHECK_SYSTEM(close(STDOUT_FILENO));
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_block(mapper, PAGE);
    CHECK_INT(write(STDIN_FILENO, "stray", 5), -1);
    CHECK_INT(write(STDOUT_FILENO, "stray", 5), -1);
    CHECK_FILLED(block.base, block.size, 0);
    jitmem_mapper_free(mapper);
}

static void nothing_stays_in_dev_shm(void)
{
    private_shm(64 * MIB);
    jitmem_mapper *mapper = new_mapper();
    exercise(mapper);
    DIR *directory = opendir("/dev/shm");
    CHECK(directory != NULL);
    size_t entries = 0;
    while (readdir(directory))
        entries++;
    CHECK_SIZE(entries, 2); /* . and .. */
    closedir(directory);
    jitmem_mapper_free(mapper);
}

static void another_programs_shm_object_is_left_alone(void)
{
    private_shm(64 * MIB);
    const int file = open("/dev/shm/" TEST_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CHECK_INT(write(file, "theirs", 6), 6);
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block block = new_block(mapper, PAGE);
    CHECK_FILLED(block.base, block.size, 0);
    CHECK_INT(mapping_count(TEST_NAME) > 0, backend_has_names());
    jitmem_mapper_free(mapper);
    struct stat status;
    CHECK_SYSTEM(stat("/dev/shm/" TEST_NAME, &status));
    CHECK_INT(status.st_size, 6);
}

static const test_case cases[] = {
    CASE(many_names_hold_few_descriptors),
    CASE(the_host_may_close_them),
    CASE(the_host_may_reuse_them),
    CASE(freeing_does_not_close_a_reused_one),
    CASE(closed_standard_streams_stay_harmless),
    CASE(nothing_stays_in_dev_shm),
    CASE(another_programs_shm_object_is_left_alone),
};

TEST_MAIN(cases)
