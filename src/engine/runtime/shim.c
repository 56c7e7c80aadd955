/*
 * Static TLS. Only the dynamic linker can hand it out and fill it in for threads that already run,
 * and it does so for a library that has an initial-exec relocation. So we write a shared object
 * with nothing but that relocation, have it opened, and read the result.
 */
#include "engine/arch/arch.h"

#include "base/elf.h"

#include <stdatomic.h>
#include <stdio.h>
#ifdef __GLIBC__
#include <link.h>
#endif

enum { UNANSWERED = 1 }; /* no distance is odd */

/* Under a shadow stack, glibc opens only libraries that have this note. */
typedef struct property_note {
    uint32_t name_size, size, type;
    char name[4];
    uint32_t property, property_size, features, padding;
} property_note;

/* Its addresses are its offsets. The name of its symbol, or its thread-locals, follow it. */
typedef struct shim {
    jm_elf_header header;
    jm_elf_segment segments[5];
    uint64_t dynamic[9][2];
    jm_elf_symbol symbols[2];
    jm_elf_relocation relocations[3]; /* the question, and around it those that call steer */
    uintptr_t result, unused;
    property_note note;
    uint32_t hash[5];
    char strings[4];
} shim;

typedef struct shim_request {
    const jm_arch *arch;
    uint32_t relocation;
    const char *name; /* of the symbol that it is against, or NULL for the start of the template */
    jm_tls_template tls_template;
    uintptr_t (*steer)(void); /* may be NULL, and is if there is a name */
} shim_request;

#define SHIM_OFFSET(field) offsetof(shim, field)

static void fill_shim(shim *self, const shim_request *asked, size_t tail, size_t size)
{
    const jm_tls_template *tls_template = &asked->tls_template;
    enum { NT_GNU_PROPERTY = 5 };
    const unsigned access = JM_PF_R | JM_PF_W;
    *self = (shim){
        .header = {JM_ELF_MAGIC, JM_ELFCLASS64, JM_ELFDATA2LSB, 1, .type = JM_ET_DYN,
                   .machine = asked->arch->machine, .version = 1,
                   .segments_offset = SHIM_OFFSET(segments), .flags = asked->arch->flags,
                   .header_size = sizeof self->header, .segment_size = sizeof(jm_elf_segment),
                   .segment_count = asked->name ? 4 : 5},
        .segments = {{.type = JM_PT_LOAD,
                      .flags = access,
                      .file_size = size,
                      .size = size,
                      .alignment = jitmem_page_size()},
                     {.type = JM_PT_DYNAMIC,
                      .flags = access,
                      .offset = SHIM_OFFSET(dynamic),
                      .address = SHIM_OFFSET(dynamic),
                      .file_size = sizeof self->dynamic,
                      .size = sizeof self->dynamic,
                      .alignment = sizeof(uint64_t)},
                     {.type = JM_PT_GNU_STACK, .flags = access},
                     {.type = JM_PT_GNU_PROPERTY,
                      .flags = JM_PF_R,
                      .offset = SHIM_OFFSET(note),
                      .address = SHIM_OFFSET(note),
                      .file_size = sizeof self->note,
                      .size = sizeof self->note,
                      .alignment = sizeof(uint64_t)},
                     {.type = JM_PT_TLS,
                      .flags = JM_PF_R,
                      .offset = tail,
                      .address = tail,
                      .file_size = tls_template->size,
                      .size = tls_template->size,
                      .alignment = tls_template->alignment}},
        .dynamic = {{JM_DT_HASH, SHIM_OFFSET(hash)},
                    {JM_DT_STRTAB, SHIM_OFFSET(strings)},
                    {JM_DT_STRSZ, size - SHIM_OFFSET(strings)},
                    {JM_DT_SYMTAB, SHIM_OFFSET(symbols)},
                    {JM_DT_SYMENT, sizeof(jm_elf_symbol)},
                    {JM_DT_RELA, SHIM_OFFSET(relocations)},
                    {JM_DT_RELASZ, sizeof self->relocations},
                    {JM_DT_RELAENT, sizeof *self->relocations}},
        .relocations[1] = {SHIM_OFFSET(result),
                           (uint64_t)(asked->name != NULL) << 32 | asked->relocation, 0},
        .result = UNANSWERED,
        .note = {sizeof "GNU", 4 * sizeof(uint32_t), NT_GNU_PROPERTY, "GNU",
                 asked->arch->features_property, sizeof(uint32_t), asked->arch->features, 0},
        .hash = {1, 2}};
    if (asked->name)
        self->symbols[1] = (jm_elf_symbol){.name = (uint32_t)(tail - SHIM_OFFSET(strings)),
                                           .info = JM_STB_GLOBAL << 4 | JM_STT_TLS};
    if (!asked->steer)
        return;
    self->symbols[1] = (jm_elf_symbol){
        .info = JM_STT_GNU_IFUNC, .section = JM_SHN_ABS, .value = (uintptr_t)asked->steer};
    self->relocations[0] = self->relocations[2] = (jm_elf_relocation){
        SHIM_OFFSET(unused), (uint64_t)1 << 32 | asked->arch->address_relocation, 0};
}

