/*
 * Moves an x86-64 instruction that cannot hold an address into a stub, where a borrowed register
 * does. The stub steps over the red zone, and changes no flag and no other register.
 *
 * To an unwinder, the stub is a function that the instruction's old place has called.
 */
#include "engine/arch/arch.h"

#if defined __x86_64__ && defined __LP64__ && defined __ELF__

#include "engine/arch/x86_64_decode.h"

enum { RAX = 0, RBX = 3, RSP = 4, RIP = 5, RSI = 6, RDI = 7 }; /* the fifth only in a ModRM */
enum { NO_BASE = 5, BH = 7 };                                  /* in a SIB byte, and in a ModRM */
enum { PUSH = 0x50, POP = 0x58, NOP = 0x90, JUMP_SIZE = 5, REX_W = 0x48 };
enum { RED_ZONE = 128, STACK_SLOT = 8, DISPLACEMENT = 4 };

/* The register field of opcode FF. */
enum { CALLS = 2, JUMPS = 4, PUSHES = 6 };

/* DW_CFA_*. DWARF has the same number for RBX. */
enum { SET_DEPTH = 0x0e, ADVANCE_BY = 0x40, SAVED_AT = 0x80, RESTORED = 0xc0 };

typedef struct stub_writer {
    jm_writer code, *rules;
    size_t described; /* of the code */
    int depth;        /* of the stack pointer, below that at the instruction's old place */
} stub_writer;

/* For the instruction that has just been written. */
static void note_push(stub_writer *stub, int bytes)
{
    stub->depth += bytes;
    jm_put_fixed(stub->rules, ADVANCE_BY + stub->code.size - stub->described, 1);
    jm_put_fixed(stub->rules, SET_DEPTH, 1);
    jm_put_number(stub->rules, (uint64_t)stub->depth);
    stub->described = stub->code.size;
}

/* An unwinder looks up the byte before a return address. */
static void note_caller(stub_writer *stub, uint64_t address, int depth)
{
    jm_put(stub->rules, "\x16\x10\x09\x0e", 4); /* the return address is this constant */
    jm_put_fixed(stub->rules, address + 1, sizeof address);
    note_push(stub, depth);
}

static void step_stack(stub_writer *stub, int bytes)
{
    jm_put(&stub->code, "\x48\x8d\xa4\x24", 4); /* lea bytes(%rsp), %rsp */
    jm_put_fixed(&stub->code, (uint64_t)bytes, 4);
    note_push(stub, -bytes);
}

/* movabs $address, %target */
static void load_address(stub_writer *stub, unsigned target, uint64_t address)
{
    jm_put_fixed(&stub->code, REX_W | target / 8, 1);
    jm_put_fixed(&stub->code, 0xb8 + target % 8, 1);
    jm_put_fixed(&stub->code, address, sizeof address);
}

static void borrow(stub_writer *stub, int depth, unsigned scratch, uint64_t address)
{
    step_stack(stub, -depth);
    jm_put_fixed(&stub->code, PUSH + scratch, 1);
    note_push(stub, STACK_SLOT);
    if (scratch == RBX) { /* the only one that a handler needs */
        jm_put_fixed(stub->rules, SAVED_AT + RBX, 1);
        jm_put_number(stub->rules, (uint64_t)stub->depth / STACK_SLOT);
    }
    load_address(stub, scratch, address);
}

static void give_back(stub_writer *stub, unsigned scratch)
{
    jm_put_fixed(&stub->code, POP + scratch, 1);
    note_push(stub, -STACK_SLOT);
    if (scratch == RBX)
        jm_put_fixed(stub->rules, RESTORED + RBX, 1);
}

/* None of these is an implicit operand of an instruction that names the ones before it. */
static unsigned scratch_beside(unsigned one, unsigned other)
{
    return one != RSI && other != RSI ? RSI : one != RDI && other != RDI ? RDI : RBX;
}

/* Lowers the stack pointer past the red zone and one word, and stores a value above it. */
static void copy_to_stack(stub_writer *stub, uint64_t address, bool is_read, unsigned height)
{
    borrow(stub, RED_ZONE + STACK_SLOT, RAX, address);
    if (is_read)
        jm_put(&stub->code, "\x48\x8b\x00", 3); /* mov (%rax), %rax */
    jm_put(&stub->code, "\x48\x89\x84\x24", 4); /* mov %rax, n(%rsp) */
    jm_put_fixed(&stub->code, STACK_SLOT + height, 4);
    give_back(stub, RAX);
}

static void push_in_stub(stub_writer *stub, uint64_t address, bool is_read)
{
    copy_to_stack(stub, address, is_read, RED_ZONE);
    step_stack(stub, RED_ZONE);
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
        "\x01\xff",
        "\x2c\x2d\x78\x79",
        ""};
    /* The even opcodes of the first map are the same on bytes, where a plain 4 is %ah. */
    if (!self->map && self->opcode % 2 == 0 && !self->has_rex)
        return false;
    const bool has_byte_forms = !self->map || self->map == JM_X86_64_PROMOTED_MAP;
    return ((field == RSP && !self->is_high) || self->other == RSP) &&
           is_among(general[self->map], self->opcode | has_byte_forms);
}

