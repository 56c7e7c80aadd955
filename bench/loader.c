/* The loaders that need only libc, and what all loaders share. */
#include "loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static loaded engine_load(void *mapper, const jitmem_input *input)
{
    const jitmem_engine_options options = {.struct_size = sizeof options, .mapper = mapper};
    jitmem_engine *engine = NULL;
    void *entry = NULL;
    CHECK_OK(jitmem_engine_load(input, 1, &options, &engine));
    CHECK_OK(jitmem_engine_lookup(engine, ENTRY, &entry));
    return (loaded){engine, entry};
}

static void engine_unload(void *engine)
{
    jitmem_engine_free(engine);
}

loader engine_loader(jitmem_mapper *mapper)
{
    return (loader){engine_load, engine_unload, mapper};
}

static loaded dlopen_load(void *shared, const jitmem_input *input)
{
    (void)shared;
    void *library = dlopen(input->name, RTLD_NOW);
    if (!library)
        FAIL("%s", dlerror());
    return (loaded){library, dlsym(library, ENTRY)};
}

static void dlopen_unload(void *library)
{
    CHECK_INT(dlclose(library), 0);
}

loader dlopen_loader(void)
{
    return (loader){dlopen_load, dlopen_unload, NULL};
}

bool engine_is_supported(void)
{
    const jitmem_input input = map_input("bench/tiny.o");
    const jitmem_engine_options options = {.struct_size = sizeof options,
                                           .flags = JITMEM_ENGINE_LINK_ONLY};
    jitmem_engine *engine = NULL;
    const int status = jitmem_engine_load(&input, 1, &options, &engine);
    jitmem_engine_free(engine);
    unmap_input(input);
    return status != -ENOTSUP;
}

jitmem_input map_input(const char *path)
{
    const int file = open(path, O_RDONLY);
    if (file < 0)
        FAIL("cannot open %s: %s", path, strerror(errno));
    struct stat status;
    CHECK_SYSTEM(fstat(file, &status));
    const size_t size = (size_t)status.st_size;
    const void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    CHECK(data != MAP_FAILED);
    close(file);
    return (jitmem_input){path, data, size};
}

void unmap_input(jitmem_input input)
{
    CHECK_SYSTEM(munmap((void *)input.data, input.size));
}

void call_and_check(loaded code)
{
    CHECK(code.entry);
    CHECK_INT(((int (*)(int))(uintptr_t)code.entry)(100), 5050);
}
