/* x86-64 code for Brainfuck: the cell's address is in rax. */
#include "machine.h"

/* A branch ends in the distance from its own end. */
static void link_to(struct code *code, uintptr_t target)
{
    emit_integer(code, target - (next_address(code) + LINK_SIZE), LINK_SIZE);
}

static void enter(struct code *code)
{
    emit_string(code, "\x55\x48\x89\xe5"); /* push rbp; mov rbp, rsp */
    emit_string(code, "\x48\x89\xf8");     /* mov rax, rdi */
}

static void leave(struct code *code)
{
    emit_string(code, "\x5d\xc3"); /* pop rbp; ret */
}

static void add(struct code *code, uint8_t amount)
{
    emit_integer(code, 0x0080, 2); /* add byte [rax], amount */
    emit_integer(code, amount, 1);
}

static void move(struct code *code, uint16_t distance)
{
    emit_string(code, "\x66\x05"); /* add ax, distance */
    emit_integer(code, distance, 2);
}

static void call(struct code *code, uintptr_t target)
{
    emit_string(code, "\x48\x89\xc7\xe8"); /* mov rdi, rax; call target */
    link_to(code, target);
}

static void test_cell(struct code *code)
{
    emit_integer(code, 0x003880, 3); /* cmp byte [rax], 0 */
}

static void call_unless_zero(struct code *code, uintptr_t target)
{
    test_cell(code);
    emit_string(code, "\x74\x08"); /* je past the call */
    call(code, target);
}

static void jump_unless_zero(struct code *code, uintptr_t target)
{
    test_cell(code);
    emit_string(code, "\x0f\x85"); /* jne target */
    link_to(code, target);
}

static void stub(struct code *code, uintptr_t target, uintptr_t argument)
{
    emit_string(code, "\x48\xbe"); /* mov rsi, argument */
    emit_integer(code, argument, 8);
    emit_string(code, "\xe9"); /* jmp target */
    link_to(code, target);
}

const struct machine x86_64_machine = {
    1, {6, 16}, enter, leave, add, move, call, call_unless_zero, jump_unless_zero, link_to, stub};
