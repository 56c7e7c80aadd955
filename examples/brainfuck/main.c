/*
 * A lazy JIT on the pool. A Brainfuck program and each of its loops become a function. A call to a
 * loop goes to a stub at first, which compiles the loop and patches that call.
 */
#include "machine.h"

#include <jitmem.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2, EXIT_NO_MACHINE = 3, TAPE_SIZE = 1 << 16, MAX_DEPTH = 1000 };

/* aarch64 branches 128 MiB, and two functions may lie on opposite sides of the anchor. */
enum { REACH = 60 << 20 };

static const char usage[] =
    "Usage: brainfuck [--trace | --stats] (PROGRAM-TEXT | --file FILE)\n"
    "The tape is a ring of 65536 bytes, and the end of the input reads as 0.\n"
    "--trace names each function as it is compiled, and --stats says at the end what they took.\n";

#if defined(__x86_64__)
static const struct machine *const machine = &x86_64_machine;
#elif defined(__aarch64__)
static const struct machine *const machine = &aarch64_machine;
#else
static const struct machine *const machine = NULL;
#endif

typedef unsigned char *function(unsigned char *cell);

struct loop {
    size_t end; /* the offset of its ']' */
    void *stub;
    uintptr_t link; /* in the call to it */
};

static const char *text, *file = "program.b";
static uint32_t *line_numbers; /* by offset */
static struct loop *loops;     /* by the offset of their '[' */
static jitmem_pool *pool;
static bool tracing, counting;

/* Generated code has no way to return an error, so one ends the program. */
static void check(int status)
{
    if (status != 0) {
        fprintf(stderr, "brainfuck: %s\n", jitmem_last_error());
        exit(EXIT_FAILURE);
    }
}

static unsigned char *write_cell(unsigned char *cell)
{
    putchar(*cell);
    return cell;
}

static unsigned char *read_cell(unsigned char *cell)
{
    const int byte = getchar();
    *cell = byte == EOF ? 0 : (unsigned char)byte;
    return cell;
}

/* Reserves room for the worst case. Bytes go to write, but branches are counted from exec. */
static struct code reserve(size_t steps, jitmem_span *span)
{
    check(jitmem_pool_reserve(pool, steps * MAX_STEP_SIZE, span));
    return (struct code){.bytes = span->write, .address = (uintptr_t)span->exec};
}

static unsigned char *enter_first_time(unsigned char *cell, struct loop *loop);

/* The caller's span is still open meanwhile. */
static void call_through_stub(struct code *caller, struct loop *loop)
{
    jitmem_span span;
    struct code code = reserve(1, &span);
    machine->stub(&code, (uintptr_t)enter_first_time, (uintptr_t)loop);
    /* It has no frame, which is what no rules at all say. */
    const jitmem_code_details details = {
        .struct_size = sizeof details, .symbol = "stub", .cfi = ""};
    check(jitmem_pool_commit_with(pool, &span, code.size, &details));
    loop->stub = span.exec;
    machine->call_unless_zero(caller, (uintptr_t)loop->stub);
    loop->link = next_address(caller) - LINK_SIZE;
}

/* Says that the next code comes from the text at that offset. Returns the new number of lines. */
static size_t mark(jitmem_line *lines, size_t count, const struct code *code, size_t at)
{
    if (count && lines[count - 1].line == line_numbers[at])
        return count;
    count -= count && lines[count - 1].offset == code->size; /* that line had no commands */
    lines[count] = (jitmem_line){(uint32_t)code->size, line_numbers[at], file};
    return count + 1;
}