/* The borrowed register becomes the operand's base. A SIB byte keeps its index. */
static bool copy_plain(stub_writer *stub, const unsigned char *code,
                       const jm_x86_64_instruction *self, uint64_t address)
{
    const unsigned field = code[self->modrm] >> 3 & 7;
    const bool has_sib = code[self->modrm] % 8 == RSP;
    const unsigned sib = has_sib ? code[self->modrm + 1] : 0, index = sib >> 3 & 7;
    const size_t rest = self->modrm + 1 + has_sib + DISPLACEMENT;
    const unsigned scratch = scratch_beside(field, self->other ? self->other & 7 : index);
    const bool pops = !self->map && self->opcode == 0x8f;
    const bool may_name_bh = field == BH && has_sib && !self->has_rex && self->opcode % 2 == 0;
    const bool is_scratch_named = scratch == index || (scratch == RBX && may_name_bh);
    if (may_name_stack_pointer(self, field) || pops || is_scratch_named)
        return false;
    borrow(stub, RED_ZONE, scratch, address);
    jm_put(&stub->code, code, self->modrm);
    jm_put_fixed(&stub->code, field << 3 | (has_sib ? RSP : scratch), 1);
    if (has_sib)
        jm_put_fixed(&stub->code, (sib & ~7U) | scratch, 1);
    jm_put(&stub->code, code + rest, self->size - rest);
    give_back(stub, scratch);
    step_stack(stub, RED_ZONE);
    return true;
}

/* What the instruction does through opcode FF, or 0. */
static unsigned action_of(const unsigned char *code, const jm_x86_64_instruction *self)
{
    return !self->map && self->opcode == 0xff ? code[self->modrm] >> 3 & 7 : 0;
}

/* For an operand in memory at address. Writes the stub up to its jump back. */
static bool copy_access(stub_writer *stub, const unsigned char *code,
                        const jm_x86_64_instruction *self, uint64_t address)
{
    const unsigned action = action_of(code, self);
    const bool leaves = action == CALLS || action == JUMPS;
    if (action >= CALLS && (self->is_narrow || action % 2 || (leaves && has_shadow_stack())))
        return false;
    if (leaves) { /* no other jump needs neither a register nor memory below the stack pointer */
        copy_to_stack(stub, address, true, 0);
        jm_put(&stub->code, "\xc2\x80\x00", 3); /* ret $RED_ZONE */
    } else if (action == PUSHES) {
        push_in_stub(stub, address, true);
    } else {
        return copy_plain(stub, code, self, address);
    }
    return true;
}

static bool copy_relative(stub_writer *stub, const jm_moving *move,
                          const jm_x86_64_instruction *self)
{
    const unsigned char *code = move->instruction;
    if (!self->modrm || self->alters_address || self->modrm + 1 != move->field ||
        (code[self->modrm] & 0xc7) != RIP)
        return false;
    return copy_access(stub, code, self, move->target + self->size - move->field);
}

/* Whether the field is the address of an operand that has no base register. */
static bool is_absolute(const jm_moving *move, const jm_x86_64_instruction *self)
{
    const unsigned char *operand = move->instruction + self->modrm;
    return self->modrm && self->modrm + 2 == move->field && (operand[0] & 0xc7) == RSP &&
           operand[1] % 8 == NO_BASE;
}

static bool copy_absolute(stub_writer *stub, const jm_moving *move,
                          const jm_x86_64_instruction *self)
{
    enum { LEA = 0x8d, NO_INDEX = RSP << 3 | NO_BASE };
    const unsigned char *code = move->instruction;
    const bool may_have_index = code[self->modrm + 1] != NO_INDEX || self->has_rex;
    const bool cuts_address = !self->map && self->opcode == LEA && !self->is_wide;
    if (self->alters_address || cuts_address || (action_of(code, self) >= CALLS && may_have_index))
        return false;
    return copy_access(stub, code, self, move->target);
}

/* The opcode that does the same with a register in the place of the number, or 0. */
static unsigned opcode_for_register(unsigned opcode, unsigned field)
{
    if (opcode == 0xc7) /* mov */
        return field == 0 ? 0x89 : 0;
    if (opcode == 0x81) /* add to cmp */
        return field << 3 | 1;
    return opcode < 0x40 && opcode % 8 == 5 ? opcode - 4 : 0; /* the same on %rax */
}

