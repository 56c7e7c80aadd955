/* Exceptions and backtraces through the described functions of pools and blocks. */
#include "lib/engines.h"
#include "lib/symbols.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

/*
 * Both relays save a register, put a mark in it, call the next function of a list with the rest of
 * the list, and add one to the result. The bare one keeps no frame pointer.
 */
#if defined(HAVE__UNWIND_FIND_FDE) && defined(__x86_64__) && defined(__LP64__)
#define CALL_NEXT 0xbb, 0, 0, 0, 0, 0x48, 0x8b, 0x07, 0x48, 0x83, 0xc7, 8, 0xff, 0xd0, 0xff, 0xc0
enum { MARKED = JITMEM_X86_64_RBX, BARE_MARK = 6, FRAMED_MARK = 10 };
static const uint8_t bare[] = {
    0x53,                      /* push rbx */
    0x48,      0x83, 0xec, 16, /* sub rsp, 16 */
    CALL_NEXT,                 /* mov ebx, mark; mov rax, [rdi]; add rdi, 8; call rax; inc eax */
    0x48,      0x83, 0xc4, 16, /* add rsp, 16 */
    0x5b,      0xc3            /* pop rbx; ret */
};
static const uint8_t bare_cfi[] = {0x41, 14, 16, 0x83, 2, 0x44, 14, 32, 0x54, 14, 16, 0x41, 14, 8};
static const jitmem_frame_step bare_steps[] = {
    {1, JITMEM_FRAME_SIZE, 8, 0},  {1, JITMEM_FRAME_SAVED, 8, MARKED},
    {5, JITMEM_FRAME_SIZE, 24, 0}, {25, JITMEM_FRAME_SIZE, 8, 0},
    {26, JITMEM_FRAME_SIZE, 0, 0}, {26, JITMEM_FRAME_RESTORED, 0, MARKED}};
static const uint8_t framed[] = {
    0x55,      0x48, 0x89, 0xe5,                  /* push rbp; mov rbp, rsp */
    0x53,      0x48, 0x83, 0xec, 24,              /* push rbx; sub rsp, 24 */
    CALL_NEXT, 0x48, 0x8b, 0x5d, 0xf8, 0xc9, 0xc3 /* mov rbx, [rbp - 8]; leave; ret */
};
static const jitmem_frame_step framed_steps[] = {{0, JITMEM_FRAME_POINTER, 0, 0},
                                                 {5, JITMEM_FRAME_SAVED, 16, MARKED}};
#elif defined(HAVE__UNWIND_FIND_FDE) && defined(__AARCH64EL__) && defined(__LP64__)
#define CALL_NEXT 0x52800013, 0xf8408401, 0xd63f0020, 0x11000400
enum { MARKED = 19, BARE_MARK = 9, FRAMED_MARK = 13 };
static const uint32_t bare[] = {
    0xd10083ff, 0xa9017bf3, /* sub sp, sp, 32; stp x19, x30, [sp, 16] */
    CALL_NEXT,              /* mov w19, mark; ldr x1, [x0], 8; blr x1; add w0, w0, 1 */
    0xa9417bf3, 0x910083ff, /* ldp x19, x30, [sp, 16]; add sp, sp, 32 */
    0xd65f03c0              /* ret */
};
static const uint8_t bare_cfi[] = {0x44, 14, 32, 0x44, 0x93, 2, 0x9e, 1, 0x58, 0xd3, 0xde, 14, 0};
static const jitmem_frame_step bare_steps[] = {
    {4, JITMEM_FRAME_SIZE, 32, 0},      {8, JITMEM_FRAME_SAVED, 16, MARKED},
    {8, JITMEM_FRAME_SAVED, 8, 30},     {28, JITMEM_FRAME_RESTORED, 0, MARKED},
    {28, JITMEM_FRAME_RESTORED, 0, 30}, {32, JITMEM_FRAME_SIZE, 0, 0}};
