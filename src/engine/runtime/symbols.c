/*
 * An engine's imports from the process. The engine holds their libraries, as a library that had
 * been opened would, and lets go of them when it ends.
 */
#include "engine/runtime/runtime.h"

#include "base/error.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/stat.h>
#ifdef __GLIBC__
#include <link.h>
#endif

struct jm_held_library {
    jm_bounds bounds;
    jm_library *library; /* or NULL for one that cannot go */
    struct jm_held_library *next;
};

/*
 * What RTLD_DEFAULT finds stays loaded for as long as we do, so the program's handle comes first.
 * Under dlmopen that is of no use, since it leads to another C library.
 */
static jm_library *global_scope(void)
{
    static _Atomic(jm_library *) scope;
    static atomic_uint is_known;
    if (!is_known) {
        jm_library *program = jm_program();
        const bool is_ours =
            program && jm_library_symbol(program, "exit") == jm_process_symbol("exit");
        scope = is_ours ? program : RTLD_DEFAULT;
        is_known = true;
    }
    return scope;
}

bool jm_is_global_symbol(const char *name)
{
    return jm_library_symbol(global_scope(), name);
}

#ifdef __GLIBC__

/* The library that holds address, and the symbol there or NULL. */
static const struct link_map *library_at(uintptr_t address, const ElfW(Sym) * *symbol)
{
    Dl_info info;
    void *entry = NULL, *map = NULL;
    dladdr1(jm_pointer(address), &info, &entry, RTLD_DL_SYMENT);
    *symbol = entry;
    return dladdr1(jm_pointer(address), &info, &map, RTLD_DL_LINKMAP) ? map : NULL;
}

/* On most processors glibc has added the library's address to the entry. */
static uintptr_t dynamic_table(const struct link_map *library, long tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr + (entry->d_un.d_ptr < library->l_addr ? library->l_addr : 0);
    return 0;
}

/* The dynamic linker takes the first definition that has the version or none. dlvsym does not. */
static bool replaces_version(uintptr_t plain, uintptr_t versioned)
{
    const ElfW(Sym) * symbol;
    const struct link_map *later = library_at(versioned, &symbol);
    const struct link_map *first = library_at(plain, &symbol), *each = first;
    while (each && each != later)
        each = each->l_next;
    if (!each || first == later || !symbol)
        return false;
    const ElfW(Half) *versions = jm_pointer(dynamic_table(first, DT_VERSYM));
    const ElfW(Sym) *symbols = jm_pointer(dynamic_table(first, DT_SYMTAB));
    return !versions || versions[symbol - symbols] <= VER_NDX_GLOBAL;
}

static uintptr_t find_in_scope(jm_library *scope, const char *name)
{
    const char *at = strchr(name, '@');
    char plain_name[256];
    if (!at || (size_t)(at - name) >= sizeof plain_name)
        return jm_library_symbol(scope, name);
    memcpy(plain_name, name, (size_t)(at - name));
    plain_name[at - name] = '\0';
    const uintptr_t versioned = (uintptr_t)dlvsym(scope, plain_name, at + 1);
    const uintptr_t plain = jm_library_symbol(scope, plain_name); /* which clears the error */
    return versioned && plain != versioned && replaces_version(plain, versioned) ? plain
                                                                                 : versioned;
}

#else

static uintptr_t find_in_scope(jm_library *scope, const char *name)
{
    return jm_library_symbol(scope, name);
}

#endif

/* Before glibc 2.33 stat and its like are only in libc_nonshared.a. */
static uintptr_t find_unshared(const char *name)
{
#if defined __GLIBC__ && __GLIBC__ * 100 + __GLIBC_MINOR__ < 233
    static const jm_substitute unshared[] = {{"stat", (jm_function)stat},
                                             {"fstat", (jm_function)fstat},
                                             {"lstat", (jm_function)lstat},
                                             {"fstatat", (jm_function)fstatat},
                                             {"stat64", (jm_function)stat64},
                                             {"fstat64", (jm_function)fstat64},
                                             {"lstat64", (jm_function)lstat64},
                                             {"fstatat64", (jm_function)fstatat64},
                                             {"mknod", (jm_function)mknod},
                                             {"mknodat", (jm_function)mknodat},
                                             {NULL, NULL}};
    return (uintptr_t)jm_substitute_find(unshared, name);
#else
    (void)name;
    return 0;
#endif
}

/* Most imports are the C library's, which cannot go. The high end is stored last. */
static _Atomic uintptr_t libc_low, libc_high;

static bool is_held(const jm_held_library *held, uintptr_t address)
{
    if (address < libc_high && address >= libc_low)
        return true;
    while (held && address - held->bounds.low >= jm_bounds_size(held->bounds))
        held = held->next;
    return held;
}

static int hold_library_at(uintptr_t address, jm_held_library **held)
{
    if (is_held(*held, address))
        return 0;
    jm_holder holder;
    if (!jm_find_holder(address, &holder))
        return 0;
    if (strstr(holder.path, "/libc.so.")) {
        libc_low = holder.bounds.low;
        libc_high = holder.bounds.high;
        return 0;
    }
    jm_held_library *added = jm_heap_zeroed(1, sizeof *added);
    if (!added)
        return jm_fail_heap("the list of the engine's libraries");
    *added = (jm_held_library){.bounds = holder.bounds, .next = *held};
    if (*holder.path)
        added->library = jm_library_open(holder.path, RTLD_LAZY | RTLD_NOLOAD, NULL);
    *held = added;
    return 0;
}

int jm_import_take(const char *name, jm_held_library **held, uintptr_t *address)
{
    *address = find_in_scope(global_scope(), name);
    if (*address)
        return hold_library_at(*address, held);
    /* A plug-in that holds this library also sees its own libraries. */
    *address = find_in_scope(RTLD_DEFAULT, name);
    if (!*address)
        *address = find_unshared(name);
    if (!*address && name[0] == '_')
        *address = jm_runtime_symbol(name);
    return 0;
}

void jm_imports_release(jm_held_library *held)
{
    for (jm_held_library *next; held; held = next) {
        next = held->next;
        jm_library_close(held->library);
        jm_heap_free(held);
    }
}
