/* Finds out what the system's policies and limits allow, and words the cause of a refusal and its
 * remedy. */
#include "os/os.h"

#include <stdatomic.h>
#include <sys/resource.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#define IS_LIMITED(resource, limit)                                                                \
    (getrlimit(resource, limit) == 0 && (limit)->rlim_cur != RLIM_INFINITY)

/* A call that failed has given back what it had mapped, so being close to the limit counts too. */
static bool out_of_mappings(bool address_space_is_limited)
{
    enum { ONE_CALLS_MAPPINGS = 257, ONE_SPLIT = 3 };
    size_t page = jitmem_page_size(), pages = ONE_CALLS_MAPPINGS;
    uintptr_t address;
    if (jm_map(&address, pages * page, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0) != 0) {
        pages = ONE_SPLIT;
        if (jm_map(&address, pages * page, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0) != 0)
            return !address_space_is_limited;
    }
    bool splits = true;
    for (size_t index = 1; index < pages && splits; index += 2)
        splits = jm_set_protection(address + index * page, page, JITMEM_READ) == 0;
    jm_drop(address, pages * page);
    return !splits;
}

bool jm_commit_is_strict(void)
{
#ifdef __linux__
    static atomic_int known;
    if (!known) {
        char mode[2];
        jm_read_setting("/proc/sys/vm/overcommit_memory", mode, sizeof mode);
        known = *mode ? *mode : '2'; /* the safe answer, where /proc is hidden */
    }
    return known == '2';
#else
    return false;
#endif
}

const char *jm_why_no_huge_pages(void)
{
#ifdef __linux__
    enum { GET_THP_DISABLE = 42 };
    char modes[64];
    if (jitmem_page_size() != (size_t)4 * JM_KIB)
        return "with this page size they do not have 2 MiB; do without JITMEM_HUGE_PAGES";
    if (prctl(GET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL) == 1)
        return "PR_SET_THP_DISABLE forbids them; start the program without it";
    jm_read_setting("/sys/kernel/mm/transparent_hugepage/enabled", modes, sizeof modes);
    return strstr(modes, "[never]") ? "transparent huge pages are off; set "
                                      "/sys/kernel/mm/transparent_hugepage/enabled to madvise"
                                    : NULL;
#else
    return "only Linux gives them on request; do without JITMEM_HUGE_PAGES";
#endif
}

int jm_try_anonymous_code(void)
{
    enum { UNKNOWN = 1 };
    static atomic_int known = UNKNOWN;
    if (known != UNKNOWN)
        return known;
    JM_KEEP_ERRNO;
    uintptr_t address;
    int error = jm_map(&address, jitmem_page_size(), JM_READ_EXEC, JM_ANYWHERE, JM_NO_FILE, 0);
    if (!error)
        jm_drop(address, jitmem_page_size());
    if (!error || error == -EACCES)
        known = error;
    return error;
}

bool jm_anonymous_code_is_refused(void)
{
    return jm_try_anonymous_code() == -EACCES;
}

int jm_storage_error(int error, size_t size)
{
    uintptr_t address;
    size = jm_round_up(size + JM_MIB, jitmem_page_size());
    if (error != -ENOSPC || !jm_commit_is_strict())
        return error;
    if (jm_map(&address, size, JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0) != 0)
        return -ENOMEM;
    jm_drop(address, size);
    return error;
}

size_t jm_address_limit(void)
{
    struct rlimit limit;
    return IS_LIMITED(RLIMIT_AS, &limit) && limit.rlim_cur < SIZE_MAX ? (size_t)limit.rlim_cur
                                                                      : SIZE_MAX;
}

const char *jm_why_no_memory(void)
{
    struct rlimit limit;
    bool address_space_is_limited = IS_LIMITED(RLIMIT_AS, &limit);
    if (out_of_mappings(address_space_is_limited))
        return "the process has run out of mappings; release some or raise vm.max_map_count";
    if (address_space_is_limited)
        return "the address space is limited by RLIMIT_AS; release memory or raise ulimit -v";
    if (IS_LIMITED(RLIMIT_DATA, &limit))
        return "writable memory is limited by RLIMIT_DATA; release memory or raise ulimit -d";
    if (jm_commit_is_strict())
        return "the system has not that much memory to promise; under vm.overcommit_memory=2, "
               "release some or raise the commit limit";
    return "the system has not that much memory or address space to give";
}

#if defined __linux__ && !defined JM_HAS_SIGNING
static bool selinux_enforces(void)
{
    char mode[2];
    jm_read_setting("/sys/fs/selinux/enforce", mode, sizeof mode);
    return *mode == '1';
}