static const uint32_t framed[] = {
    0xa9be7bfd, 0x910003fd, /* stp x29, x30, [sp, -32]!; mov x29, sp */
    0xf9000bf3, CALL_NEXT,  /* str x19, [sp, 16] */
    0xf9400bf3, 0xa8c27bfd, /* ldr x19, [sp, 16]; ldp x29, x30, [sp], 32 */
    0xd65f03c0              /* ret */
};
static const jitmem_frame_step framed_steps[] = {{0, JITMEM_FRAME_POINTER, 32, 0},
                                                 {12, JITMEM_FRAME_SAVED, 16, MARKED}};
#endif

#ifdef CALL_NEXT
enum { BY_CFI, BY_STEPS, BY_PROLOGUE, WAYS, CHAIN = 4 * WAYS, MOST_FRAMES = 128 };

/* A mark is one byte of an instruction, and its value in the register is a multiple of that. */
enum { MARK_UNIT = sizeof *bare == 1 ? 1 : 8 };

typedef int (*step)(void *const *rest);

static jitmem_mapper *mapper;
static jitmem_pool *pool;
static void *chain[CHAIN + 1]; /* the last place is for the end */
static step catch_value;
static atomic_bool is_done;

/* The details are spoilt afterwards, since the library has to keep a copy. */
static void *new_relay(jitmem_pool *into, size_t way, size_t mark)
{
    const bool is_bare = way != BY_PROLOGUE;
    const size_t size = is_bare ? sizeof bare : sizeof framed;
    uint8_t code[64], cfi[sizeof bare_cfi];
    memcpy(code, is_bare ? bare : framed, size);
    code[is_bare ? BARE_MARK : FRAMED_MARK] = (uint8_t)mark;
    memcpy(cfi, bare_cfi, sizeof cfi);
    const jitmem_code_details *details =
        way == BY_CFI ? DETAILS(.cfi = cfi, .cfi_size = sizeof cfi)
        : is_bare     ? DETAILS(.steps = bare_steps, .step_count = COUNT(bare_steps))
                      : DETAILS(.steps = framed_steps, .step_count = COUNT(framed_steps));
    jitmem_span span;
    if (into) {
        CHECK_OK(jitmem_pool_reserve(into, size, &span));
        memcpy(span.write, code, size);
        CHECK_OK(jitmem_pool_commit_with(into, &span, size, details));
    } else {
        const jitmem_block block = new_block(mapper, size);
        span.exec = memcpy(block.base, code, size);
        CHECK_OK(jitmem_describe_code(mapper, part_of(block, 0, size), details));
        CHECK_OK(jitmem_protect(mapper, block, READ_EXEC));
    }
    for (size_t i = 0; i < sizeof cfi; i++)
        ((volatile uint8_t *)cfi)[i] = 0xff;
    return span.exec;
}

/* Every way of describing, in the pool and in blocks. */
static void begin(void *last)
{
    mapper = NEW_MAPPER(.flags = JITMEM_NO_CACHE);
    pool = new_pool_on(mapper);
    for (size_t i = 0; i < CHAIN; i++)
        chain[i] = new_relay(i % 2 ? pool : NULL, i % WAYS, i + 1);
    chain[CHAIN] = last;
}

