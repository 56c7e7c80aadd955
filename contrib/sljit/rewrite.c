/*
 * Rewrites a constant and a jump in finished code, which PCRE2 never does. No package installs
 * sljit's header, so without its source there is nothing here to compile.
 */
#if __has_include("sljitLir.c")
#define SLJIT_CONFIG_AUTO 1
#include "sljitLir.c"

#include "../exercise.h"

static sljit_uw constant_at, jump_at, addition_at;
static sljit_sw offset;

/* Returns a constant, and skips an addition of 1000 to it. */
static void *generate(void)
{
    struct sljit_compiler *compiler = sljit_create_compiler(NULL, NULL);
    sljit_emit_enter(compiler, 0, SLJIT_ARGS0(W), 1, 0, 0, 0, 0);
    struct sljit_const *constant = sljit_emit_const(compiler, SLJIT_R0, 0, 1);
    struct sljit_jump *jump = sljit_emit_jump(compiler, SLJIT_JUMP | SLJIT_REWRITABLE_JUMP);
    struct sljit_label *addition = sljit_emit_label(compiler);
    sljit_emit_op2(compiler, SLJIT_ADD, SLJIT_R0, 0, SLJIT_R0, 0, SLJIT_IMM, 1000);
    sljit_set_label(jump, sljit_emit_label(compiler));
    sljit_emit_return(compiler, SLJIT_MOV, SLJIT_R0, 0);
    void *code = sljit_generate_code(compiler);
    REQUIRE(code != NULL);
    constant_at = sljit_get_const_addr(constant);
    jump_at = sljit_get_jump_addr(jump);
    addition_at = sljit_get_label_addr(addition);
    offset = sljit_get_executable_offset(compiler);
    sljit_free_compiler(compiler);
    return code;
}

static sljit_sw call(void *code)
{
    return ((sljit_sw(SLJIT_FUNC *)(void))code)();
}

static void change(void *code)
{
    sljit_set_const(constant_at, 3, offset);
    REQUIRE(call(code) == 3);
}

int main(void)
{
    void *code = generate();
    REQUIRE(call(code) == 1);
    sljit_set_const(constant_at, 2, offset);
    REQUIRE(call(code) == 2);
    survive_forks(change, code);
    REQUIRE(call(code) == 2);
    sljit_set_jump_addr(jump_at, addition_at, offset);
    REQUIRE(call(code) == 1002);
    sljit_free_code(code, NULL);
    jitmem_sljit_trim();
    return 0;
}
#endif