static char *spell_number(char *end, uint64_t number)
{
    for (; number; number /= 2)
        end = stpcpy(end, number % 2 ? "/." : "//");
    return end;
}

/*
 * The dynamic linker takes a path that it has seen for the same library. So each is spelt anew, and
 * differently by each copy of this library.
 */
static int spell_path(int file, char *path)
{
    static atomic_ullong serial;
    int error = jm_descriptor_directory(file, path);
    if (error)
        return error;
    char *end = path + strnlen(path, JM_PATH_SIZE / 2);
    end = spell_number(end, (uintptr_t)&serial | (uint64_t)1 << 63);
    end = spell_number(end, ++serial);
    snprintf(end, 16, "/%d", file);
    return 0;
}

/* Sets *tail to the offset of the name or the thread-locals. */
static int write_shim(int file, const shim_request *asked, size_t *tail)
{
    const jm_tls_template *tls_template = &asked->tls_template;
    const void *rest = asked->name ? asked->name : tls_template->initial;
    const size_t rest_size = asked->name ? strlen(asked->name) + 1 : tls_template->initial_size;
    *tail = jm_round_up(sizeof(shim), jm_max(tls_template->alignment, 1));
    const size_t size = *tail + jm_max(rest_size, tls_template->size);
    shim head;
    fill_shim(&head, asked, *tail, size);
    int error = jm_file_grow(file, 0, size, false);
    if (!error)
        error = jm_file_write(file, &head, sizeof head, 0);
    return error ? error : jm_file_write(file, rest, rest_size, *tail);
}

/* Sets opened->distance to the result of the shim's relocation. */
static int open_shim(const shim_request *asked, jm_shim *opened, const char **why)
{
    char path[JM_PATH_SIZE];
    size_t tail;
    int file, error = jm_file_open_memory("jitmem TLS", &file);
    if (error)
        return error;
    uintptr_t base = 0;
    error = write_shim(file, asked, &tail);
    if (!error)
        error = spell_path(file, path);
    jm_library *library = error ? NULL : jm_library_open_unnamed(path, &base, why);
    jm_file_close(file);
    if (!library)
        return error ? error : -ENOEXEC;
    *opened = (jm_shim){library, ((const shim *)jm_pointer(base))->result, jm_pointer(base + tail)};
    return 0;
}

static bool ask_dynamic_linker(const jm_arch *arch, uint32_t relocation, const char *name,
                               uintptr_t *result)
{
    jm_shim opened;
    if (open_shim(&(shim_request){arch, relocation, name, {0}, NULL}, &opened, NULL) != 0)
        return false;
    *result = opened.distance;
    jm_library_close(opened.library);
    return true;
}

