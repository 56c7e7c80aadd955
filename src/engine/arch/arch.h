/*
 * What the engine needs to know about a processor. Each has a file that fills in a jm_arch, and a
 * line in arch.c. More files with its name may hold what is long. Only prepare may use link.h, and
 * of that only scratch.c, object.c and rela.c.
 */
#ifndef JM_ARCH_H
#define JM_ARCH_H

#include "base/bytes.h"
#include "engine/runtime/tls.h"

/* What the linker has to provide for a type of relocation. */
typedef enum jm_need {
    JM_NEED_UNSUPPORTED,
    JM_NEED_NOTHING,
    JM_NEED_ABSOLUTE,   /* the symbol's address, which must be low */
    JM_NEED_NEAR,       /* the symbol within reach of the image */
    JM_NEED_BRANCH,     /* a stub, in case it is not */
    JM_NEED_GOT,        /* a slot with the symbol's address */
    JM_NEED_SMALL_GOT,  /* the same, in the table's first 32 KiB */
    JM_NEED_TLS_INDEX,  /* two slots: module and offset */
    JM_NEED_TLS_MODULE, /* the same, for offset 0 */
    JM_NEED_TLS_DESCRIPTOR,
    JM_NEED_TLS_OFFSET,  /* the symbol's offset in our own module */
    JM_NEED_LOCAL_EXEC,  /* its distance from the thread pointer, the same in every thread, as S */
    JM_NEED_INITIAL_EXEC /* a slot with that distance */
} jm_need;

typedef struct jm_relocation_type {
    const char *name; /* NULL for a number that we do not know */
    uint8_t size;     /* of the place */
    uint8_t need;
    uint8_t bits; /* the value is below 2 to this power; 0 if that places no demand */
} jm_relocation_type;