static size_t translate(struct code *code, size_t start, size_t end, jitmem_line *lines,
                        size_t count)
{
    for (size_t at = start; at < end; at++) {
        const char command = text[at];
        count = mark(lines, count, code, at);
        if (command == '+' || command == '-') {
            machine->add(code, command == '+' ? 1 : UINT8_MAX);
        } else if (command == '>' || command == '<') {
            machine->move(code, command == '>' ? 1 : UINT16_MAX);
        } else if (command == '.' || command == ',') {
            machine->call(code, (uintptr_t)(command == '.' ? write_cell : read_cell));
        } else if (command == '[') {
            call_through_stub(code, &loops[at]);
            at = loops[at].end;
        }
    }
    return mark(lines, count, code, end);
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) {
        fputs("brainfuck: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

/* Compiles a loop's body or the whole program. name is what perf and GDB show. */
static function *compile(size_t start, size_t end, const char *name)
{
    if (tracing)
        fprintf(stderr, "compiling %s\n", name);
    jitmem_span span;
    struct code code = reserve(end - start + 3, &span);
    jitmem_line *lines = allocate(end - start + 2, sizeof *lines);
    size_t line_count = mark(lines, 0, &code, start ? start - 1 : 0);
    machine->enter(&code);
    const uintptr_t top = next_address(&code);
    line_count = translate(&code, start, end, lines, line_count);
    if (text[end] == ']')
        machine->jump_unless_zero(&code, top);
    machine->leave(&code);

    const uint32_t last = (uint32_t)code.size - machine->return_size;
    const jitmem_frame_step steps[] = {{0, JITMEM_FRAME_POINTER, 0, 0},
                                       {last, JITMEM_FRAME_SIZE, 0, 0},
                                       {last, JITMEM_FRAME_RESTORED, 0, machine->restored[0]},
                                       {last, JITMEM_FRAME_RESTORED, 0, machine->restored[1]}};
    const jitmem_code_details details = {.struct_size = sizeof details,
                                         .symbol = name,
                                         .lines = lines,
                                         .line_count = line_count,
                                         .steps = steps,
                                         .step_count = sizeof steps / sizeof *steps};
    check(jitmem_pool_commit_with(pool, &span, code.size, &details));
    free(lines);
    return (function *)(uintptr_t)span.exec;
}

static unsigned char *enter_first_time(unsigned char *cell, struct loop *loop)
{
    const size_t offset = (size_t)(loop - loops);
    char name[32];
    snprintf(name, sizeof name, "loop_at_%zu", offset);
    function *compiled = compile(offset + 1, loop->end, name);

    /* The caller is on the stack but not executing, so every strategy can patch it. */
    unsigned char link[LINK_SIZE];
    machine->link(&(struct code){.bytes = link, .address = loop->link}, (uintptr_t)compiled);
    check(jitmem_pool_patch(pool, (void *)loop->link, link, sizeof link));

    /* The stub jumped here, so nothing will return to it. */
    check(jitmem_pool_release(pool, loop->stub));
    return compiled(cell);
}

static void number_lines(void)
{
    line_numbers[0] = 1;
    for (size_t at = 0; text[at]; at++)
        line_numbers[at + 1] = line_numbers[at] + (text[at] == '\n');
}

/* Up to the first zero byte, or NULL. */
static char *read_file(void)
{
    FILE *source = fopen(file, "r");
    char *bytes = NULL;
    size_t room = 0;
    if (source && getdelim(&bytes, &room, '\0', source) < 0) {
        free(bytes);
        bytes = ferror(source) ? NULL : allocate(1, 1);
    }
    if (source)
        fclose(source);
    return bytes;
}

/* Finds each loop's end. Returns what is wrong with the brackets, or NULL. */
static const char *match_brackets(void)
{
    size_t starts[MAX_DEPTH], depth = 0;
    for (size_t at = 0; text[at]; at++) {
        if (text[at] == '[') {
            if (depth == MAX_DEPTH)
                return "the loops are nested too deeply";
            starts[depth++] = at;
        } else if (text[at] == ']') {
            if (depth == 0)
                return "a ']' has no '['";
            loops[starts[--depth]].end = at;
        }
    }
    return depth ? "a '[' is never closed" : NULL;
}

static void run(void)
{
    /* Within reach of this program's code, its functions can be called directly. */
    const jitmem_mapper_options options = {
        .struct_size = sizeof options, .anchor = (void *)(uintptr_t)run, .reach = REACH};
    jitmem_mapper *mapper = NULL;
    check(jitmem_mapper_new("brainfuck", &options, &mapper));
    check(jitmem_pool_new(mapper, NULL, &pool));
    jitmem_mapper_free(mapper); /* the pool keeps what it needs */

    /* The tape is aligned to its size, so that the low 16 bits of an address go round it. */
    static unsigned char room[2 * TAPE_SIZE];
    compile(0, strlen(text), "program")(room + -(uintptr_t)room % TAPE_SIZE);
    jitmem_pool_stats stats = {.struct_size = sizeof stats};
    check(jitmem_pool_get_stats(pool, &stats));
    if (counting)
        fprintf(stderr, "%zu functions, %zu bytes of code in %zu bytes of pages\n",
                stats.live_functions, stats.live_bytes, stats.resident_bytes);
    jitmem_pool_free(pool);
}

static int fail(int status, const char *cause)
{
    fprintf(stderr, "brainfuck: %s\n", cause);
    return status;
}

int main(int argc, char **argv)
{
    tracing = argc > 1 && strcmp(argv[1], "--trace") == 0;
    counting = argc > 1 && strcmp(argv[1], "--stats") == 0;
    const int first = tracing || counting ? 2 : 1;
    const bool has_file = argc > first && strcmp(argv[first], "--file") == 0;
    if (argc != first + has_file + 1) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    text = argv[argc - 1];
    if (strcmp(text, "--help") == 0)
        return fputs(usage, stdout) == EOF;
    if (!machine)
        return fail(EXIT_NO_MACHINE, "this example generates code only for x86-64 and aarch64");

    file = has_file ? text : file;
    char *loaded = has_file ? read_file() : NULL;
    if (has_file && !(text = loaded)) {
        perror(file);
        return EXIT_FAILURE;
    }
    loops = allocate(strlen(text) + 1, sizeof *loops);
    line_numbers = allocate(strlen(text) + 1, sizeof *line_numbers);
    number_lines();
    const char *fault = match_brackets();
    if (!fault)
        run();
    free(loops);
    free(line_numbers);
    free(loaded);
    if (fault)
        return fail(EXIT_USAGE, fault);
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail(EXIT_FAILURE, "cannot write the output");
    return EXIT_SUCCESS;
}
