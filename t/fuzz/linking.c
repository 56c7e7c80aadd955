/* Links a fuzzer's input, which must end in a sound engine or a message, and leave nothing. */
#include "linking.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILES = 4, ENGINES_WITH_BLOCKS = 4 };

static size_t tried, linked;

/* The first one's next engine gets a block. The second has a crowd, so its next shares pages. */
static jitmem_mapper *mappers[2];
static jitmem_engine *crowd[ENGINES_WITH_BLOCKS];

static void free_crowd(void)
{
    for (size_t i = 0; i < COUNT(crowd); i++)
        jitmem_engine_free(crowd[i]);
}

/* A run in which nothing links has tested only the first checks, so run.sh wants to know. */
static void end_run(void)
{
    free_crowd();
    fprintf(stderr, "linked %zu of %zu inputs\n", linked, tried);
}

/* Each file gets a heap block of its own, so that a read past its end shows. */
static size_t split(const uint8_t *data, size_t size, jitmem_input files[MOST_FILES])
{
    for (size_t count = 1;; count++) {
        const uint8_t *next =
            count < MOST_FILES ? memmem(data, size, SEPARATOR, strlen(SEPARATOR)) : NULL;
        const size_t length = next ? (size_t)(next - data) : size;
        char *copy = malloc(1 + length); /* at an odd address */
        CHECK(copy != NULL);
        files[count - 1] = (jitmem_input){"victim", memcpy(copy + 1, data, length), length};
        if (!next)
            return count;
        data += length + strlen(SEPARATOR);
        size -= length + strlen(SEPARATOR);
    }
}

static void prepare_mappers(void)
{
    if (!mappers[0]) {
        CHECK_INT(atexit(end_run), 0);
        for (size_t i = 0; i < COUNT(mappers); i++)
            mappers[i] = NEW_MAPPER(.limit = 16 * MIB);
    }
    free_crowd();
    for (size_t i = 0; i < COUNT(crowd); i++) {
        const jitmem_input empty = {NULL, "!<arch>\n", strlen("!<arch>\n")};
        const jitmem_engine_options options = {.mapper = mappers[1]};
        CHECK_OK(jitmem_engine_load(&empty, 1, &options, &crowd[i]));
        forget_link();
    }
}

/* So that a damaged name does not end the load early. The two addresses lie far apart. */
static void *resolve_anything(void *is_far, const char *name)
{
    static int datum;
    if (!*name)
        return NULL;
    return is_far && strlen(name) % 2 ? (void *)((uintptr_t)&datum ^ (UINTPTR_MAX >> 24))
           : strlen(name) % 3         ? &datum
                                      : (void *)resolve_anything;
}

static void check_refusal(int error)
{
    const char *text = jitmem_last_error();
    if (error == -ENOEXEC || error == -ENOTSUP || error == -EEXIST || error == -ERANGE)
        CHECK_CONTAINS(text, "victim");
    else if (error == -ENOENT)
        CHECK_CONTAINS(text, "unresolved");
    else if (error == -ENOMEM || error == -E2BIG)
        CHECK_CONTAINS(text, "limit");
    else
        CHECK_OK(error);
}

void link_files(const uint8_t *data, size_t size, const char *required)
{
    static const char *const exported[] = {"add"};
    if (size == 0)
        return;
    if (tried % 1024 == 0) /* arenas stay as long as the crowd does, and would fill the limit */
        prepare_mappers();
    const unsigned switches = data[0];
    jitmem_input files[MOST_FILES];
    const size_t count = split(data + 1, size - 1, files);
    const jitmem_resolver resolver = {resolve_anything, switches & FAR_IMPORTS ? files : NULL};
    const jitmem_engine_options options = {
        .flags = JITMEM_ENGINE_LINK_ONLY |
                 (switches & WHOLE_ARCHIVES ? JITMEM_ENGINE_WHOLE_ARCHIVES : 0) |
                 (switches & KEEP_INPUTS ? JITMEM_ENGINE_KEEP_INPUTS : 0),
        .mapper = mappers[(switches & IN_SHARED_PAGES) != 0],
        .exported = exported,
        .exported_count = (switches & WITH_EXPORT) != 0,
        .resolvers = &resolver,
        .resolver_count = !(switches & WITHOUT_RESOLVER),
        .required = &required,
        .required_count = required != NULL};
    want_processor(switches);
    jitmem_set_error("%s", "");

    jitmem_engine *engine = NULL;
    const int error = jitmem_engine_load(files, count, &options, &engine);
    tried++;
    linked += !error;
    CHECK_INT(engine != NULL, !error);
    if (error) {
        check_refusal(error);
    } else {
        CHECK_STRING(jitmem_last_error(), "");
        check_linked(engine);
    }
    jitmem_engine_free(engine);
    if (!(switches & IN_SHARED_PAGES))
        CHECK_SIZE(stats_of(options.mapper).live_blocks, 0);
    forget_link();
    for (size_t i = 0; i < count; i++)
        free((char *)files[i].data - 1);
}

/* A file whose bytes have moved hardly ever passes the first checks, so most changes move none. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned first_seed)
{
    enum { WINDOW = 16 };
    uint64_t seed = first_seed;
    const size_t kind = random_below(&seed, 8);
    if (kind == 0 || size < 2 * (size_t)WINDOW)
        return LLVMFuzzerMutate(data, size, most);
    uint8_t *at = data + random_below(&seed, size - WINDOW);
    if (kind == 1) /* most indexes and types are small numbers */
        *at = (uint8_t)random_below(&seed, 48);
    else if (kind == 2)
        data[0] ^= (uint8_t)(1U << random_below(&seed, 8));
    else
        LLVMFuzzerMutate(at, kind == 3 ? WINDOW : kind - 3, kind == 3 ? WINDOW : kind - 3);
    return size;
}
