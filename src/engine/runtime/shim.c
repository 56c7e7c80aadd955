/*
 * Static TLS. Only the dynamic linker can hand it out and fill it in for threads that already run,
 * and it does so for a library that has an initial-exec relocation. So we write a shared object
 * with nothing but that relocation, have it opened, and read the result.
 */
#include "engine/arch/arch.h"

#include "base/elf.h"
#include "base/list.h"

#include <stdatomic.h>
#include <stdio.h>

/* glibc never takes padding back, so each room has at least this alignment, and fillers come first.
 */
enum { ROOM_UNIT = 16 };

/*
 * The thread pointer has the first on every processor (glibc gives it 64 on x86-64), and more if
 * the executable's thread-locals ask for it.
 */
enum { USUAL_ALIGNMENT = 16, LARGEST_ALIGNMENT = 4 * JM_KIB };

/* Its addresses are its offsets. The name of its symbol, or its thread-locals, follow it. */
typedef struct shim {
    jm_elf_header header;
    jm_elf_segment segments[4];
    uint64_t dynamic[9][2];
    jm_elf_symbol symbols[2];
    jm_elf_relocation relocation;
    uintptr_t result;
    uint32_t hash[5];
    char strings[4];
} shim;

typedef struct shim_request {
    const jm_arch *arch;
    uint32_t relocation;
    const char *name; /* of the symbol that it is against, or NULL for the start of the template */
    jm_tls_template tls_template;
} shim_request;

struct jm_tls_room {
    jm_list in_all; /* first */
    jm_library *library;
    size_t depth, size;
    bool is_closed;
};

/* The farthest from the thread pointer comes first. */
static jm_list rooms = JM_EMPTY_LIST(rooms);

/* 1 + the generation of the process in which a thread is opening or closing rooms, or 0. */
static unsigned busy;

#define SHIM_OFFSET(field) offsetof(shim, field)

static void fill_shim(shim *self, const shim_request *asked, size_t tail, size_t size)
{
    const jm_tls_template *tls_template = &asked->tls_template;
    const unsigned access = JM_PF_R | JM_PF_W;
    *self = (shim){.header = {JM_ELF_MAGIC, JM_ELFCLASS64, JM_ELFDATA2LSB, 1, .type = JM_ET_DYN,
                              .machine = asked->arch->machine, .version = 1,
                              .segments_offset = SHIM_OFFSET(segments), .flags = asked->arch->flags,
                              .header_size = sizeof self->header,
                              .segment_size = sizeof(jm_elf_segment),
                              .segment_count = asked->name ? 3 : 4},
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
                                {.type = JM_PT_TLS,
                                 .flags = JM_PF_R,
                                 .offset = tail,
                                 .address = tail,
                                 .file_size = tls_template->initial_size,
                                 .size = tls_template->size,
                                 .alignment = tls_template->alignment}},
                   .dynamic = {{JM_DT_HASH, SHIM_OFFSET(hash)},
                               {JM_DT_STRTAB, SHIM_OFFSET(strings)},
                               {JM_DT_STRSZ, size - SHIM_OFFSET(strings)},
                               {JM_DT_SYMTAB, SHIM_OFFSET(symbols)},
                               {JM_DT_SYMENT, sizeof(jm_elf_symbol)},
                               {JM_DT_RELA, SHIM_OFFSET(relocation)},
                               {JM_DT_RELASZ, sizeof self->relocation},
                               {JM_DT_RELAENT, sizeof self->relocation}},
                   .relocation = {SHIM_OFFSET(result),
                                  (uint64_t)(asked->name != NULL) << 32 | asked->relocation, 0},
                   .hash = {1, 2}};
    if (asked->name)
        self->symbols[1] = (jm_elf_symbol){.name = (uint32_t)(tail - SHIM_OFFSET(strings)),
                                           .info = JM_STB_GLOBAL << 4 | JM_STT_TLS};
}

