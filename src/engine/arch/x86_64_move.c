/*
 * Moves an x86-64 instruction that cannot reach its data into a stub, where a borrowed register
 * holds the address. The stub steps over the red zone, and changes no flag and no other register.
 */
#include "engine/arch/arch.h"

#if defined __x86_64__ && defined __LP64__ && defined __ELF__

#include "base/bytes.h"
#include "engine/arch/x86_64_decode.h"

enum { RAX = 0, RBX = 3, RSP = 4, RSI = 6, RDI = 7 };
enum { PUSH = 0x50, POP = 0x58, NOP = 0x90, JUMP_SIZE = 5 };
enum { RED_ZONE = 128, STACK_SLOT = 8, DISPLACEMENT = 4 };

/* The register field of opcode FF. */
enum { CALLS = 2, JUMPS = 4, PUSHES = 6 };

static void step_stack(jm_writer *stub, int bytes)
{
    jm_put(stub, "\x48\x8d\xa4\x24", 4); /* lea bytes(%rsp), %rsp */
    jm_put_fixed(stub, (uint64_t)bytes, 4);
}

static void borrow(jm_writer *stub, int depth, unsigned scratch, uint64_t address)
{
    step_stack(stub, -depth);
    jm_put_fixed(stub, PUSH + scratch, 1);
    jm_put_fixed(stub, 0xb848 + (scratch << 8), 2); /* movabs $address, %scratch */
    jm_put_fixed(stub, address, 8);
}

/* Lowers the stack pointer past the red zone and one word, and stores the variable above it. */
static void copy_to_stack(jm_writer *stub, uint64_t address, unsigned height)
{
    borrow(stub, RED_ZONE + STACK_SLOT, RAX, address);
    jm_put(stub, "\x48\x8b\x00\x48\x89\x84\x24", 7); /* mov (%rax), %rax; mov %rax, n(%rsp) */
    jm_put_fixed(stub, STACK_SLOT + height, 4);
    jm_put_fixed(stub, POP + RAX, 1);
}

/* RDSSP does nothing where there is no shadow stack. */
static bool has_shadow_stack(void)
{
    uint64_t pointer = 0;
    __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(pointer));
    return pointer;
}

static bool is_among(const char *ranges, unsigned opcode)
{
    for (const unsigned char *range = (const unsigned char *)ranges; *range; range += 2)
        if (opcode >= range[0] && opcode <= range[1])
            return true;
    return false;
}

/* In other instructions a 4 is a vector register, or a part of the opcode. */
static bool may_name_stack_pointer(const jm_x86_64_instruction *self, unsigned field)
{
    static const char *const general[] = {
        "\x01\x7f\x85\x8d",
        "\x02\x03\x2c\x2d\x40\x4f\x78\x79\xa3\xad\xaf\xb9\xbb\xc1\xc3\xc3",
        "\x80\x82\xe0\xff",
        "\xf0\xff",
        "",
        "\x2c\x2d\x78\x79",
        ""};
    /* The even opcodes of the first map are the same on bytes, where a plain 4 is %ah. */
    if (!self->map && self->opcode % 2 == 0 && !self->has_rex)
        return false;
    return ((field == RSP && !self->is_high) || self->other == RSP) &&
           is_among(general[self->map], self->opcode | !self->map);
}

/* Writes the stub up to its jump back. */
static bool copy_plain(jm_writer *stub, const unsigned char *code,
                       const jm_x86_64_instruction *self, uint64_t address)
{
    const unsigned field = code[self->modrm] >> 3 & 7, other = self->other & 7;
    const size_t rest = self->modrm + 1 + DISPLACEMENT;
    if (may_name_stack_pointer(self, field) || (!self->map && self->opcode == 0x8f)) /* or pop */
        return false;
    /* None of these is an implicit operand of an instruction that names the ones before it. */
    const unsigned scratch = field != RSI && other != RSI   ? RSI
                             : field != RDI && other != RDI ? RDI
                                                            : RBX;
    borrow(stub, RED_ZONE, scratch, address);
    jm_put(stub, code, self->modrm);
    jm_put_fixed(stub, field << 3 | scratch, 1);
    jm_put(stub, code + rest, self->size - rest);
    jm_put_fixed(stub, POP + scratch, 1);
    step_stack(stub, RED_ZONE);
    return true;
}

static void write_jump(unsigned char *at, unsigned char opcode, uint64_t place, uint64_t target)
{
    *at = opcode;
    jm_store(at + 1, target - (place + JUMP_SIZE), DISPLACEMENT);
}

bool jm_x86_64_move(const jm_moving *move)
{
    unsigned char *code = move->instruction;
    jm_x86_64_instruction found;
    if (!jm_x86_64_decode(code, move->room, &found) || !found.modrm || found.alters_address ||
        found.modrm + 1 != move->field || (code[found.modrm] & 0xc7) != 5) /* relative to %rip */
        return false;
    const uint64_t address = move->target + found.size - move->field;
    const unsigned action = !found.map && found.opcode == 0xff ? code[found.modrm] >> 3 : 0;
    const bool leaves = action == CALLS || action == JUMPS;
    if (action >= CALLS && (found.is_narrow || action % 2 || (leaves && has_shadow_stack())))
        return false;

    jm_writer stub = {move->stub, 0};
    jm_fill_traps(move->stub, JM_MOVED_SIZE);
    if (leaves) { /* no other jump needs neither a register nor memory below the stack pointer */
        copy_to_stack(&stub, address, 0);
        jm_put(&stub, "\xc2\x80\x00", 3); /* ret $RED_ZONE */
    } else if (action == PUSHES) {
        copy_to_stack(&stub, address, RED_ZONE);
        step_stack(&stub, RED_ZONE);
    } else if (!copy_plain(&stub, code, &found, address)) {
        return false;
    }
    write_jump(move->stub + stub.size, JM_X86_64_JUMP, move->stub_address + stub.size,
               move->address + found.size);
    /* At the end, so that a call has the return address that the unwind tables expect. */
    const size_t padding = found.size - JUMP_SIZE;
    memset(code, NOP, padding);
    write_jump(code + padding, action == CALLS ? JM_X86_64_CALL : JM_X86_64_JUMP,
               move->address + padding, move->stub_address);
    return true;
}

#endif
