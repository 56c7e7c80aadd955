/* Finds the libraries of the process, the executable's variables, and their thread-locals. */
#include "engine/runtime/runtime.h"

#include <dlfcn.h>
#ifdef __ELF__
#include <link.h>
#endif

#ifdef __ELF__

typedef struct holder_search {
    uintptr_t address;
    size_t libraries_seen;
    jm_holder *found;
    bool is_found;
} holder_search;

/* Only a thread-local ends the search, since a thread's stack may lie in another library's data. */
static int search_library(struct dl_phdr_info *library, size_t size, void *data)
{
    holder_search *self = data;
    const size_t offset = self->address - (uintptr_t)library->dlpi_tls_data;
    jm_bounds bounds = {UINTPTR_MAX, 0};
    bool is_in_segment = false, is_in_tls = false;
    (void)size;
    self->libraries_seen++;
    for (size_t index = 0; index < library->dlpi_phnum; index++) {
        __typeof__(library->dlpi_phdr) segment = &library->dlpi_phdr[index];
        const uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        is_in_tls |= segment->p_type == PT_TLS && offset < segment->p_memsz;
        if (segment->p_type != PT_LOAD)
            continue;
        is_in_segment |= self->address - start <= segment->p_memsz; /* a symbol may mark the end */
        bounds =
            (jm_bounds){jm_min(bounds.low, start), jm_max(bounds.high, start + segment->p_memsz)};
    }
    if (!is_in_tls && (!is_in_segment || self->is_found))
        return 0;
    self->is_found = true;
    *self->found = (jm_holder){.bounds = bounds,
                               .is_executable = self->libraries_seen == 1,
                               .has_it_in_tls = is_in_tls,
                               .module = library->dlpi_tls_modid,
                               .offset = offset};
    if (library->dlpi_name && strlen(library->dlpi_name) < sizeof self->found->path)
        stpcpy(self->found->path, library->dlpi_name);
    return is_in_tls;
}

bool jm_find_holder(uintptr_t address, jm_holder *found)
{
    holder_search search = {.address = address, .found = found};
    jm_libraries_visit(search_library, &search);
    return search.is_found;
}

/* The first in the list of what is loaded, or NULL. */
static const struct link_map *executable(void)
{
    struct link_map *map = NULL;
    jm_library *program = jm_program();
    return program && dlinfo(program, RTLD_DI_LINKMAP, &map) == 0 ? map : NULL;
}

uintptr_t jm_dynamic_section(void)
{
    const struct link_map *map = executable();
    return map ? (uintptr_t)map->l_ld : 0;
}

bool jm_is_host_copy(const char *name, uintptr_t address)
{
    jm_holder holder;
    if (!jm_find_holder(address, &holder) || !holder.is_executable || holder.has_it_in_tls)
        return false;
    /* RTLD_NEXT would pass over the libraries that come before this one. */
    bool is_copy = false;
    for (const struct link_map *each = executable(); each && each->l_next && !is_copy;) {
        each = each->l_next;
        jm_library *library = jm_library_open(each->l_name, RTLD_LAZY | RTLD_NOLOAD, NULL);
        is_copy = library && jm_library_symbol(library, name);
        jm_library_close(library);
    }
    return is_copy;
}

jm_library *jm_library_open_unnamed(const char *path, uintptr_t *base, const char **why)
{
    jm_library *library = jm_library_open(path, RTLD_NOW, why);
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return NULL;
    *base = (uintptr_t)map->l_addr;
    /* A debugger that attaches later would open the path, and might read from the host's pipe. */
    stpcpy(jm_pointer((uintptr_t)map->l_name), "jitmem TLS");
    return library;
}

#else

bool jm_find_holder(uintptr_t address, jm_holder *found)
{
    (void)address;
    (void)found;
    return false;
}

uintptr_t jm_dynamic_section(void)
{
    return 0;
}

bool jm_is_host_copy(const char *name, uintptr_t address)
{
    (void)name;
    (void)address;
    return false;
}

jm_library *jm_library_open_unnamed(const char *path, uintptr_t *base, const char **why)
{
    *base = 0;
    *why = path;
    return NULL;
}

#endif

uintptr_t jm_first_tls_block(void)
{
#ifdef __GLIBC__
    const uintptr_t get_address = jm_process_symbol("__tls_get_addr");
    if (get_address)
        return (uintptr_t)((void *(*)(const size_t *))get_address)(
            (size_t[]){1, -(size_t)JM_TLS_BIAS});
#endif
    return 0;
}

bool jm_find_thread_local(uintptr_t address, jm_thread_local *found)
{
    jm_first_tls_block(); /* glibc 2.17 lists the program's own only after that */
    jm_holder holder;
    const bool is_found = jm_find_holder(address, &holder) && holder.has_it_in_tls;
    *found = is_found ? (jm_thread_local){holder.module, holder.offset, holder.is_executable}
                      : (jm_thread_local){0};
    return is_found;
}