/* The dynamic linker takes a path that it has seen for the same library, so each is spelt anew. */
static int spell_path(int file, char *path)
{
    static atomic_ullong serial;
    int error = jm_descriptor_directory(file, path);
    if (error)
        return error;
    char *end = path + strnlen(path, JM_PATH_SIZE / 2);
    for (unsigned long long digits = ++serial; digits; digits /= 2)
        end = stpcpy(end, digits % 2 ? "/." : "//");
    snprintf(end, 16, "/%d", file);
    return 0;
}

/* -ENOEXEC if the dynamic linker refuses it, and then *why is its message. */
static int open_shim(const shim_request *asked, jm_library **library, uintptr_t *result,
                     const char **why)
{
    const size_t tail = jm_round_up(sizeof(shim), jm_max(asked->tls_template.alignment, 1));
    const void *rest = asked->name ? asked->name : asked->tls_template.initial;
    const size_t rest_size =
        asked->name ? strlen(asked->name) + 1 : asked->tls_template.initial_size;
    shim head;
    fill_shim(&head, asked, tail, tail + rest_size);
    char path[JM_PATH_SIZE];
    int file, error = jm_file_open_memory("jitmem TLS", &file);
    if (error)
        return error;
    uintptr_t base = 0;
    if (!(error = jm_file_grow(file, 0, tail + rest_size, false)) &&
        !(error = jm_file_write(file, &head, sizeof head, 0)) &&
        !(error = jm_file_write(file, rest, rest_size, tail)) && !(error = spell_path(file, path)))
        error = (*library = jm_library_open_unnamed(path, &base, why)) ? 0 : -ENOEXEC;
    jm_file_close(file);
    if (!error)
        *result = ((const shim *)jm_pointer(base))->result;
    return error;
}

static bool ask_dynamic_linker(const jm_arch *arch, uint32_t relocation, const char *name,
                               uintptr_t *result)
{
    jm_library *library;
    const char *why;
    if (open_shim(&(shim_request){arch, relocation, name, {0}}, &library, result, &why) != 0)
        return false;
    jm_library_close(library);
    return true;
}

bool jm_find_static_tls(const jm_arch *arch, const char *name, uintptr_t *distance)
{
    /* glibc divides by zero at the second question, if the name's library has no thread-locals. */
    uintptr_t module;
    return ask_dynamic_linker(arch, arch->module_relocation, name, &module) && module &&
           ask_dynamic_linker(arch, arch->static_relocation, name, distance);
}

static int fail_room(int error, const char *why, const jm_tls_template *tls_template)
{
    if (error == -ENOMEM)
        return jm_fail_heap("static TLS");
    if (error != -ENOEXEC)
        return jm_fail(error,
                       "static TLS needs memfd_create and /proc, and cannot be had (%s); compile "
                       "with -fPIC",
                       strerror(-error));
    if (!strstr(why, "static TLS"))
        return jm_fail(-ENOTSUP, "this C library gives no static TLS (%.400s); compile with -fPIC",
                       why);
    size_t wanted = tls_template->size + 2 * tls_template->alignment + JM_KIB;
    jm_lock(JM_LOCK_ENGINE);
    for (const jm_list *node = rooms.next; node != &rooms; node = node->next)
        wanted += ((const jm_tls_room *)node)->size;
    jm_unlock(JM_LOCK_ENGINE);
    return jm_fail(
        -ENOSPC,
        "static TLS has no room for %zu more bytes, aligned to %zu; compile with -fPIC, or "
        "%sstart the program with GLIBC_TUNABLES=glibc.rtld.optional_static_tls=%zu",
        tls_template->size, tls_template->alignment,
        tls_template->alignment > USUAL_ALIGNMENT
            ? "give the executable a thread-local of that alignment and "
            : "",
        wanted);
}

/*
 * No lock may be held while the dynamic linker works, so threads take turns. Without its turn a
 * thread can only waste room, and it gives up waiting since it may itself hold the dynamic linker's
 * lock.
 */