/* For a processor's list of X(name, number, size of the place, need, bits) and TYPE_PREFIX. */
#define JM_TYPE_NUMBER(name, number, size, need, bits) R_##name = (number),
#define JM_TYPE_ENTRY(name, number, size, need, bits)                                              \
    [number] = {TYPE_PREFIX #name, size, JM_NEED_##need, bits},

/* The values of the psABI's formulas. */
typedef struct jm_operands {
    uint64_t symbol;        /* S */
    uint64_t addend;        /* A */
    uint64_t place;         /* P */
    uint64_t stub;          /* L; 0 if there is none */
    uint64_t slot;          /* GOT + G: the address of the slots that the type needs */
    uint64_t got;           /* GOT */
    size_t room;            /* from the place to the end of its section */
    uint64_t code, veneers; /* where those start; each 4 KiB that the code touches has a veneer */
    unsigned char *veneer_bytes;
} jm_operands;

enum { JM_STUB_SIZE = 16, JM_VENEER_SIZE = 16, JM_THUNK_SIZE = 32, JM_LONGEST_INSTRUCTION = 15 };

/* The stub of a moved instruction, and its CIE and FDE. Its rules take at most half of those. */
enum { JM_MOVED_SIZE = 48, JM_MOVED_FRAME_SIZE = 112 };

/* What is known of a byte of code. */
enum { JM_STARTS_INSTRUCTION = 1, JM_IS_TARGET = 2, JM_IS_BOUNDARY = 4 };

/* An instruction whose NEAR or ABSOLUTE relocation does not fit, and the stub that replaces it. */
typedef struct jm_moving {
    uint32_t type;
    unsigned char *instruction, *stub; /* where they are written */
    jm_writer *rules;               /* for the stub's FDE, if it changes the stack or can fault */
    uint64_t address, stub_address; /* where they run */
    size_t room;                    /* from the instruction to the end of its section */
    size_t field;                   /* the relocation's offset in the instruction */
    uint64_t target;                /* S + A */
} jm_moving;

typedef struct jm_instructions {
    const void *bytes;
    size_t size;
} jm_instructions;

struct jm_link;
struct jm_object;

struct jm_arch {
    const char *name;
    uint16_t machine;
    uint32_t flags;                  /* that the dynamic linker expects in a header */
    const jm_relocation_type *types; /* by number */
    size_t type_count;

    /* Edits an object so that each relocation stands alone and moves no bytes. May be NULL. */
    int (*prepare)(struct jm_link *link, struct jm_object *object);

    /* Writes the relocation at at. False if the value does not fit. */
    bool (*relocate)(uint32_t type, unsigned char *at, const jm_operands *operands);

    /* Whether a NEAR relocation, offset bytes into code, belongs to a jump. May be NULL. */
    bool (*is_branch)(const unsigned char *code, size_t offset);

    /*
     * Marks the instructions of a function and the targets of its branches, or no instruction if it
     * does not decode exactly. NULL where a relocation's place is the start of its instruction.
     */
    void (*mark_instructions)(const unsigned char *code, size_t size, uint8_t *marks);

    /* Writes the stub and a jump to it. False if it is not sure to do the same. */
    bool (*move)(const jm_moving *move);

    /* The psABI lets a NEAR relocation against a missing weak symbol refer to its own place. */
    bool excuses_weak;

    bool has_veneers; /* relocate needs them */

    /* A jump through slot, which will run at place. */
    void (*write_stub)(unsigned char *at, uint64_t place, uint64_t slot);

    /* A jump to target that passes argument as the fourth. */
    void (*write_thunk)(unsigned char *at, uint64_t target, uint64_t argument);

    /* Around and between the pieces of _init or _fini. Empty where the psABI runs neither. */
    jm_instructions prologue, epilogue, nop;

    /* A routine that the compiler calls and that no shared library has, or NULL. May be NULL. */
    jm_function (*find_helper)(const char *name);

    /* Gives the function for JM_NEED_TLS_DESCRIPTOR; tls.h says what that does. May be NULL. */
    jm_function (*tls_descriptor)(void);

    /* The dynamic relocations that give a thread-local's module, and its place in static TLS. */
    uint32_t module_relocation, static_relocation;
    uint32_t address_relocation; /* S + A, in 64 bits */

    /* The GNU property by which a library says that it can bear a shadow stack, and its bits. */
    uint32_t features_property, features;
};

/* Each is NULL where it is not the processor that we run on. */
const jm_arch *jm_arch_host(void);
const jm_arch *jm_arch_aarch64(void);
const jm_arch *jm_arch_riscv64(void);
const jm_arch *jm_arch_x86_64(void);

/* The parts of these that have files of their own. */
jm_function jm_aarch64_find_helper(const char *name);
jm_function jm_aarch64_tls_descriptor(void);
jm_function jm_riscv64_find_helper(const char *name);
int jm_riscv64_prepare(struct jm_link *link, struct jm_object *object);
void jm_x86_64_mark_instructions(const unsigned char *code, size_t size, uint8_t *marks);
bool jm_x86_64_move(const jm_moving *move);
jm_function jm_x86_64_tls_descriptor(void);

static inline bool jm_has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static inline bool jm_fits_signed(uint64_t value, unsigned bits)
{
    return value + ((uint64_t)1 << (bits - 1)) < (uint64_t)1 << bits;
}

/* Stores the low size bytes of value. Every processor with an engine is little-endian. */
static inline bool jm_store(unsigned char *at, uint64_t value, size_t size)
{
    memcpy(at, &value, size);
    return true;
}

/* These store nothing, and give false, if the value does not fit size bytes, which is below 8. */
static inline bool jm_store_signed(unsigned char *at, uint64_t value, unsigned size)
{
    return jm_fits_signed(value, 8 * size) && jm_store(at, value, size);
}

static inline bool jm_store_unsigned(unsigned char *at, uint64_t value, unsigned size)
{
    return value >> 8 * size == 0 && jm_store(at, value, size);
}

static inline bool jm_store_either(unsigned char *at, uint64_t value, unsigned size)
{
    return jm_store_signed(at, value, size) || jm_store_unsigned(at, value, size);
}

#endif
