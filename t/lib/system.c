/* The trials. One that cannot be set up finds nothing lacking, so the cases run. */
#include "system.h"

#include "backends.h"
#include "check.h"
#include "code.h"
#include "sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static unsigned lacking;

#ifdef __linux__

#include <sys/syscall.h>

enum { SIZE = 1 << 20, READ_WRITE = PROT_READ | PROT_WRITE, NO_FILE = -1 };
enum { DONTNEED_LOCKED = 24, NO_SUCH_ADVICE = -1 };

static int memory_file(unsigned flags)
{
#ifdef SYS_memfd_create
    const int file = (int)syscall(SYS_memfd_create, "trial", flags);
    if (file >= 0 && ftruncate(file, SIZE) == 0)
        return file;
#endif
    return NO_FILE;
}

static char *map(int file, int prot, int sharing)
{
    char *pages = mmap(NULL, SIZE, prot, sharing | (file == NO_FILE ? MAP_ANON : 0), file, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static bool exec_is_refused(int file, bool is_written)
{
    char *pages = map(file, READ_WRITE, MAP_PRIVATE);
    if (pages && is_written)
        *(volatile char *)pages = 1;
    return pages && mprotect(pages, SIZE, PROT_READ | PROT_EXEC) != 0 && errno == EACCES;
}

static bool protection_slips_at(int file, size_t offset, size_t page)
{
    char *pages = map(file, READ_WRITE, MAP_PRIVATE);
    if (!pages)
        return false;
    char *next = pages + offset + page;
    const bool slips = mprotect(next, page, PROT_READ) == 0 && can_read(next) &&
                       can_write(pages + offset) && can_write(next);
    munmap(pages, SIZE);
    return slips;
}

/* gVisor lets that happen to most pages, but not to all. */
static bool protection_slips(int file)
{
    enum { TRIES = 32 };
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t index = 0; index < TRIES && (index + 2) * page <= SIZE; index++)
        if (protection_slips_at(file, index * page, page))
            return true;
    return false;
}

static bool untouched_pages_are_resident(int file)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = map(file, READ_WRITE, MAP_SHARED);
    unsigned char state[SIZE / 4096] = {0};
    return pages && mincore(pages, page, state) == 0 && (*state & 1);
}

static size_t resident_kib(void)
{
    FILE *smaps = fopen("/proc/self/smaps", "r");
    size_t sum = 0;
    for (char line[512]; smaps && fgets(line, sizeof line, smaps);)
        sum += strncmp(line, "Rss:", 4) == 0 ? strtoul(line + 4, NULL, 10) : 0;
    if (smaps)
        (void)fclose(smaps);
    return sum;
}

static bool untouched_pages_count(void)
{
    const size_t before = resident_kib();
    return map(NO_FILE, READ_WRITE, MAP_PRIVATE) && resident_kib() >= before + SIZE / 1024;
}

static bool advice_is_refused(int file, int sharing, int advice)
{
    char *pages = map(file, READ_WRITE, sharing);
    return pages && madvise(pages, SIZE, advice) != 0;
}

static bool holes_take_room(void)
{
    enum { KEEP_SIZE = 1, PUNCH_HOLE = 2 };
    FILE *file = tmpfile();
    struct stat status;
    if (!file || posix_fallocate(fileno(file), 0, SIZE) != 0)
        return false;
    (void)fallocate(fileno(file), KEEP_SIZE | PUNCH_HOLE, 0, SIZE);
    return fstat(fileno(file), &status) == 0 && status.st_blocks >= SIZE / 512;
}

/* Not for valgrind, which reports the call. */
static bool holes_seem_mapped(void)
{
    char *pages = map(NO_FILE, READ_WRITE, MAP_PRIVATE);
    return pages && munmap(pages, SIZE) == 0 && msync(pages, SIZE, MS_ASYNC) == 0;
}

static bool a_byte_takes_a_huge_page(int file)
{
    struct stat status;
    return write(file, "", 1) == 1 && fstat(file, &status) == 0 && status.st_blocks > SIZE / 512;
}

static bool future_seal_is_ignored(void)
{
    enum { ALLOW_SEALING = 2, ADD_SEALS = 1033, FUTURE_WRITE = 16 };
    const int file = memory_file(ALLOW_SEALING);
    return fcntl(file, ADD_SEALS, FUTURE_WRITE) == 0 && map(file, READ_WRITE, MAP_SHARED);
}

