/* OpenBSD ends a process whose indirect call lands on anything but endbr64 or bti c. */
#include "lib/check.h"
#include "lib/engines.h"
#include "lib/harness.h"

#include "arch/arch.h"
#include "engine/arch/arch.h"

void __jit_debug_register_code(void);

#if defined __x86_64__
enum { HAS_PADS = true };
static const uint32_t landing_pad = 0xfa1e0ff3; /* endbr64 */
#elif defined __AARCH64EL__
enum { HAS_PADS = true };
static const uint32_t landing_pad = 0xd503245f; /* bti c */
#else
enum { HAS_PADS = false };
static const uint32_t landing_pad = 0;
#endif

static bool has_pads(void)
{
    return HAS_PADS;
}

static bool has_pads_and_engine(void)
{
    return has_pads() && engine_is_supported();
}

static uint32_t first_word(const unsigned char *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    return word;
}

static void the_sample_starts_with_a_pad(void)
{
    _Alignas(8) unsigned char code[JM_SAMPLE_SIZE];
    CHECK(jm_sample_write(code, 42));
    CHECK_SIZE(first_word(code), landing_pad);
}

static void stubs_and_thunks_start_with_a_pad(void)
{
    _Alignas(8) unsigned char stub[JM_STUB_SIZE];
    _Alignas(8) unsigned char thunk[JM_THUNK_SIZE];
    jm_arch_host()->write_stub(stub, 0x10000, 0x20000);
    jm_arch_host()->write_thunk(thunk, 0x10000, 1);
    CHECK_SIZE(first_word(stub), landing_pad);
    CHECK_SIZE(first_word(thunk), landing_pad);
}

/* The compiler puts no pad there by itself. */
static void functions_in_assembly_start_with_a_pad(void)
{
    CHECK_SIZE(first_word(jm_pointer((uintptr_t)__jit_debug_register_code)), landing_pad);
    CHECK_SIZE(first_word(jm_pointer((uintptr_t)jm_arch_host()->tls_descriptor())), landing_pad);
}

static const test_case cases[] = {
    CASE_IF(the_sample_starts_with_a_pad, has_pads),
    CASE_IF(stubs_and_thunks_start_with_a_pad, has_pads_and_engine),
    CASE_IF(functions_in_assembly_start_with_a_pad, has_pads_and_engine),
};

TEST_MAIN(cases)