bool jm_find_static_tls(const jm_arch *arch, const char *name, uintptr_t *distance)
{
    /* glibc divides by zero at the second question, if the name's library has no thread-locals. */
    uintptr_t module;
    if (!ask_dynamic_linker(arch, arch->module_relocation, name, &module) || !module)
        return false;
    return ask_dynamic_linker(arch, arch->static_relocation, name, distance);
}

int jm_shim_open(const jm_arch *arch, const jm_tls_template *tls_template, jm_shim *opened,
                 const char **why)
{
#ifdef __GLIBC__
    return open_shim(&(shim_request){arch, arch->static_relocation, NULL, *tls_template, NULL},
                     opened, why);
#else /* musl crashes while it words its refusal, because the relocation has no symbol */
    (void)arch;
    (void)tls_template;
    (void)opened;
    *why = "only glibc does";
    return -ENOEXEC;
#endif
}

/* Before 2.28 an absolute symbol is taken for a relative one. */
#if __GLIBC__ * 100 + __GLIBC_MINOR__ >= 228

/*
 * Only the dynamic linker knows all threads, and it fills static TLS only where it has just handed
 * some out. So a new shim asks for none, and is given the holder's place just before the filling.
 * That needs these fields of glibc's link map, which are found by their values.
 */
typedef struct tls_fields {
    const void *initial;
    size_t initial_size, size, alignment, first_byte;
    ptrdiff_t place;
} tls_fields;

static struct {
    struct link_map *holder;
    size_t index; /* of the fields, among the words of a link map */
    size_t size;  /* of the new shim's thread-locals, while its fields do not have it */
} refill;

static tls_fields *fields_of(struct link_map *map)
{
    return (tls_fields *)((const void **)map + refill.index);
}

static bool find_fields(const jm_shim *holder)
{
    enum { MOST_WORDS = 160 };
    refill.holder = (struct link_map *)holder->library;
    for (refill.index = 0; refill.index < MOST_WORDS; refill.index++) {
        const tls_fields *fields = fields_of(refill.holder);
        if (fields->initial == holder->initial)
            return fields->size == fields->initial_size && fields->alignment > 1 &&
                   fields->first_byte <= (size_t)fields->place;
    }
    return false;
}

/* The dynamic linker calls this as an IFUNC resolver, before and after the shim's question. */
static uintptr_t steer_shim(void)
{
    struct link_map *own = refill.holder;
    while (own->l_next)
        own = own->l_next;
    tls_fields *fields = fields_of(own);
    const shim *head = jm_pointer(own->l_addr);
    if (fields->initial != head + 1)
        return 0;
    if (!refill.size && head->result == UNANSWERED) {
        refill.size = fields->size;
        fields->initial_size = fields->size = 0;
    } else if (refill.size) {
        fields->initial_size = fields->size = refill.size;
        fields->place = fields_of(refill.holder)->place;
    }
    return 0;
}

bool jm_shim_refill(const jm_arch *arch, const jm_shim *holder, const jm_tls_template *tls_template)
{
    if (!find_fields(holder))
        return false;
    shim_request asked = {arch, arch->static_relocation, NULL, *tls_template, steer_shim};
    asked.tls_template.alignment = 1;
    volatile unsigned char *own_copy = jm_pointer(jm_thread_pointer() + holder->distance);
    *own_copy = (unsigned char)~*holder->initial;
    refill.size = 0;
    jm_shim opened;
    if (open_shim(&asked, &opened, NULL) == 0)
        jm_library_close(opened.library);
    return *own_copy == *holder->initial;
}

#else

bool jm_shim_refill(const jm_arch *arch, const jm_shim *holder, const jm_tls_template *tls_template)
{
    (void)arch;
    (void)holder;
    (void)tls_template;
    return false;
}

#endif

#undef SHIM_OFFSET