static bool commit_is_strict(void)
{
    char mode = 0;
    const int file = open("/proc/sys/vm/overcommit_memory", O_RDONLY);
    return file >= 0 && read(file, &mode, 1) == 1 && mode == '2';
}

static unsigned find_lacking(void)
{
    unsigned found = exec_is_refused(NO_FILE, true) ? ANONYMOUS_CODE : 0;
    if (!map(NO_FILE, READ_WRITE | PROT_EXEC, MAP_PRIVATE) && errno == EACCES)
        found |= WRITABLE_CODE;
    found |= untouched_pages_count() ? EXACT_RSS : 0;
    found |= holes_take_room() ? FILE_HOLES : 0;
    found |= is_emulated() && holes_seem_mapped() ? VISIBLE_HOLES : 0;
    found |= commit_is_strict() ? OVERCOMMIT : 0;
    found |= advice_is_refused(NO_FILE, MAP_PRIVATE, DONTNEED_LOCKED) ? LOCKED_DISCARD : 0;
    found |= madvise(NULL, 0, NO_SUCH_ADVICE) == 0 ? CHECKED_ADVICE : 0;
    const int file = memory_file(0);
    if (file == NO_FILE)
        return found;
    found |= untouched_pages_are_resident(file) ? EXACT_RESIDENCE : 0;
    found |= future_seal_is_ignored() ? FUTURE_SEAL : 0;
    found |= a_byte_takes_a_huge_page(file) ? SMALL_FILE_PAGES : 0;
    found |= advice_is_refused(file, MAP_SHARED, MADV_REMOVE) ? SHARED_DISCARD : 0;
    found |= exec_is_refused(file, false) ? FILE_CODE : 0;
    found |= exec_is_refused(file, true) ? WRITTEN_FILE_CODE : 0;
    return found | (protection_slips(file) ? FIRM_PROTECTION : 0);
}

void system_survey(void)
{
    unsigned *found = mmap(NULL, sizeof *found, READ_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(found != MAP_FAILED);
    lacking = 0;
    const pid_t child = test_fork();
    if (child == 0) {
        struct rlimit limit;
        if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur > SIZE)
            *found = find_lacking();
        _exit(0);
    }
    test_wait(child);
    lacking = *found;
    CHECK_SYSTEM(munmap(found, sizeof *found));
}

#else

void system_survey(void)
{
    lacking = 0;
}

#endif

bool system_has(unsigned abilities)
{
    return !(lacking & abilities);
}

void need(unsigned abilities)
{
    static const struct {
        unsigned ability;
        const char *cause;
    } causes[] = {
        {ANONYMOUS_CODE, "this system refuses to execute anonymous pages"},
        {FILE_CODE, "this system refuses to execute files in memory"},
        {WRITTEN_FILE_CODE, "this system refuses to execute written pages of a file"},
        {WRITABLE_CODE, "this system refuses pages that are writable and executable"},
        {FIRM_PROTECTION, "this system lets a store make the next page of a file writable"},
        {CHECKED_ADVICE, "this system's madvise reports success for advice that it ignores"},
        {EXACT_RESIDENCE, "this system's mincore calls untouched pages resident"},
        {EXACT_RSS, "this system counts untouched anonymous pages in Rss"},
        {FILE_HOLES, "this system counts a file's holes as room that it takes"},
        {SHARED_DISCARD, "this system refuses MADV_REMOVE, which frees shared pages"},
        {OVERCOMMIT, "this system does not overcommit memory"},
        {LOCKED_DISCARD, "this system refuses MADV_DONTNEED_LOCKED, which frees locked pages"},
        {VISIBLE_HOLES, "this system's msync takes free addresses for mapped ones"},
        {FUTURE_SEAL, "this system ignores the seal against future writes, so a fork copies"},
        {SMALL_FILE_PAGES, "this system fills shared memory a huge page at a time"},
    };
    for (size_t i = 0; i < COUNT(causes); i++)
        if (lacking & abilities & causes[i].ability)
            test_skip("%s", causes[i].cause);
}

unsigned for_code_in_place(void)
{
    return backend_has_names() ? WRITTEN_FILE_CODE : 0;
}

unsigned for_writable_code(void)
{
    return WRITABLE_CODE | for_code_in_place();
}

bool holds_on_full_system(bool (*question)(void))
{
    const unsigned truth = lacking;
    lacking = 0;
    const bool answer = question();
    lacking = truth;
    return answer;
}
