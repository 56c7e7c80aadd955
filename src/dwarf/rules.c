/* The rules that a user gives for a frame: checks DWARF's instructions, or makes them of steps. */
#include "dwarf/frames.h"

#include "arch/arch.h"
#include "base/error.h"

/* DW_CFA_*. The last three have an operand in their low six bits. */
enum {
    ADVANCE_4 = 4,
    SAVE_EXTENDED = 5,
    RESTORE_EXTENDED = 6,
    REMEMBER_STATE = 10,
    RESTORE_STATE = 11,
    DEFINE_FRAME = 12,
    NEGATE_SIGNING = 0x2d,
    ARGUMENTS_SIZE = 0x2e,
    ADVANCE = 0x40,
    SAVE = 0x80,
    RESTORE = 0xc0
};

/* libgcc keeps remembered states on the stack. */
enum { MOST_REMEMBERED = 64, POINTER = sizeof(uintptr_t) };

static const jm_frame_abi abi = JM_FRAME_ABI;

bool jm_entry_cie(jm_cie *cie)
{
    static const unsigned char units[] = {1, 0x80 - POINTER};
    static const unsigned char rules[] = {JM_ENTRY_RULES};
    *cie = (jm_cie){.units = jm_reader_of(units, sizeof units),
                    .return_register = abi.return_address,
                    .rules = jm_reader_of(rules, sizeof rules)};
    return abi.registers > 0;
}

/*
 * A letter for each operand: a register, a number, a block with its size, or an advance of that
 * many bytes. NULL for DW_CFA_set_loc, whose address would not move with the code, and for the
 * unknown.
 */
static const char *operands_of(unsigned code)
{
    static const char *const plain[] = {"",   NULL, "1",  "2", "4",  "rn", "r", "r",
                                        "r",  "rr", "",   "",  "rn", "r",  "n", "b",
                                        "rb", "rn", "rn", "n", "rn", "rn", "rb"};
    if (code >= ADVANCE)
        return (code & RESTORE) == SAVE ? "n" : "";
    if (code < sizeof plain / sizeof *plain)
        return plain[code];
    return code == ARGUMENTS_SIZE ? "n" : code == NEGATE_SIGNING && abi.signs_returns ? "" : NULL;
}

typedef struct progress {
    uint64_t offset;
    size_t remembered;
} progress;

/* Returns what is wrong with the next instruction, or NULL. */
static const char *check_rule(jm_reader *rules, progress *done)
{
    unsigned code = (unsigned)jm_read_fixed(rules, 1);
    const char *operand = operands_of(code);
    if (!operand)
        return "is not one that can be used here";
    bool are_known = code < SAVE || code % ADVANCE < abi.registers;
    done->offset += (code & RESTORE) == ADVANCE ? code % ADVANCE : 0;
    for (; *operand; operand++) {
        if (*operand == 'r')
            are_known &= jm_read_number(rules) < abi.registers;
        else if (*operand == 'n')
            jm_read_number(rules);
        else if (*operand == 'b')
            jm_take(rules, jm_read_number(rules));
        else
            done->offset += jm_read_fixed(rules, (size_t)(*operand - '0'));
    }
    if (code == RESTORE_STATE && done->remembered == 0)
        return "restores a state that was not remembered";
    if (code == REMEMBER_STATE && done->remembered == MOST_REMEMBERED)
        return "remembers more than 64 states";
    done->remembered += code == REMEMBER_STATE;
    done->remembered -= code == RESTORE_STATE;
    if (rules->has_failed)
        return "runs past the end of cfi";
    return are_known ? NULL : "names a register that this processor does not have";
}

static int check_rules(const jitmem_code_details *details, size_t size)
{
    jm_reader rules = jm_reader_of(details->cfi, details->cfi_size);
    for (progress done = {0, 0}; jm_bytes_left(&rules);) {
        size_t offset = details->cfi_size - jm_bytes_left(&rules);
        unsigned code = *rules.next;
        const char *fault = check_rule(&rules, &done);
        if (fault || done.offset > size)
            return jm_fail(-EINVAL, "the instruction 0x%02x at byte %zu of cfi %s", code, offset,
                           fault ? fault : "advances past the end of the function");
    }
    return 0;
}

