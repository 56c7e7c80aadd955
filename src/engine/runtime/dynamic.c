/* Finds the executable's variables, and the thread-locals of the rest of the process. */
#include "engine/runtime/runtime.h"

#include <dlfcn.h>
#ifdef __ELF__
#include <link.h>
#endif

#ifdef __ELF__

typedef struct segment_query {
    uintptr_t address;
    uint32_t segment_type;
    size_t module, offset, libraries_seen;
} segment_query;

static int search_library(struct dl_phdr_info *library, size_t size, void *data)
{
    segment_query *asked = data;
    (void)size;
    asked->libraries_seen++;
    for (size_t index = 0; index < library->dlpi_phnum; index++) {
        __typeof__(library->dlpi_phdr) segment = &library->dlpi_phdr[index];
        uintptr_t start = segment->p_type == PT_TLS ? (uintptr_t)library->dlpi_tls_data
                                                    : library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == asked->segment_type && asked->address - start < segment->p_memsz) {
            asked->module = library->dlpi_tls_modid;
            asked->offset = asked->address - start;
            return 1;
        }
    }
    return 0;
}

static bool find_segment(segment_query *asked)
{
    return jm_libraries_visit(search_library, asked);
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
    segment_query asked = {.address = address, .segment_type = PT_LOAD};
    if (!find_segment(&asked) || asked.libraries_seen > 1)
        return false;
    /* RTLD_NEXT would pass over the libraries that come before this one. */
    bool is_copy = false;
    for (const struct link_map *each = executable(); each && !is_copy && (each = each->l_next);) {
        jm_library *library = jm_library_open(each->l_name, RTLD_LAZY | RTLD_NOLOAD, NULL);
        is_copy = library && jm_library_symbol(library, name);
        jm_library_close(library);
    }
    return is_copy;
}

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
    segment_query asked = {.address = address, .segment_type = PT_TLS};
    bool is_found = find_segment(&asked);
    *found = (jm_thread_local){asked.module, asked.offset, asked.libraries_seen == 1};
    return is_found;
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

uintptr_t jm_first_tls_block(void)
{
    return 0;
}

bool jm_find_thread_local(uintptr_t address, jm_thread_local *found)
{
    (void)address;
    *found = (jm_thread_local){0};
    return false;
}

jm_library *jm_library_open_unnamed(const char *path, uintptr_t *base, const char **why)
{
    *base = 0;
    *why = path;
    return NULL;
}

#endif
