/*
 * The state of one load. It goes through these steps, each in the file of that name:
 *
 *   inputs     which objects take part, with archive, object and rela reading the formats
 *   sections   which sections are kept, and their offsets in the parts of the image
 *   pieces     the functions that the sections .init and .fini make up
 *   symbols    which definition each name has
 *   versions   which names with a version stand for a plain one
 *   relocate   first to see what the relocations need, and later to apply them
 *   imports    addresses for the names that are left
 *   reach      where the image may lie; moves helps the references that no place suits
 *   got        the slots and stubs through which code reaches any address
 *   frames     whether the unwind tables are safe to register
 *   exports    the table that outlives the load
 *   lines      the source lines of the functions
 *   names      the records of the functions
 *   startup    the constructors
 *
 * A function that returns int sets the error text when it fails.
 */
#ifndef JM_LINK_H
#define JM_LINK_H

#include "base/elf.h"
#include "base/error.h"
#include "engine/arch/arch.h"
#include "engine/engine.h"

/* Where else a symbol can be, besides the parts of the image. */
enum {
    JM_TLS = JM_IMAGE_PARTS, /* offsets in the engine's thread-local module */
    JM_ABSOLUTE,
    JM_NOWHERE, /* not defined, or in a section that is not loaded */
    JM_PLACES
};

typedef struct jm_object jm_object;

/* A definition yields to a stronger one. */
typedef enum jm_strength { JM_UNDEFINED, JM_WEAK, JM_COMMON, JM_STRONG, JM_IMPORTED } jm_strength;

/* Sections are laid out by kind, in this order. */
typedef enum jm_kind {
    JM_SKIPPED,
    JM_DISCARDED, /* its COMDAT group came from another object first */
    JM_PLAIN,
    JM_NAMED, /* unknown to ld's script: all of that name lie together, from __start_ to __stop_ */
    JM_FRAMES,
    JM_TLS_ZEROS,
    JM_CONSTRUCTORS,
    JM_DESTRUCTORS,
    JM_INIT_PIECE,
    JM_FINI_PIECE,
    JM_KINDS
} jm_kind;

typedef struct jm_section {
    size_t offset; /* in its place */
    size_t size;
    struct jm_section *next; /* of the same kind, for those that are not plain */
    const jm_object *object;
    int32_t priority;
    uint8_t place;
    uint8_t kind;
    bool is_reversed; /* .ctors and .dtors list their functions backward */
} jm_section;

typedef struct jm_section_list {
    jm_section *first, *last;
} jm_section_list;

typedef struct jm_symbol {
    const char *name;
    const jm_object *object;   /* that defines it, or else that first used it */
    const jm_section *section; /* if there is one, value counts from its start */
    uint64_t value;
    union {
        uint64_t size;
        jm_tls_module *module; /* of a thread-local that is imported */
    };
    uint32_t slot, tls_slot, stub; /* each 1 + an index into the GOT or the stubs, or 0 */
    uint8_t place;
    uint8_t strength;
    bool is_used;     /* by a relocation */
    bool is_required; /* by a reference that is not weak */
    bool is_tls;
    bool is_ifunc;
    bool binds_locally;  /* it is hidden or protected */
    bool is_singleton;   /* a variable that each object defines which has included its header */
    bool has_small_slot; /* for JM_NEED_SMALL_GOT */
} jm_symbol;

/* A member of an archive that could define a name. */
typedef struct jm_offer {
    struct jm_archive *archive;
    jm_object *member;
    struct jm_global *global;
    struct jm_offer *next; /* for the same name */
    bool is_strong_data;
} jm_offer;

/* All that is known about a name. */
typedef struct jm_global {
    jm_symbol symbol; /* first */
    size_t length;
    uint32_t hash;
    bool has_group;    /* it is the signature of a COMDAT group that has been kept */
    bool is_linked;    /* a link defines it */
    bool has_yielded;  /* an input's definition has given way */
    bool has_version;  /* as NAME, or as NAME@VERSION: an input has NAME@@VERSION */
    bool needs_static; /* as an imported thread-local, it has to be in static TLS */
    bool is_root;      /* exported or required by the options */
    bool is_unwinder;  /* part of the unwinder, which the inputs may not replace */
    size_t alignment;  /* of a COMMON symbol */
    jm_offer *offers;
    jm_section_list named;
    struct jm_global *plain; /* NAME, if it is NAME@VERSION */
    uint8_t near_bits;       /* that its distance from the image must fit, as an import; or 0 */
    size_t slack;            /* the largest addend of those relocations */
    const struct jm_reference *anchor; /* a reference to it that cannot be moved */
    jm_function thunk;                 /* one of ours, to be called with the engine's lifetime */
    bool is_cpu_data, is_header;
    const jitmem_binding *binding;
    struct jm_global *next;
} jm_global;