static bool take_turn(uint64_t patience)
{
    const uint64_t start = patience ? jm_nanoseconds() : 0;
    for (unsigned attempt = 0;; jm_pause(attempt++)) {
        jm_lock(JM_LOCK_ENGINE);
        const bool is_free = busy != 1 + jm_process_generation();
        busy = 1 + jm_process_generation();
        jm_unlock(JM_LOCK_ENGINE);
        if (is_free || !patience || jm_nanoseconds() - start > patience)
            return is_free;
    }
}

/* glibc takes back only the farthest room, and forgets any other. So those stay open until then. */
static void end_turn(void)
{
    jm_lock(JM_LOCK_ENGINE);
    for (jm_tls_room *room;
         !jm_list_is_empty(&rooms) && (room = (jm_tls_room *)rooms.next)->is_closed;) {
        jm_list_remove(&room->in_all);
        jm_unlock(JM_LOCK_ENGINE);
        jm_library_close(room->library);
        jm_heap_free(room);
        jm_lock(JM_LOCK_ENGINE);
    }
    busy = 0;
    jm_unlock(JM_LOCK_ENGINE);
}

/* Without room to give it in, it is a filler, which goes with the room after it. */
static int add_room(const jm_arch *arch, jm_tls_template tls_template, jm_tls_room **room,
                    uintptr_t *distance, const char **why)
{
    jm_tls_room *made = jm_heap_zeroed(1, sizeof *made);
    int error = made ? open_shim(&(shim_request){arch, arch->static_relocation, NULL, tls_template},
                                 &made->library, distance, why)
                     : -ENOMEM;
    if (error) {
        jm_heap_free(made);
        return error;
    }
    made->depth = (intptr_t)*distance < 0 ? -*distance : *distance + tls_template.size;
    made->size = tls_template.size;
    made->is_closed = !room;
    jm_lock(JM_LOCK_ENGINE);
    jm_list *before = &rooms;
    while (before->next != &rooms && ((const jm_tls_room *)before->next)->depth > made->depth)
        before = before->next;
    jm_list_push(before, &made->in_all);
    jm_unlock(JM_LOCK_ENGINE);
    if (room)
        *room = made;
    return 0;
}

/* The first filler shows where the rooms end. */
static int add_fillers(const jm_arch *arch, size_t alignment, const char **why)
{
    uintptr_t distance;
    int error = add_room(arch, (jm_tls_template){.size = ROOM_UNIT, .alignment = ROOM_UNIT}, NULL,
                         &distance, why);
    const size_t gap =
        error ? 0 : ((intptr_t)distance < 0 ? distance : -(distance + ROOM_UNIT)) % alignment;
    return gap ? add_room(arch, (jm_tls_template){.size = gap, .alignment = ROOM_UNIT}, NULL,
                          &distance, why)
               : error;
}

int jm_room_open(const jm_arch *arch, const jm_tls_template *tls_template, jm_tls_room **room,
                 uintptr_t *distance)
{
    enum { SECOND = 1000000000 };
    if (tls_template->alignment > LARGEST_ALIGNMENT)
        return jm_fail(-ENOTSUP,
                       "static TLS can be aligned to %d bytes, and not to %zu; compile with -fPIC",
                       LARGEST_ALIGNMENT, tls_template->alignment);
    jm_tls_template rounded = *tls_template;
    rounded.alignment = jm_max(tls_template->alignment, ROOM_UNIT);
    rounded.size = jm_round_up(jm_max(tls_template->size, 1), rounded.alignment);
    const char *why = "";
    const bool has_turn = take_turn(SECOND);
    int error = rounded.alignment > ROOM_UNIT ? add_fillers(arch, rounded.alignment, &why) : 0;
    if (!error)
        error = add_room(arch, rounded, room, distance, &why);
    if (error)
        error = fail_room(error, why, &rounded);
    if (has_turn)
        end_turn();
    return error;
}

void jm_room_close(jm_tls_room *room)
{
    jm_lock(JM_LOCK_ENGINE);
    room->is_closed = true;
    jm_unlock(JM_LOCK_ENGINE);
    if (take_turn(0)) /* or else the thread whose turn it is will see to it */
        end_turn();
}

#undef SHIM_OFFSET
