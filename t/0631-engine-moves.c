/* Data that no one place reaches: the instructions that use it move to stubs, or are refused. */
#include "lib/engines.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

/* The two ends of 16 GiB, in which nothing else can be mapped. */
static void map_far_apart(jitmem_binding bindings[2])
{
    fixture("near.o");
    const size_t size = (size_t)((uint64_t)16 << 30);
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    bindings[0] = (jitmem_binding){"first_datum", start + size / 2};
    bindings[1] = (jitmem_binding){"second_datum", start + size - PAGE};
    for (size_t i = 0; i < 2; i++)
        CHECK_SYSTEM(mprotect(bindings[i].address, PAGE, PROT_READ | PROT_WRITE));
}

static void the_variables_themselves_are_read(void)
{
    jitmem_binding far[2];
    map_far_apart(far);
    jitmem_engine *engine = LOAD("near.o", BINDINGS(far));
    for (int value = 1; value < 3; value++) {
        *(int *)far[0].address = 10 * value;
        *(int *)far[1].address = value;
        CHECK_INT(call(engine, "add_data"), 10 * (long)value + value);
    }
    finish(engine);
}

static void a_mappers_reach_may_leave_them_out(void)
{
    static int data[] = {30, 12};
    const jitmem_binding near[] = {{"first_datum", data}, {"second_datum", data + 1}};
    jitmem_binding far[2];
    map_far_apart(far);
    CHECK_SYSTEM(munmap(far[0].address, 64 * MIB));
    use_mapper(NEW_MAPPER(.anchor = far[0].address, .reach = 64 * MIB));
    jitmem_engine *engine = LOAD("near.o", BINDINGS(near));
    CHECK_INT(call(engine, "add_data"), 42);
    finish(engine);
}

#ifdef __x86_64__

/* See forms.c. */
typedef struct machine {
    uint64_t registers[14], flags, vector[2], red_zone[16];
    uint64_t datum[2];
} machine;

static machine run_form(jitmem_engine *engine, const char *name, void *datum, uint64_t seed)
{
    enum { ARITHMETIC = 0x8d5 };
    machine state;
    for (size_t i = 0; i < sizeof state; i++)
        ((unsigned char *)&state)[i] = (unsigned char)random_below(&seed, 256);
    state.flags &= ARITHMETIC;
    memcpy(datum, state.datum, sizeof state.datum);
    ((void (*)(machine *))address_of(engine, name))(&state);
    memcpy(state.datum, datum, sizeof state.datum);
    return state;
}

static void each_form_does_what_it_does_in_place(void)
{
    static const char *const names[] = {"load",
                                        "store",
                                        "store_high_byte",
                                        "store_number",
                                        "store_short",
                                        "compare",
                                        "test_bits",
                                        "add_with_carry",
                                        "mask",
                                        "multiply",
                                        "multiply_by_number",
                                        "shift",
                                        "exchange",
                                        "choose",
                                        "vector",
                                        "shuffle",
                                        "address",
                                        "x87",
                                        "pushed",
                                        "called",
                                        "jumped",
                                        "decoded",
                                        "long_opcode",
                                        "long_opcode_and_number",
                                        "avx",
                                        "bmi"};
#ifdef HAVE_CPU_MODEL
    const size_t count = COUNT(names) - (__builtin_cpu_supports("avx2") ? 0 : 4);
#else
    const size_t count = COUNT(names) - 4;
#endif
    static _Alignas(16) uint64_t data[4];
    const jitmem_binding near[] = {{"first_datum", data}, {"second_datum", data + 2}};
    jitmem_binding far[2];
    map_far_apart(far);
    jitmem_engine *in_place = LOAD("forms.o", BINDINGS(near));
    jitmem_engine *moved = LOAD("forms.o", BINDINGS(far));
    for (size_t i = 0; i < count; i++)
        for (uint64_t seed = 1; seed < 9; seed++) {
            test_context("%s", names[i]);
            const machine expected = run_form(in_place, names[i], data, seed);
            const machine seen = run_form(moved, names[i], far[0].address, seed);
            CHECK(memcmp(&seen, &expected, sizeof seen) == 0);
        }
    jitmem_engine_free(in_place);
    finish(moved);
}

#ifdef __GLIBC__

static sigjmp_buf after_fault;
static jitmem_code_info at_fault;
static void *trace[8];
static int trace_length;

static void note_fault(int signal_number, siginfo_t *fault, void *context)
{
    (void)signal_number;
    (void)fault;
    const uintptr_t address = (uintptr_t)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    jitmem_find_code((void *)address, &at_fault);
    trace_length = backtrace(trace, COUNT(trace));
    siglongjmp(after_fault, 1);
}

/* Whichever way the image is placed, one of the two variables is read in a stub. */
static void a_stub_has_its_functions_name_and_a_frame(void)
{
    skip_under_sanitizer("it handles the signal itself");
    jitmem_binding far[2];
    map_far_apart(far);
    jitmem_engine *engine = LOAD("near.o", BINDINGS(far));
    void *function = address_of(engine, "add_data");
    const struct sigaction action = {.sa_sigaction = note_fault, .sa_flags = SA_SIGINFO};
    CHECK_SYSTEM(sigaction(SIGSEGV, &action, NULL));
    static size_t i, stubs;
    for (i = 0; i < 2; i++) {
        CHECK_SYSTEM(mprotect(far[i].address, PAGE, PROT_NONE));
        if (sigsetjmp(after_fault, true) == 0)
            FAIL("there was no fault, and the sum is %d", code_run(function));
        CHECK_STRING(at_fault.symbol, "add_data");
        CHECK_INT(trace_length, COUNT(trace));
        stubs += at_fault.start != function;
        CHECK_SYSTEM(mprotect(far[i].address, PAGE, PROT_READ));
    }
    CHECK_AT_LEAST(stubs, 1);
    finish(engine);
}

#endif

static void what_is_in_doubt_is_refused(void)
{
    jitmem_binding far[2];
    map_far_apart(far);
    for (int kind = 1; kind <= 5; kind++) {
        char name[32];
        snprintf(name, sizeof name, "unsure-%d.o", kind);
        test_context("%s", name);
        CHECK_RESULT(LOAD_RESULT(name, BINDINGS(far)), -ERANGE);
        CHECK_MESSAGE(name, "first_datum", ".text+0x", "cannot be moved", "-fPIC");
    }
    finish(NULL);
}

#endif

static const test_case cases[] = {
    CASE(the_variables_themselves_are_read),         CASE(a_mappers_reach_may_leave_them_out),
#ifdef __x86_64__
    CASE(each_form_does_what_it_does_in_place),      CASE(what_is_in_doubt_is_refused),
#ifdef __GLIBC__
    CASE(a_stub_has_its_functions_name_and_a_frame),
#endif
#endif
};

TEST_MAIN(cases, VARIANTS(placements))
