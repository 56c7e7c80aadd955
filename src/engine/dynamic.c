/* Finds the functions and thread-locals of the rest of the process. */
#include "engine/dynamic.h"

#include <dlfcn.h>
#ifdef __ELF__
#include <link.h>
#endif

#ifdef __ELF__

typedef struct query {
    uintptr_t address;
    uint32_t segment_type;
    bool is_code, holds_headers;
    size_t module, offset;
} query;

static int visit(struct dl_phdr_info *library, size_t size, void *data)
{
    query *asked = data;
    (void)size;
    for (size_t index = 0; index < library->dlpi_phnum; index++) {
        __typeof__(library->dlpi_phdr) segment = &library->dlpi_phdr[index];
        uintptr_t start = segment->p_type == PT_TLS ? (uintptr_t)library->dlpi_tls_data
                                                    : library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == asked->segment_type && asked->address - start < segment->p_memsz) {
            asked->is_code = segment->p_flags & PF_X;
            asked->holds_headers = segment->p_offset == 0;
            asked->module = library->dlpi_tls_modid;
            asked->offset = asked->address - start;
            return 1;
        }
    }
    return 0;
}

static bool find_segment(query *asked)
{
    jm_lock(JM_LOCK_LIBC);
    bool found = dl_iterate_phdr(visit, asked);
    jm_unlock(JM_LOCK_LIBC);
    return found;
}

bool jm_is_function(uintptr_t address, bool is_dynamic)
{
    query asked = {.address = address, .segment_type = PT_LOAD};
    if (!find_segment(&asked) || !asked.is_code)
        return false;
    /* A code segment that starts with the file's headers holds its constants too. */
    if (!asked.holds_headers)
        return true;
#ifdef __GLIBC__
    Dl_info info;
    void *entry = NULL;
    dladdr1(jm_pointer(address), &info, &entry, RTLD_DL_SYMENT);
    const ElfW(Sym) *symbol = entry;
    /* What an IFUNC chose has no dynamic symbol of its own. */
    return symbol ? ELF64_ST_TYPE(symbol->st_info) == STT_FUNC : is_dynamic;
#else
    (void)is_dynamic;
    return false;
#endif
}

bool jm_find_thread_local(uintptr_t address, size_t *module, size_t *offset)
{
    query asked = {.address = address, .segment_type = PT_TLS};
    bool found = find_segment(&asked);
    *module = asked.module;
    *offset = asked.offset;
    return found;
}

#else

bool jm_is_function(uintptr_t address, bool is_dynamic)
{
    (void)address;
    (void)is_dynamic;
    return false;
}

bool jm_find_thread_local(uintptr_t address, size_t *module, size_t *offset)
{
    (void)address;
    *module = *offset = 0;
    return false;
}

#endif

#ifdef HAVE_CPU_MODEL
/* These are only in the static runtime, so the dynamic linker cannot find them. */
extern unsigned __cpu_model[4];
extern unsigned __cpu_features2[] __attribute__((weak, visibility("hidden")));
#endif

bool jm_copy_cpu_data(const char *name, unsigned char *copy)
{
#ifdef HAVE_CPU_MODEL
    /* The second has grown from one word to three, and nothing tells which this runtime has. */
    const size_t features_size = (__GNUC__ >= 11 ? 3 : 1) * sizeof(unsigned);
    bool is_model = strcmp(name, "__cpu_model") == 0;
    if (!is_model && (strcmp(name, "__cpu_features2") != 0 || !__cpu_features2))
        return false;
    __builtin_cpu_init();
    if (copy)
        memcpy(copy, is_model ? __cpu_model : __cpu_features2,
               is_model ? sizeof __cpu_model : features_size);
    return true;
#else
    (void)name;
    (void)copy;
    return false;
#endif
}