/* Whether a private page of the file is denied execution, which SELinux does with EACCES. */
static bool page_is_denied(int file, bool is_written)
{
    size_t page = jitmem_page_size();
    uintptr_t address;
    if (jm_map(&address, page, JM_READ_WRITE, JM_ANYWHERE, file, 0) != 0)
        return false;
    if (is_written)
        *(volatile char *)jm_pointer(address) = 1;
    int error = jm_set_protection(address, page, JM_READ_EXEC);
    jm_drop(address, page);
    return error == -EACCES;
}

/* execmod shows only where execute is allowed. */
static bool selinux_denies_execmod(void)
{
    int file;
    if (jm_file_open_memory("jitmem", &file) != 0)
        return false;
    bool denies = jm_file_grow(file, 0, jitmem_page_size(), true) == 0 &&
                  !page_is_denied(file, false) && page_is_denied(file, true);
    jm_file_close(file);
    return denies;
}

/* A process may not read the policy, so each permission is tried. NULL if it has both. */
static const char *why_selinux_refuses(void)
{
    bool execmem = page_is_denied(JM_NO_FILE, true), execmod = selinux_denies_execmod();
    if (execmem && execmod)
        return "SELinux denies execmem and execmod; allow the program's domain process execmem, "
               "and file execmod on memfd and tmpfs files";
    if (execmem)
        return "SELinux denies execmem; allow the program's domain process execmem";
    if (execmod)
        return "SELinux denies execmod; allow the program's domain file execmod on memfd and tmpfs "
               "files";
    return NULL;
}
#endif

const char *jm_why_no_code_in_files(void)
{
#if defined __linux__ && !defined JM_HAS_SIGNING
    int file;
    uintptr_t address;
    if (!selinux_enforces() || jm_file_open_memory("jitmem", &file) != 0)
        return NULL;
    int error = jm_map(&address, jitmem_page_size(), JM_READ_EXEC, JM_ANYWHERE, file, 0);
    if (!error)
        jm_drop(address, jitmem_page_size());
    jm_file_close(file);
    if (error == -EACCES)
        return "SELinux denies execute on files in memory; allow the program's domain file execute "
               "on memfd and tmpfs files";
#endif
    return NULL;
}

const char *jm_why_no_exec(void)
{
#if defined JM_HAS_SIGNING
    return jm_needs_jit_pages()
               ? "macOS's hardened runtime forbids it; a pool needs the entitlement "
                 "com.apple.security.cs.allow-jit, and a block needs "
                 "com.apple.security.cs.allow-unsigned-executable-memory"
               : "macOS forbids it; on Apple silicon do without JITMEM_ALLOW_WX";
#elif defined __NetBSD__
    return "PaX MPROTECT or a noexec mount forbids it; do without JITMEM_ALLOW_WX, or exempt the "
           "program with paxctl +m";
#elif defined __FreeBSD__
    return "a security policy forbids it; do without JITMEM_ALLOW_WX, or exempt the program with "
           "elfctl -e +wxneeded";
#else
#ifdef __linux__
    enum { GET_MDWE = 66 }; /* PR_GET_MDWE, from Linux 6.3 */
    if (prctl(GET_MDWE, 0UL, 0UL, 0UL, 0UL) > 0)
        return "the PR_SET_MDWE policy forbids it; start the program without that policy "
               "(MemoryDenyWriteExecute=no in systemd)";
    const char *why = selinux_enforces() ? why_selinux_refuses() : NULL;
    if (why)
        return why;
    if (prctl(PR_GET_SECCOMP, 0UL, 0UL, 0UL, 0UL) > 0)
        return "a seccomp filter or a security module forbids it; allow PROT_EXEC in mmap and "
               "mprotect (MemoryDenyWriteExecute=no in systemd)";
#endif
    return "a security policy such as SELinux or PaX forbids it; allow this program to generate "
           "code, which SELinux calls execmem and execmod";
#endif
}

const char *jm_why_no_file(int error)
{
    switch (-error) {
    case EFBIG:
        return "the file size limit RLIMIT_FSIZE is too low; raise ulimit -f";
    case EMFILE:
        return "the process has no descriptor left under RLIMIT_NOFILE; raise ulimit -n";
    case ENFILE:
        return "the system has no descriptor left; raise fs.file-max";
    case ENOSPC:
        return "the file system that holds it, such as /dev/shm, is full; free or enlarge it";
    case ENOMEM:
        return jm_why_no_memory();
    default:
        return strerror(-error);
    }
}
