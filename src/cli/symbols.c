/* The subcommand symbols: lists the functions of a process or a core file. */
#include "cli/cli.h"
#include "cli/records.h"
#include "tools/object.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct listing {
    slab_visitor visitor; /* first */
    pass pass;
    function *functions;
    size_t count;
} listing;

static void add(slab_visitor *visitor, function *found)
{
    listing *self = (listing *)visitor;
    function_complete(&self->pass, found);
    self->functions = grow(self->functions, self->count, sizeof *found);
    self->functions[self->count++] = *found;
}

static int by_start(const void *first, const void *second)
{
    const function *a = first, *b = second;
    return (a->code.start > b->code.start) - (a->code.start < b->code.start);
}

static void list(listing *self, const target *from, bool wants_details)
{
    enum { TRIES = 3 }; /* a part of the directory may have been freed under us */
    for (size_t tries = 0; tries == 0 || (from->is_live && self->pass.is_damaged && tries < TRIES);
         tries++) {
        self->count = 0;
        pass_begin(&self->pass, from, wants_details);
        for (size_t index = 0; index < self->pass.slab_count; index++)
            slab_read(&self->pass, &self->pass.slabs[index], &self->visitor);
        free(self->pass.slabs);
    }
    if (self->count)
        qsort(self->functions, self->count, sizeof *self->functions, by_start);
    /* Two overlap if one took the other's place while they were being read. */
    size_t kept = 0;
    for (size_t index = 0; index < self->count; index++) {
        const jm_description *last = kept ? &self->functions[kept - 1].code : NULL;
        if (!last || self->functions[index].code.start - last->start >= last->size)
            self->functions[kept++] = self->functions[index];
    }
    self->pass.is_damaged |= kept < self->count && !from->is_live;
    self->count = kept;
}

static const char *shown_name(const function *self)
{
    return *self->code.name ? self->code.name : self->mapper;
}

static void print_text(const function *self)
{
    printf("0x%" PRIxPTR "\t%zu\t%s\t%s\n", self->code.start, self->code.size, self->mapper,
           self->code.name);
}

/* perf skips a line whose name has fewer than three characters. */
static void print_map(const function *self)
{
    printf("%" PRIxPTR " %zx %-3s\n", self->code.start, self->code.size, shown_name(self));
}

static void print_json(const function *self)
{
    printf("\n  {\"start\": \"0x%" PRIxPTR "\", \"size\": %zu", self->code.start, self->code.size);
    print_json_member("mapper", self->mapper);
    print_json_member("symbol", self->code.name);
    printf("}");
}

static void print_all(const listing *self, void (*print)(const function *))
{
    for (size_t index = 0; index < self->count; index++) {
        if (print == print_json)
            putchar(index ? ',' : '[');
        print(&self->functions[index]);
    }
    if (print == print_json)
        puts(self->count ? "\n]" : "[]");
}

static int write_elf(const listing *self, const char *path)
{
    jm_description *functions = needed(calloc(self->count + 1, sizeof *functions));
    for (size_t index = 0; index < self->count; index++) {
        functions[index] = self->functions[index].code;
        functions[index].name = shown_name(&self->functions[index]);
    }
    jm_writer writer = {0};
    jm_object_write(&writer, functions, self->count);
    writer = (jm_writer){needed(malloc(writer.size)), 0};
    jm_object_write(&writer, functions, self->count);
    FILE *file = fopen(path, "wb");
    bool is_written = file && fwrite(writer.bytes, 1, writer.size, file) == writer.size;
    is_written &= file && fclose(file) == 0;
    int status = is_written ? EXIT_SUCCESS : fail("cannot write ", path, strerror(errno));
    free(writer.bytes);
    free(functions);
    return status;
}

typedef struct request {
    const char *process, *core, *elf;
    void (*print)(const function *);
} request;

static int parse(int argc, char **argv, request *asked)
{
    enum { CORE_KEY = FIRST_LONG_KEY, ELF_KEY, JSON_KEY, PERF_MAP_KEY };
    static const struct option names[] = {
        {"pid", required_argument, NULL, 'p'},         {"core", required_argument, NULL, CORE_KEY},
        {"elf", required_argument, NULL, ELF_KEY},     {"json", no_argument, NULL, JSON_KEY},
        {"perf-map", no_argument, NULL, PERF_MAP_KEY}, {0}};
    size_t sources = 0, forms = 0;
    while (optind < argc) {
        const argument given = next_argument(argc, argv, "+:p:", names);
        switch (given.key) {
        case 'p':
            asked->process = given.value;
            sources++;
            break;
        case CORE_KEY:
            asked->core = given.value;
            sources++;
            break;
        case ELF_KEY:
            asked->elf = given.value;
            forms++;
            break;
        case JSON_KEY:
            asked->print = print_json;
            forms++;
            break;
        case PERF_MAP_KEY:
            asked->print = print_map;
            forms++;
            break;
        default:
            return refuse_argument("symbols", given);
        }
    }
    if (sources != 1)
        return usage_error("symbols needs one of -p PID and --core FILE", NULL);
    return forms > 1 ? usage_error("give only one of --json, --perf-map and --elf", NULL)
                     : EXIT_SUCCESS;
}

static int show(const target *from, const request *asked)
{
    if (asked->elf && !from->is_like_ours)
        return fail("cannot write an ELF file for ", from->name,
                    "it is for another processor; use a jitmem that was built for that one");
    listing self = {.visitor = {add}};
    list(&self, from, asked->elf);
    int status = asked->elf ? write_elf(&self, asked->elf) : EXIT_SUCCESS;
    if (!asked->elf)
        print_all(&self, asked->print);
    free(self.functions);
    if (self.pass.is_damaged)
        return fail("the list is incomplete for ", from->name,
                    from->is_live ? "some of its records are damaged, or it has ended"
                                  : "some of its records are damaged, or the file is cut short");
    return status;
}

int symbols_command(int argc, char **argv)
{
    request asked = {.print = print_text};
    int status = parse(argc, argv, &asked);
    if (status != EXIT_SUCCESS)
        return status;
    target from;
    status = asked.process ? target_open_process(&from, asked.process)
                           : target_open_core(&from, asked.core);
    if (status == EXIT_SUCCESS)
        status = show(&from, &asked);
    target_close(&from);
    return status;
}