static void end(void)
{
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

__attribute__((noinline)) static int run_from(size_t first)
{
    const volatile int result = ((step)chain[first])(&chain[first + 1]);
    return result - (int)(CHAIN - first);
}

static int count_frames(void *const *rest)
{
    (void)rest;
#ifdef __GLIBC__
    void *frames[MOST_FRAMES];
    return backtrace(frames, MOST_FRAMES);
#else
    test_skip("this C library has no backtrace");
#endif
}

static void backtraces_pass_until_a_plain_name_replaces_the_frame(void)
{
    skip_with_unwinder("libunwind.so.8", "it follows frame pointers where it finds no frame");
    begin((void *)count_frames);
    const int direct = run_from(CHAIN);
    CHECK_AT_LEAST((size_t)direct, 3);
    CHECK_INT(run_from(0), direct + CHAIN);
    CHECK_OK(jitmem_name_code(mapper, (jitmem_block){chain[CHAIN - 2], 1}, "plain"));
    CHECK(run_from(0) <= direct);
    end();
}

static _Unwind_Reason_Code check_mark(struct _Unwind_Context *context, void *left)
{
    jitmem_code_info info = {.struct_size = sizeof info};
    if (jitmem_find_code((void *)_Unwind_GetIP(context), &info) == 0) {
        const size_t mark = (*(size_t *)left)--;
        CHECK_POINTER(info.start, chain[mark - 1]);
        CHECK_SIZE(_Unwind_GetGR(context, MARKED), mark * MARK_UNIT);
    }
    return _URC_NO_REASON;
}

static int count_missing_marks(void *const *rest)
{
    (void)rest;
    size_t left = CHAIN;
    _Unwind_Backtrace(check_mark, &left);
    return (int)left;
}

static void each_caller_gets_its_saved_register_back(void)
{
    begin((void *)count_missing_marks);
    CHECK_INT(run_from(0), 0);
    end();
}

static void begin_throwing(void)
{
#ifdef __clang__
    skip_under_sanitizer("clang's runtime cannot throw with a C++ library that is opened late");
#endif
    if (host_is_static())
        test_skip("a C++ library that is opened late has an unwinder of its own");
    void *library = open_fixture("exceptions.so");
    catch_value = (step)dlsym(library, "catch_value");
    begin(dlsym(library, "throw_seven"));
    CHECK_INT(catch_value(chain), 7);
}

static void (*disturb)(void);

static void *throw_or_disturb(void *index)
{
    if (*(size_t *)index == 0) {
        disturb();
        is_done = true;
    }
    while (!is_done)
        CHECK_INT(catch_value(chain), 7);
    return NULL;
}

static void throw_during(void (*function)(void))
{
    begin_throwing();
    disturb = function;
    run_threads(2, throw_or_disturb);
    end();
}

/* Blocks of the chain come to lie amid those that come and go. */
static void add_and_release(void)
{
    uint64_t seed = 1;
    void *held[16] = {0};
    for (size_t round = 0; round < affordable(1000); round++) {
        const size_t place = random_below(&seed, COUNT(held));
        if (place % 2)
            CHECK_OK(jitmem_pool_release(pool, held[place]));
        else if (held[place])
            CHECK_OK(jitmem_release(mapper, &(jitmem_block){held[place], PAGE}));
        held[place] = new_relay(place % 2 ? pool : NULL, round % WAYS, 0);
    }
}

static void exceptions_pass_while_functions_come_and_go(void)
{
    throw_during(add_and_release);
}

/* The child may get the unwinder's lock in a taken state, and has frames to withdraw. */
static void fork_often(void)
{
    jitmem_pool *omitted = NEW_POOL(mapper, .flags = JITMEM_FORK_OMIT);
    const jitmem_block_options options = {.flags = JITMEM_FORK_OMIT};
    jitmem_block block;
    CHECK_OK(jitmem_allocate_with(mapper, JITMEM_CODE, 1, READ_WRITE, &options, &block));
    CHECK_OK(jitmem_describe_code(mapper, block, DETAILS(LEAF_FRAME)));
    void *relay = new_relay(omitted, BY_CFI, 0);
    for (size_t round = 0; round < affordable(60); round++) {
        const pid_t child = test_fork();
        if (child == 0) {
            CHECK_NOT_FOUND(relay);
            CHECK_NOT_FOUND(block.base);
            _exit(0);
        }
        test_wait(child);
    }
    jitmem_pool_free(omitted);
}

static void fork_returns_while_another_thread_throws(void)
{
    skip_under_sanitizer("its allocator may be locked in the child");
    throw_during(fork_often);
}

static const test_case cases[] = {
    CASE(backtraces_pass_until_a_plain_name_replaces_the_frame),
    CASE(each_caller_gets_its_saved_register_back),
    CASE(exceptions_pass_while_functions_come_and_go),
    CASE(fork_returns_while_another_thread_throws),
};
#else
static void frames_are_unwound(void)
{
    test_skip("the test needs an unwinder, and has machine code only for x86-64 and aarch64");
}

static const test_case cases[] = {CASE(frames_are_unwound)};
#endif

TEST_MAIN(cases, VARIANTS(strategies))