/* A NEAR or ABSOLUTE relocation against a name from outside the inputs. */
typedef struct jm_reference {
    jm_global *global;
    const jm_section *section;
    size_t offset;
    uint64_t addend;
    uint32_t type;
    bool can_move, is_moved;
    size_t field, stub; /* its offset in its instruction, and that of its stub in the code */
    struct jm_reference *next;
} jm_reference;

typedef struct jm_relocations {
    const jm_elf_relocation *entries;
    size_t count;
} jm_relocations;

struct jm_object {
    const char *name;
    const unsigned char *data;
    size_t size;
    const jm_elf_section *headers;
    size_t section_count;
    const char *section_names, *names;
    size_t section_names_size, names_size;
    const jm_elf_symbol *entries;
    const jm_elf_word *large_indexes;
    size_t symbol_count, local_count;

    /* Once it takes part: */
    jm_section *sections;
    jm_symbol **symbols;
    jm_relocations *lists; /* by section, those that are not in the file as they stand; or NULL */
    jm_object *next;
};

typedef struct jm_archive {
    jm_object *members;
    size_t member_count;
    jm_offer *offers; /* in the order of an archive's index */
    size_t offer_count;
    uint64_t *wanted;    /* a bit an offer: its name has been asked for */
    bool *is_run_wanted; /* false only where a whole run of those bits is clear */
} jm_archive;

/* A symbol that has slots or a stub. */
typedef struct jm_user {
    jm_symbol *symbol;
    struct jm_user *next;
} jm_user;

typedef struct jm_link {
    const jm_arch *arch;
    const jitmem_engine_options *options;
    jitmem_engine *engine;

    struct jm_scratch *scratch;
    unsigned char *scratch_free, *scratch_end;

    bool has_versions, has_integer_halves;
    jm_global **table;
    size_t table_slots, global_count;
    jm_global *globals, **globals_end; /* in the order of first mention */
    size_t name_budget;                /* bytes of names and lines that may still be read */

    jm_object *objects, **objects_end;
    jm_section_list lists[JM_KINDS];
    size_t prologue_offsets[2]; /* of _init and _fini, in the code */
    jm_part parts[JM_PLACES];
    size_t tls_initial_size;

    jm_user *users, **users_end;
    size_t slot_count, stub_count;
    size_t private_count; /* words of data for the stubs of IFUNCs */
    uint32_t module_slot;
    jm_section got;
    size_t stubs_offset, private_offset, veneers_offset, frames_offset, tls_offset;
    jm_part constants_before_frames;
    jm_frames frames;             /* once they are checked */
    const jm_object *static_user; /* the first that needs our thread-locals in static TLS */

    jm_reference *references, **references_end;
    bool has_moves;
    size_t move_count;       /* of the references that have a stub */
    jm_section moved_frames; /* of those stubs */
    size_t low_limit;        /* that the image must end below, and the object that asks for it */
    const jm_object *low_object;
    jm_bounds bounds;              /* for the image */
    const jm_global *confiners[2]; /* the last that narrowed them, and the one before */
} jm_link;

static inline unsigned jm_binding_of(const jm_elf_symbol *entry)
{
    return entry->info >> 4U;
}

static inline unsigned jm_type_of(const jm_elf_symbol *entry)
{
    return entry->info & 0xfU;
}

static inline bool jm_is_common(const jm_elf_symbol *entry)
{
    return entry->section == JM_SHN_COMMON || entry->section == JM_SHN_X86_64_LCOMMON;
}

static inline uintptr_t jm_symbol_address(const jm_link *link, const jm_symbol *symbol)
{
    const jm_section *section = symbol->section;
    return (uintptr_t)symbol->value + (section
                                           ? link->parts[section->place].address + section->offset
                                           : link->parts[symbol->place].address);
}

static inline uintptr_t jm_stub_address(const jm_link *link, const jm_symbol *symbol)
{
    return link->parts[JM_CODE].address + link->stubs_offset +
           (symbol->stub - 1) * (size_t)JM_STUB_SIZE;
}

