/* A crash handler that says which generated function has faulted, and a function that does. */
#include <jitmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Where the fault was, and a function whose second instruction reads from its argument. */
#if defined __linux__ && defined __x86_64__
#define FAULT_ADDRESS(context) ((context)->uc_mcontext.gregs[REG_RIP])
static const uint8_t code[] = {0x90, 0x8b, 0x07, 0xc3}; /* nop; mov eax, [rdi]; ret */
#elif defined __linux__ && defined __aarch64__
#define FAULT_ADDRESS(context) ((context)->uc_mcontext.pc)
static const uint32_t code[] = {0xd503201f, 0xb9400000, 0xd65f03c0}; /* nop; ldr w0, [x0]; ret */
#endif

#ifdef FAULT_ADDRESS

/* A handler may call write, and may not call printf. */
static void say(const char *text)
{
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        return;
}

static void say_number(uintptr_t number)
{
    char digits[2 * sizeof number + 1] = "";
    char *first = digits + sizeof digits - 1;
    do
        *--first = "0123456789abcdef"[number % 16];
    while (number /= 16);
    say("0x");
    say(first);
}

static void report(int signal_number, siginfo_t *cause, void *context)
{
    (void)cause;
    const uintptr_t address = (uintptr_t)FAULT_ADDRESS((const ucontext_t *)context);
    jitmem_code_info info = {.struct_size = sizeof info};
    say("fault in ");
    if (jitmem_find_code((const void *)address, &info) == 0) {
        say(info.mapper);
        say(": ");
        say(info.symbol);
        say("+");
        say_number(address - (uintptr_t)info.start);
    } else {
        say_number(address);
    }
    say("\n");
    /* The instruction runs again, and this time the process ends with a core file. */
    signal(signal_number, SIG_DFL);
}

int main(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = report, .sa_flags = SA_SIGINFO}, NULL);
    jitmem_mapper *mapper = NULL;
    jitmem_pool *pool = NULL;
    void *function = NULL;
    if (jitmem_mapper_new("my-jit", NULL, &mapper) != 0 ||
        jitmem_pool_new(mapper, NULL, &pool) != 0 ||
        jitmem_pool_add(pool, code, sizeof code, "load_field", &function) != 0) {
        fprintf(stderr, "crash: %s\n", jitmem_last_error());
        return EXIT_FAILURE;
    }
    return ((int (*)(const int *))(uintptr_t)function)(NULL);
}

#else

int main(void)
{
    fputs("crash: this example is only for Linux on x86-64 and aarch64\n", stderr);
    return 3;
}

#endif
