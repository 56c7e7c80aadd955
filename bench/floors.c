/*
 * What the kernel alone costs for the work in which a peer is ahead or close: the system calls and
 * page faults that a guarantee needs, with no library around them, over the same peer.
 */
#include "asmjit.h"
#include "xla.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#if defined CAN_BUILD_MEMFD && defined HAVE_ASMJIT && defined MADV_POPULATE_WRITE

enum { ROUNDS = 1000, SECTIONS = 3, SMALLEST = 32, LARGEST = 1024, ALIGNMENT = 64 };

typedef struct job {
    bool is_peer;
    size_t count;
} job;

/* The limit keeps SIGXFSZ away, and the seal keeps a child of fork from writing. */
static int open_sealed_file(size_t size)
{
    struct rlimit limit;
    const int file = memfd_create(TEST_NAME, MFD_ALLOW_SEALING);
    CHECK_SYSTEM(getrlimit(RLIMIT_FSIZE, &limit));
    CHECK_SYSTEM(ftruncate(file, (off_t)size));
    CHECK_SYSTEM(fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_WRITE));
    return file;
}

/* The host may have closed a descriptor that is kept between calls. */
static int checked(int file)
{
    struct stat status;
    CHECK_SYSTEM(fstat(file, &status));
    return file;
}

static void live_one_executable(const job *self)
{
    static const int protections[] = {PROT_READ | PROT_EXEC, PROT_READ};
    void *blocks[SECTIONS] = {NULL};
    const int file = self->is_peer ? -1 : open_sealed_file(PAGE);
    for (size_t index = 0; index < self->count; index++) {
        blocks[index] =
            self->is_peer ? xla_allocate((jitmem_purpose)index, PAGE, NULL)
                          : mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, checked(file), 0);
        code_write(blocks[index], 1);
        if (index < COUNT(protections))
            CHECK_SYSTEM(mprotect(blocks[index], PAGE, protections[index]));
    }
    CHECK_INT(code_run(blocks[0]), 1);
    for (size_t index = 0; index < self->count; index++)
        CHECK_SYSTEM(munmap(blocks[index], PAGE));
    if (!self->is_peer)
        close(checked(file));
}

static double executables_round(void *state)
{
    const double start = seconds_now();
    for (size_t round = 0; round < ROUNDS; round++)
        live_one_executable(state);
    return seconds_now() - start;
}

static size_t next_size(uint64_t *seed)
{
    return SMALLEST + random_below(seed, LARGEST - SMALLEST + 1);
}

static size_t padded(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static unsigned char code[LARGEST];

static double fill_asmjit(size_t count)
{
    uint64_t seed = 1;
    const double start = seconds_now();
    asmjit_peer *peer = asmjit_new(true);
    for (size_t index = 0; index < count; index++)
        CHECK_INT(code_run(asmjit_add(peer, code, next_size(&seed))), 1);
    const double seconds = seconds_now() - start;
    asmjit_free(peer);
    return seconds;
}

/* It knows beforehand how much will come, and gets all its pages in one call. */
static double fill_bare_mapping(size_t count)
{
    uint64_t seed = 1;
    size_t size = 0;
    for (size_t index = 0; index < count; index++)
        size += padded(next_size(&seed));
    seed = 1;
    const double start = seconds_now();
    const int file = memfd_create(TEST_NAME, 0);
    CHECK_SYSTEM(ftruncate(file, (off_t)size));
    char *alias = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    char *view = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    close(file);
    CHECK_SYSTEM(madvise(alias, size, MADV_POPULATE_WRITE));
    for (size_t offset = 0, next; offset < size; offset += padded(next)) {
        next = next_size(&seed);
        memcpy(alias + offset, code, next);
        __builtin___clear_cache(view + offset, view + offset + next);
        CHECK_INT(code_run(view + offset), 1);
    }
    const double seconds = seconds_now() - start;
    munmap(alias, size);
    munmap(view, size);
    return seconds;
}

static double filling_round(void *state)
{
    const job *self = state;
    double seconds = 0;
    code_write(code, 1);
    for (size_t done = 0; done < 10 * (size_t)ROUNDS; done += self->count)
        seconds += self->is_peer ? fill_asmjit(self->count) : fill_bare_mapping(self->count);
    return seconds;
}

static double over_peer(size_t count, unsigned is_pool)
{
    double (*round)(void *) = is_pool ? filling_round : executables_round;
    job bare = {false, count}, peer = {true, count};
    return backend_is("memfd") ? times_faster((side){round, &peer}, (side){round, &bare})
                               : NO_FIGURE;
}

#else

static double over_peer(size_t count, unsigned is_pool)
{
    (void)count;
    (void)is_pool;
    return NO_FIGURE;
}

#endif

static const row rows[] = {
    {"Bare calls for one block: time over XLA's", "", over_peer, 1, false},
    {"Bare calls for three blocks", "", over_peer, 3, false},
    {"Bare calls for 100 functions: time over dual asmjit's", "", over_peer, 100, true},
    {"Bare calls for 1,000 functions", "", over_peer, 1000, true},
};

BENCH_MAIN(rows)