static inline jm_tls_module *jm_module_of(const jm_link *link, const jm_symbol *symbol)
{
    return symbol->place == JM_TLS           ? link->engine->tls
           : symbol->strength == JM_IMPORTED ? symbol->module
                                             : NULL;
}

/* Of a thread-local in static TLS, from the thread pointer. */
static inline uintptr_t jm_symbol_distance(const jm_link *link, const jm_symbol *symbol)
{
    return jm_tls_distance(jm_module_of(link, symbol)) + jm_symbol_address(link, symbol);
}

/* The address by which the program knows a symbol. */
static inline uintptr_t jm_public_address(const jm_link *link, const jm_symbol *symbol)
{
    return symbol->is_ifunc ? jm_stub_address(link, symbol) : jm_symbol_address(link, symbol);
}

/* Those that are the same for all relocations. */
static inline jm_operands jm_common_operands(const jm_link *link)
{
    const jm_part *code = &link->parts[JM_CODE];
    return (jm_operands){.got = link->parts[JM_CONSTANTS].address + link->got.offset,
                         .code = code->address,
                         .veneers = code->address + link->veneers_offset,
                         .veneer_bytes = code->bytes ? code->bytes + link->veneers_offset : NULL};
}

/* The image must end below 2 to that power, for the sake of this object. */
static inline void jm_keep_low(jm_link *link, unsigned bits, const jm_object *object)
{
    if ((uint64_t)1 << bits < link->low_limit) {
        link->low_limit = (size_t)1 << bits;
        link->low_object = object;
    }
}

/* scratch.c: zeroed memory that lasts as long as the load. NULL sets the error text. */

void *jm_scratch(jm_link *link, size_t count, size_t size);
char *jm_scratch_join(jm_link *link, const char *first, const char *second);
void jm_scratch_free(jm_link *link);

/* table.c */

jm_global *jm_global_find(jm_link *link, const char *name);
/* Finds or makes the entry. name must outlive the load. */
int jm_global_get(jm_link *link, const char *name, jm_global **global);

/* An archive can need a pass for each member, so a pass skips whole runs of unwanted offers. */
enum { JM_OFFERS_IN_WORD = 64, JM_OFFERS_IN_RUN = 64 * JM_OFFERS_IN_WORD };

void jm_offer_want(const jm_offer *offer);
/* Notes a reference that is not weak. */
void jm_global_require(jm_global *global);

/* versions.c */

/* jm_global_get for a symbol of an object. A default version, NAME@@VERSION, is NAME. */
int jm_global_of(jm_link *link, const jm_object *object, size_t index, jm_global **global);
/* Turns a reference to NAME@VERSION into one to NAME, if that does not come from the process. */
int jm_versions_join(jm_link *link);

/* object.c */

#define jm_fail_damaged(object, format, ...)                                                       \
    jm_fail(-ENOEXEC, "%.200s is truncated or damaged: " format, (object)->name, __VA_ARGS__)

bool jm_starts_with(const void *data, size_t size, const char *magic);
/* Whether data is meant for a linker at all; archives may hold other things. */
bool jm_looks_like_object(const unsigned char *data, size_t size);
/* Given name, data and size, checks the headers and tables. Then every section lies in the file. */
int jm_object_open(const jm_arch *arch, jm_object *object);
const char *jm_section_name(const jm_object *object, size_t index);
/* For messages: a section's symbol goes by the section's name. */
const char *jm_symbol_name(const jm_object *object, size_t index);
/* The section of a symbol whose index is not a special one. It may be out of range. */
size_t jm_symbol_section(const jm_object *object, size_t index);

/* archive.c */

bool jm_is_archive(const jitmem_input *input);
/* Opens each member that is an object. */
int jm_archive_open(jm_link *link, const jitmem_input *input, jm_archive *archive);

/* inputs.c */

int jm_inputs_gather(jm_link *link, const jitmem_input *inputs, size_t count);
/* The symbol behind the exported function, or after those the required name, with this index. */
int jm_root_get(jm_link *link, size_t index, jm_global **global);

/* sections.c */

static inline size_t jm_section_index(const jm_section *section)
{
    return (size_t)(section - section->object->sections);
}

/* Priorities beyond those that the name of a list of constructors or destructors can give. */
enum { JM_BEFORE_ALL = -1, JM_NO_PRIORITY = 65536 };

