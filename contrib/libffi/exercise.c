/* Workloads for libffi's closures, the same for every allocator. */
#include "../exercise.h"

#include <ffi.h>
#include <stdint.h>

enum { LIVE = 100000 };

typedef struct adder {
    ffi_closure *closure;
    int (*call)(int);
} adder;

static ffi_cif cif;
static adder adders[LIVE];

static void add(ffi_cif *unused, void *result, void **arguments, void *number)
{
    (void)unused;
    *(ffi_sarg *)result = *(int *)arguments[0] + (intptr_t)number;
}

static adder make(int number)
{
    void *code;
    ffi_closure *closure = ffi_closure_alloc(sizeof *closure, &code);
    REQUIRE(closure != NULL);
    REQUIRE(ffi_prep_closure_loc(closure, &cif, add, (void *)(intptr_t)number, code) == FFI_OK);
    return (adder){closure, (int (*)(int))code};
}

static void fill(void)
{
    for (int index = 0; index < LIVE; index++)
        adders[index] = make(index);
    for (int index = 0; index < LIVE; index++)
        REQUIRE(adders[index].call(1) == index + 1);
}

static void keep(void)
{
    for (int round = 0; round < 10; round++) {
        fill();
        for (int index = 0; index < LIVE; index++)
            ffi_closure_free(adders[index].closure);
    }
}

static void churn(void)
{
    for (int number = 0; number < 500000; number++) {
        adder made = make(number);
        REQUIRE(made.call(1) == number + 1);
        ffi_closure_free(made.closure);
    }
}

static void call(void)
{
    adder made = make(1);
    for (int number = 0; number < 15000000; number++)
        REQUIRE(made.call(number) == number + 1);
}

static void memory(void)
{
    memset(adders, 1, sizeof adders);
    long before = memory_in_use();
    fill();
    printf("%ld\n", memory_in_use() - before);
}

static void threads(void)
{
    in_threads(churn);
}

int main(int argc, char **argv)
{
    static const mode modes[] = {{"keep", keep},     {"churn", churn},     {"call", call},
                                 {"memory", memory}, {"threads", threads}, {NULL, NULL}};
    static ffi_type *types[] = {&ffi_type_sint};
    REQUIRE(ffi_prep_cif(&cif, FFI_DEFAULT_ABI, 1, &ffi_type_sint, types) == FFI_OK);
    return run_mode(argc, argv, modes);
}