/* Copies a ModRM and what follows it, with scratch as its register. */
static bool copy_operand(stub_writer *stub, const jm_moving *move, jm_reader operand, unsigned rex,
                         unsigned scratch)
{
    const unsigned modrm = (unsigned)jm_read_fixed(&operand, 1), mode = modrm >> 6;
    const jm_reader index = jm_take(&operand, mode != 3 && modrm % 8 == RSP);
    size_t size = jm_bytes_left(&operand);
    const uint64_t stored = jm_read_fixed(&operand, size);
    int64_t distance = size == 1 ? (int8_t)stored : (int32_t)stored;
    const bool is_on_stack = (jm_bytes_left(&index) ? *index.next : modrm) % 8 == RSP && !(rex & 1);
    jm_put_fixed(&stub->code, (is_on_stack ? 2 : mode) << 6 | scratch << 3 | modrm % 8, 1);
    jm_put(&stub->code, index.next, jm_bytes_left(&index));
    if (is_on_stack) {
        size = DISPLACEMENT;
        distance += stub->depth;
    } else if (mode == 0 && modrm % 8 == RIP) {
        distance += (int64_t)(move->address + move->field + sizeof(uint32_t) -
                              (move->stub_address + stub->code.size + DISPLACEMENT));
    }
    jm_put_fixed(&stub->code, (uint64_t)distance, size);
    return !(is_on_stack && mode == 3) && jm_fits_signed((uint64_t)distance, 32);
}

/* For an instruction whose number is the address. Writes the stub up to its jump back. */
static bool copy_immediate(stub_writer *stub, const jm_moving *move,
                           const jm_x86_64_instruction *self)
{
    enum { FS = 0x64, MOVE_NUMBER = 0xb8, PUSH_NUMBER = 0x68 };
    const unsigned char *code = move->instruction;
    const size_t prefixes = *code == FS, opcode_at = prefixes + self->has_rex;
    const unsigned rex = self->has_rex ? code[prefixes] : 0;
    if (self->map || move->field + sizeof(uint32_t) != self->size || rex > 0x4f ||
        (self->modrm ? self->modrm : move->field) != opcode_at + 1)
        return false;
    if (self->opcode / 8 == MOVE_NUMBER / 8) {
        load_address(stub, self->opcode % 8 + 8 * (rex & 1), move->target);
        return true;
    }
    if (self->opcode == PUSH_NUMBER) {
        push_in_stub(stub, move->target, false);
        return true;
    }
    const jm_reader operand = self->modrm
                                  ? jm_reader_of(code + self->modrm, move->field - self->modrm)
                                  : jm_reader_of("\xc0", 1); /* %rax */
    const unsigned opcode = opcode_for_register(self->opcode, *operand.next >> 3 & 7);
    if (!opcode || (rex & REX_W) != REX_W || (!self->modrm && rex != REX_W))
        return false;
    const bool has_index = *operand.next % 8 == RSP && *operand.next < 0xc0;
    const unsigned registers = operand.next[has_index];
    const unsigned scratch = scratch_beside(registers % 8, has_index ? registers >> 3 & 7 : RAX);
    borrow(stub, RED_ZONE, scratch, move->target);
    jm_put(&stub->code, code, prefixes);
    jm_put_fixed(&stub->code, (rex & ~4U) | opcode << 8, 2);
    const bool is_copied = copy_operand(stub, move, operand, rex, scratch);
    give_back(stub, scratch);
    step_stack(stub, RED_ZONE);
    return is_copied;
}

static void write_jump(unsigned char *at, unsigned char opcode, uint64_t place, uint64_t target)
{
    *at = opcode;
    jm_store(at + 1, target - (place + JUMP_SIZE), DISPLACEMENT);
}

bool jm_x86_64_move(const jm_moving *move)
{
    enum { RELATIVE_TYPE = 2 }; /* R_X86_64_PC32 */
    unsigned char *code = move->instruction;
    jm_x86_64_instruction found;
    if (!jm_x86_64_decode(code, move->room, &found))
        return false;
    const bool calls = action_of(code, &found) == CALLS;
    stub_writer stub = {.code = {move->stub, 0}, .rules = move->rules};
    jm_fill_traps(move->stub, JM_MOVED_SIZE);
    note_caller(&stub, move->address, calls ? STACK_SLOT : 0);
    const bool is_copied = move->type == RELATIVE_TYPE ? copy_relative(&stub, move, &found)
                           : is_absolute(move, &found) ? copy_absolute(&stub, move, &found)
                                                       : copy_immediate(&stub, move, &found);
    if (!is_copied)
        return false;
    write_jump(move->stub + stub.code.size, JM_X86_64_JUMP, move->stub_address + stub.code.size,
               move->address + found.size);
    /* At the end, so that a call has the return address that the unwind tables expect. */
    const size_t padding = found.size - JUMP_SIZE;
    memset(code, NOP, padding);
    write_jump(code + padding, calls ? JM_X86_64_CALL : JM_X86_64_JUMP, move->address + padding,
               move->stub_address);
    return true;
}

#endif