static void put_advance(jm_writer *writer, progress *done, uint64_t offset)
{
    uint64_t distance = offset - done->offset;
    done->offset = offset;
    if (distance >= ADVANCE) {
        jm_put_fixed(writer, ADVANCE_4, 1);
        jm_put_fixed(writer, distance, sizeof(uint32_t));
    } else if (distance) {
        jm_put_fixed(writer, ADVANCE | distance, 1);
    }
}

/* Here and in the next, bytes counts downward from the stack pointer at the entry. */
static void define_frame(jm_writer *writer, unsigned base, uint64_t bytes)
{
    jm_put_fixed(writer, DEFINE_FRAME, 1);
    jm_put_number(writer, base);
    jm_put_number(writer, bytes + abi.pushed_by_call);
}

static void put_saved_register(jm_writer *writer, unsigned number, uint64_t bytes)
{
    jm_put_fixed(writer, SAVE_EXTENDED, 1);
    jm_put_number(writer, number);
    jm_put_number(writer, (bytes + abi.pushed_by_call) / POINTER);
}

static const char *write_prologue(jm_writer *writer, const jitmem_frame_step *step, progress *done)
{
    /* The frame pointer, and above it the return address unless the call has pushed that. */
    const uint32_t least = 2 * POINTER - abi.pushed_by_call;
    const uint32_t bytes = step->bytes ? step->bytes : least;
    if (!abi.prologue_size)
        return "asks for the usual prologue, and this processor has none";
    if (bytes < least || bytes % POINTER || (abi.pushed_by_call && bytes != least))
        return "has bytes that the usual prologue cannot take";
    put_advance(writer, done, done->offset + abi.push_size);
    define_frame(writer, abi.stack_pointer, bytes);
    put_saved_register(writer, abi.frame_pointer, bytes);
    if (!abi.pushed_by_call)
        put_saved_register(writer, abi.return_address, bytes - POINTER);
    put_advance(writer, done, (uint64_t)step->offset + abi.prologue_size);
    define_frame(writer, abi.frame_pointer, bytes);
    return NULL;
}

/* Returns what is wrong with the step, or NULL. */
static const char *write_step(jm_writer *writer, const jitmem_frame_step *step, progress *done)
{
    if (step->offset < done->offset)
        return "is out of order";
    if (step->reg >= abi.registers)
        return "names a register that this processor does not have";
    put_advance(writer, done, step->offset);
    switch (step->change) {
    case JITMEM_FRAME_POINTER:
        if (step->reg && step->reg != abi.frame_pointer)
            return "sets reg, but the usual prologue sets only the frame pointer";
        return write_prologue(writer, step, done);
    case JITMEM_FRAME_SIZE:
        if (step->reg && step->reg != abi.stack_pointer)
            return "sets reg, but JITMEM_FRAME_SIZE describes only the stack pointer";
        define_frame(writer, abi.stack_pointer, step->bytes);
        return NULL;
    case JITMEM_FRAME_SAVED:
        put_saved_register(writer, step->reg, step->bytes);
        return step->bytes && step->bytes % POINTER == 0
                   ? NULL
                   : "has bytes that are not a positive multiple of the size of a pointer";
    case JITMEM_FRAME_RESTORED:
        if (step->bytes)
            return "sets bytes, which JITMEM_FRAME_RESTORED does not use";
        jm_put_fixed(writer, RESTORE_EXTENDED, 1);
        jm_put_number(writer, step->reg);
        return NULL;
    }
    return "has an unknown change";
}

int jm_rules_write(jm_writer *writer, const jitmem_code_details *details, size_t size)
{
    if (details->cfi) {
        jm_put(writer, details->cfi, details->cfi_size);
        return check_rules(details, size);
    }
    progress done = {0, 0};
    for (size_t index = 0; index < details->step_count; index++) {
        const char *fault = write_step(writer, &details->steps[index], &done);
        if (fault || done.offset > size)
            return jm_fail(-EINVAL, "steps[%zu] %s", index,
                           fault ? fault : "lies outside the function");
    }
    return 0;
}
