/* The experiments behind jitmem probe. Each has a process to itself, so none cleans up. */
#include "cli/trials.h"

#include "mapper/dual.h"
#include "mapper/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jitmem/pool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define NAME "jitmem-probe"

enum { ANSWER = 42 };

const char *trial_strategy;

static int write_sample(uintptr_t address)
{
    if (!jm_sample_write(jm_pointer(address), ANSWER))
        return jm_fail(-ENOTSUP, "the probe has no machine code for this processor; add a sample "
                                 "to src/arch");
    return 0;
}

static int run_sample(uintptr_t address)
{
    jm_sync_code(address, JM_SAMPLE_SIZE);
    if (jm_sample_call(address) != ANSWER)
        return jm_fail(-EIO,
                       "the code gave a wrong result; report this, with the processor's name");
    return 0;
}

static int refused(int error)
{
    return jm_fail(error, "%s", error == -ENOMEM ? jm_why_no_memory() : jm_why_no_exec());
}

static int write_block(unsigned flags, unsigned prot, jitmem_mapper **mapper, jitmem_block *block)
{
    jitmem_mapper_options options = {.struct_size = sizeof options, .flags = flags};
    int error = jitmem_mapper_new(NAME, &options, mapper);
    if (!error)
        error = jitmem_allocate(*mapper, JITMEM_CODE, JM_SAMPLE_SIZE, NULL, prot, block);
    return error ? error : write_sample((uintptr_t)block->base);
}

static int run_in_block(unsigned flags, jitmem_block *block)
{
    jitmem_mapper *mapper;
    int error = write_block(flags, JM_READ_WRITE, &mapper, block);
    if (!error)
        error = jitmem_protect(mapper, *block, JM_READ_EXEC);
    return error ? error : run_sample((uintptr_t)block->base);
}

static int try_library(void)
{
    jitmem_block block;
    return run_in_block(0, &block);
}

static int try_names(void)
{
    jitmem_block block;
    int error = run_in_block(JITMEM_REQUIRE_NAME, &block);
    if (error)
        return error;
    while (jm_descriptor_close_oldest()) /* the last descriptor is needed for the list */
        continue;
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        return jm_fail(-ENOENT, "/proc/self/maps cannot be read (%s); mount /proc",
                       strerror(errno));
    bool shown = false;
    for (char line[512]; !shown && fgets(line, sizeof line, maps);) {
        char *rest;
        uintmax_t start = strtoumax(line, &rest, 16);
        uintmax_t end = strtoumax(rest + 1, NULL, 16);
        shown = start <= (uintptr_t)block.base && (uintptr_t)block.base < end && strstr(line, NAME);
    }
    fclose(maps);
    return shown ? 0
                 : jm_fail(-ENOENT, "/proc/self/maps does not show the name; run on the kernel "
                                    "itself, without an emulator or sandbox in between");
}

static int flip_and_run(uintptr_t address)
{
    int error = jm_set_protection(address, jitmem_page_size(), JM_READ_EXEC);
    return error ? refused(error) : run_sample(address);
}

/* A policy may tell anonymous pages from a block's, which are a file's if they have a name. */
static int try_flip(void)
{
    jitmem_mapper *mapper;
    jitmem_block block;
    uintptr_t address;
    int error = jm_map(&address, jitmem_page_size(), JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0);
    error = error ? refused(error) : write_sample(address);
    if (!error)
        error = flip_and_run(address);
    if (!error)
        error = write_block(0, JM_READ_WRITE, &mapper, &block);
    return error ? error : flip_and_run((uintptr_t)block.base);
}

/* With anonymous copies ruled out, only a file will do. */
static int try_remap(void)
{
    jitmem_mapper *mapper;
    jitmem_block block;
    int error = write_block(0, JM_READ_WRITE, &mapper, &block);
    if (error)
        return error;
    jm_exec_refusals.anonymous = -EPERM;
    uintptr_t address = (uintptr_t)block.base;
    const jm_replacement job = {.range = jm_bounds_of(address, block.size), .prot = JM_READ_EXEC};
    error = jm_replace(jm_blocks_find(mapper, address, 1), job);
    if (error)
        return jm_fail(error, "%s", jm_why_no_name(mapper, error));
    return run_sample(address);
}

