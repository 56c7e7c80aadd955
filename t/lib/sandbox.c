/* Limits, policies and namespaces. */
#include "sandbox.h"

#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) ||                         \
    __has_feature(memory_sanitizer)
#define SANITIZED
#endif
#endif

rlim_t set_limit(int resource, rlim_t value)
{
    const unsigned char which = (unsigned char)resource; /* fits glibc's enum and others' int */
    struct rlimit limit;
    CHECK_SYSTEM(getrlimit(which, &limit));
    const rlim_t old = limit.rlim_cur;
    limit.rlim_cur = value;
    CHECK_SYSTEM(setrlimit(which, &limit));
    CHECK_SYSTEM(getrlimit(which, &limit));
    if (limit.rlim_cur != value)
        test_skip("this system ignores resource limit %d", resource);
    return old;
}

bool is_emulated(void)
{
    const char *emulator = getenv("EMULATOR");
    return emulator && *emulator;
}

bool is_slow(void)
{
    const char *slow = getenv("JITMEM_TEST_SLOW");
    return is_emulated() || (slow && *slow);
}

size_t affordable(size_t count)
{
    return is_slow() ? count / 10 : count;
}

bool is_sanitized(void)
{
#ifdef SANITIZED
    return true;
#else
    return false;
#endif
}

void skip_under_sanitizer(const char *reason)
{
    if (is_sanitized())
        test_skip("%s", reason);
}

#ifdef __linux__

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

/* The kernel's ABI, spelled out because musl and old systems lack the headers. */
enum { SET_THP_DISABLE = 41, SET_MDWE = 65, REFUSE_EXEC_GAIN = 1, SECCOMP_FILTER = 2 };
enum { LOAD = 0x20, AND = 0x54, JUMP_IF_EQUAL = 0x15, RETURN = 0x06 };
enum { NUMBER_OFFSET = 0, THIRD_ARGUMENT_OFFSET = 32, ALLOW = 0x7fff0000, ERRNO = 0x50000 };

typedef struct instruction {
    uint16_t code;
    uint8_t if_true;
    uint8_t if_false;
    uint32_t operand;
} instruction;

/* Gives the verdict on a system call whenever its third argument has all of bits. */
static void judge(uint32_t number, uint32_t bits, uint32_t verdict)
{
    const instruction filter[] = {
        {LOAD, 0, 0, NUMBER_OFFSET},
        {JUMP_IF_EQUAL, 0, 4, number},
        {LOAD, 0, 0, THIRD_ARGUMENT_OFFSET},
        {AND, 0, 0, bits},
        {JUMP_IF_EQUAL, 0, 1, bits},
        {RETURN, 0, 0, verdict},
        {RETURN, 0, 0, ALLOW},
    };
    const struct {
        unsigned short length;
        const instruction *filter;
    } program = {COUNT(filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) != 0 ||
        prctl(PR_SET_SECCOMP, (unsigned long)SECCOMP_FILTER, &program, 0UL, 0UL) != 0)
        test_skip("cannot install a seccomp filter: %s", strerror(errno));
}

static void deny(uint32_t number, uint32_t bits, int error)
{
    judge(number, bits, ERRNO | (uint32_t)error);
}

bool disable_huge_pages(void)
{
    return prctl(SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL) == 0;
}

void deny_exec_by_mdwe(void)
{
    if (prctl(SET_MDWE, (unsigned long)REFUSE_EXEC_GAIN, 0UL, 0UL, 0UL) != 0)
        test_skip("PR_SET_MDWE, new in Linux 6.3, is refused: %s", strerror(errno));
}

static void deny_protection(uint32_t change)
{
    deny(SYS_mprotect, change, EPERM);
#ifdef SYS_pkey_mprotect
    deny(SYS_pkey_mprotect, change, EPERM);
#endif
#ifdef SYS_mmap2
    deny(SYS_mmap2, PROT_WRITE | PROT_EXEC, EPERM);
#else
    deny(SYS_mmap, PROT_WRITE | PROT_EXEC, EPERM);
#endif
}

void deny_writable_code(void)
{
    deny_protection(PROT_WRITE | PROT_EXEC);
}

void deny_exec_by_seccomp(void)
{
    deny_protection(PROT_EXEC);
}

void deny_memfd(int error)
{
#ifdef SYS_memfd_create
    deny(SYS_memfd_create, 0, error);
#else
    test_skip("the C library does not know memfd_create, so it cannot give error %d", error);
#endif
}

void kill_at_mincore(void)
{
    const uint32_t kill_process = 0x80000000;
    judge(SYS_mincore, 0, kill_process);
}

static void write_setting(const char *path, const char *text)
{
    const int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0 || write(file, text, strlen(text)) < 0)
        test_skip("cannot set up a user namespace: %s: %s", path, strerror(errno));
    close(file);
}

static void mount_shm(size_t size, bool noexec)
{
    char user[32];
    char group[32];
    char options[32];
    (void)snprintf(user, sizeof user, "0 %u 1", geteuid());
    (void)snprintf(group, sizeof group, "0 %u 1", getegid());
    (void)snprintf(options, sizeof options, "size=%zu", size);
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
        test_skip("cannot make a user and mount namespace: %s", strerror(errno));
    if (access("/proc/self/setgroups", F_OK) == 0) /* gVisor has none */
        write_setting("/proc/self/setgroups", "deny");
    write_setting("/proc/self/uid_map", user);
    write_setting("/proc/self/gid_map", group);
    if (mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", "/dev/shm", "tmpfs", noexec ? MS_NOEXEC : 0, options) != 0)
        test_skip("cannot mount a private /dev/shm: %s", strerror(errno));
    struct statvfs mounted;
    CHECK_SYSTEM(statvfs("/dev/shm", &mounted));
    if (mounted.f_blocks > size / mounted.f_frsize + 1)
        test_skip("this system ignores the size of a tmpfs");
}

#else

bool disable_huge_pages(void)
{
    return false;
}

void deny_exec_by_mdwe(void)
{
    test_skip("PR_SET_MDWE needs Linux");
}

void deny_exec_by_seccomp(void)
{
    test_skip("seccomp needs Linux");
}

void deny_writable_code(void)
{
    test_skip("seccomp needs Linux");
}

void kill_at_mincore(void)
{
    test_skip("seccomp needs Linux");
}

void deny_memfd(int error)
{
    (void)error;
    test_skip("seccomp needs Linux");
}

static void mount_shm(size_t size, bool noexec)
{
    (void)size;
    (void)noexec;
    test_skip("mount namespaces need Linux");
}

#endif

static bool shm_is_private;

void private_shm(size_t size)
{
    mount_shm(size, false);
    shm_is_private = true;
}

void private_noexec_shm(void)
{
    mount_shm((size_t)64 << 20, true);
    shm_is_private = true;
}

void fill_private_shm(void)
{
    static const char zeros[4096];
    CHECK(shm_is_private);
    const int file = open("/dev/shm/filler", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    CHECK_SYSTEM(file);
    while (write(file, zeros, sizeof zeros) > 0)
        continue;
    CHECK_INT(errno, ENOSPC);
    close(file);
}