int jm_sections_add(jm_link *link, jm_object *object);
int jm_sections_lay_out(jm_link *link, const jm_section_list *list);
/* Lays out the sections that had to wait for all objects. */
int jm_sections_finish(jm_link *link);
/* Lays out the frames behind all other constants. It may be called again when they have grown. */
int jm_sections_place_frames(jm_link *link);
void jm_sections_copy(const jm_link *link);
int jm_make_room(jm_link *link, unsigned place, uint64_t size, uint64_t alignment, size_t *offset);

/* pieces.c */

int jm_pieces_place(jm_link *link);
/* Writes what lies around the pieces, before those are copied. */
void jm_pieces_surround(const jm_link *link);
/* The function that the pieces of this kind make up, or 0. */
uintptr_t jm_pieces_entry(jm_link *link, jm_kind kind);

/* startup.c */

int jm_startup_run(jm_link *link);

/* symbols.c */

int jm_symbols_add(jm_link *link, jm_object *object);
/* Gives room to what has none yet: COMMON symbols and IFUNCs. */
int jm_symbols_finish(jm_link *link);

/* rela.c: index is that of a section that holds relocations, and the check comes first. */

static inline bool jm_holds_relocations(const jm_elf_section *header)
{
    return header->type == JM_SHT_RELA || header->type == JM_SHT_CREL;
}

int jm_relocations_check(const jm_object *object, size_t index);
int jm_relocations_get(jm_link *link, jm_object *object, size_t index, jm_relocations *list);
int jm_relocations_set(jm_link *link, jm_object *object, size_t index, jm_relocations list);

/* relocate.c */

int jm_relocations_scan(jm_link *link);
/* The first values of the thread-locals, and once those have their place, all the rest. */
int jm_relocations_apply_to_tls(jm_link *link);
int jm_relocations_apply(jm_link *link);

/* got.c */

/* A thread-local's slots are its jm_tls_index, and then a descriptor. */
enum { JM_TLS_DESCRIPTOR_SLOT = 2, JM_TLS_SLOTS = 4 };

int jm_give_slot(jm_link *link, jm_symbol *symbol);
int jm_give_tls_slots(jm_link *link, jm_symbol *symbol);
int jm_give_stub(jm_link *link, jm_symbol *symbol);
/* Gives an IFUNC the stub that is its address. */
int jm_give_stand_in(jm_link *link, jm_symbol *symbol);
void jm_give_module_slots(jm_link *link);
uintptr_t jm_slot_address(const jm_link *link, size_t slot);
int jm_got_place(jm_link *link);
void jm_got_fill(const jm_link *link);
void jm_got_resolve_ifuncs(const jm_link *link);

/* imports.c */

int jm_imports_bind(jm_link *link);
/* Lets weak and COMMON definitions give way to the links', and singletons to the process's. */
int jm_imports_yield(jm_link *link);
int jm_imports_resolve(jm_link *link);
void jm_imports_fill(const jm_link *link);

/* moves.c */

/* Gives a stub to each reference that can move, and an anchor to the symbols of the others. */
int jm_moves_plan(jm_link *link);
/* Applies all references if there is such a plan, after the other relocations. */
int jm_moves_apply(jm_link *link);
/* Whether it is an ABSOLUTE reference to an address that has too many bits. */
bool jm_is_too_high(const jm_link *link, const jm_reference *reference);

/* reach.c */

/* Sets link->bounds to where the image reaches its imports. */
int jm_reach_confine(jm_link *link);
/* Widens them, for want of room there. It fails if that has been done before. */
int jm_reach_loosen(jm_link *link);

/* frames.c */

/* The size of an .eh_frame section without its terminator. */
size_t jm_frames_size(const unsigned char *frames, size_t size);
/* Once they are relocated, since a relocation can change any byte. It sets link->frames. */
int jm_frames_check(jm_link *link);

/* lines.c */

/* The functions are sorted. Their lines last as long as the load. */
int jm_lines_give(jm_link *link, jm_description *functions, size_t count);

/* names.c */

/* Before the code is published. */
int jm_names_give(jm_link *link);

/* debugger.c */

/* Gives the gdb tool a copy of each object, once the code is published. */
void jm_debugger_tell(const jm_link *link);

/* exports.c */

int jm_exports_build(jm_link *link);

#endif