static int try_dual(void)
{
    jitmem_mapper *mapper;
    int error = jitmem_mapper_new(NAME, NULL, &mapper);
    if (error)
        return error;
    error = jm_dual_check(mapper, &(jm_needs){0});
    return error ? jm_fail(error, "%s", jm_why_no_dual(mapper, error)) : 0;
}

/* A policy may let a block start out that way, and not let it return once it has been written. */
static int try_write_exec(void)
{
    const unsigned all = JM_READ_WRITE | JITMEM_EXEC;
    jitmem_mapper *mapper;
    jitmem_block block;
    int error = write_block(JITMEM_ALLOW_WX, all, &mapper, &block);
    if (!error)
        error = jitmem_protect(mapper, block, JM_READ_WRITE);
    if (!error)
        error = jitmem_protect(mapper, block, all);
    return error ? error : run_sample((uintptr_t)block.base);
}

static int try_pool(void)
{
    jitmem_mapper *mapper;
    jitmem_pool *pool;
    unsigned char code[JM_SAMPLE_SIZE];
    void *exec;
    int error = jitmem_mapper_new(NAME, NULL, &mapper);
    if (!error)
        error = jitmem_pool_new(mapper, NULL, &pool);
    if (!error)
        error = write_sample((uintptr_t)code);
    if (!error)
        error = jitmem_pool_add(pool, code, sizeof code, NULL, &exec);
    if (error)
        return error;
    static const char *const words[] = {[JITMEM_STRATEGY_DUAL] = "dual",
                                        [JITMEM_STRATEGY_FLIP] = "flip",
                                        [JITMEM_STRATEGY_REPLACE] = "replace"};
    trial_strategy = words[jitmem_pool_strategy(pool)];
    return run_sample((uintptr_t)exec);
}

const trial trials[] = {
    {"code", "the library runs generated code", try_library},
    {"pool", "a pool runs generated code", try_pool},
    {"names", "its memory shows the mapper's name", try_names},
    {"flip", "written pages can be made executable", try_flip},
    {"seal", "code can be written to a file and mapped", try_remap},
    {"dual", "code can be written through a second view", try_dual},
    {"wx", "pages can be writable and executable at once", try_write_exec},
};
const size_t trial_count = sizeof trials / sizeof trials[0];

#if defined CAN_BUILD_MEMFD || defined CAN_BUILD_SHM
static bool can_hold_code(int file)
{
    uintptr_t address;
    return file >= 0 && jm_file_grow(file, 0, jitmem_page_size(), true) == 0 &&
           jm_map(&address, jitmem_page_size(), JM_READ_EXEC, JM_ANYWHERE, file, 0) == 0;
}
#endif

/* A backend with names that this system allows, or NULL. */
static const char *allowed_backend(void)
{
#ifdef CAN_BUILD_MEMFD
    int memfd;
    if (jm_file_open_memory(NAME, &memfd) == 0 && can_hold_code(memfd))
        return "memfd";
#endif
#ifdef CAN_BUILD_SHM
    char path[sizeof NAME + 16];
    snprintf(path, sizeof path, "/" NAME ".%u", jm_process_id());
    int file = shm_open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (file >= 0 && shm_unlink(path) == 0 && can_hold_code(file))
        return "shm";
#endif
    return NULL;
}

/* The library does not know whether another backend would fare better. Here we can try. */
void trial_improve_remedy(void)
{
    const jm_backend *backend = jm_backend_get();
    const char *text = jitmem_last_error(), *refusal = strstr(text, backend->why_refused);
    if (!refusal)
        return;
    const char *other = allowed_backend();
    if (backend->open) {
        if (other && strcmp(other, backend->name) != 0)
            jitmem_set_error("%s, or configure jitmem --with-backend=%s", text, other);
        return;
    }
    int cause = (int)(refusal + strcspn(refusal, ";") - text);
    const char *policy = other ? NULL : jm_why_no_code_in_files();
    if (other)
        jitmem_set_error("%.*s; configure jitmem --with-backend=%s", cause, text, other);
    else if (policy)
        jitmem_set_error("%.*s, and %s, and configure jitmem --with-backend=memfd", cause, text,
                         policy);
#ifdef CAN_BUILD_MEMFD
    else
        jitmem_set_error(
            "%.*s, and the others are refused their files; allow memfd_create and code "
            "in its files, and configure jitmem --with-backend=memfd",
            cause, text);
#endif
}
