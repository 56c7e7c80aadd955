/* The subcommand symbols: lists the functions of a process or a core file. */
#include "cli/records.h"
#include "tools/object.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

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

/* Returns 0 or an errno. */
static int write_file(const char *path, jm_writer contents)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        return errno;
    (void)fwrite(contents.bytes, 1, contents.size, file);
    return close_written(file);
}

static int write_elf(const listing *self, const char *path, jm_object_form form)
{
    jm_description *functions = needed(calloc(self->count + 1, sizeof *functions));
    for (size_t index = 0; index < self->count; index++) {
        functions[index] = self->functions[index].code;
        functions[index].name = shown_name(&self->functions[index]);
    }
    jm_writer writer = {0};
    jm_object_write(&writer, functions, self->count, form);
    writer = (jm_writer){needed(malloc(writer.size)), 0};
    jm_object_write(&writer, functions, self->count, form);
    const int error = write_file(path, writer);
    free(writer.bytes);
    free(functions);
    return error ? fail("cannot write ", path, strerror(error)) : EXIT_SUCCESS;
}

typedef struct request {
    target_choice source;
    const char *elf;
    void (*print)(const function *);
} request;

static int parse(int argc, char **argv, request *asked)
{
    enum { ELF_KEY = FIRST_KEY_AFTER_TARGET, JSON_KEY, PERF_MAP_KEY };
    static const struct option names[] = {TARGET_OPTIONS,
                                          {"elf", required_argument, NULL, ELF_KEY},
                                          {"json", no_argument, NULL, JSON_KEY},
                                          {"perf-map", no_argument, NULL, PERF_MAP_KEY},
                                          {0}};
    size_t forms = 0;
    while (optind < argc) {
        const argument given = next_argument(argc, argv, "+:p:", names);
        if (target_choose(&asked->source, given))
            continue;
        if (given.key == ELF_KEY)
            asked->elf = given.value;
        else if (given.key == JSON_KEY)
            asked->print = print_json;
        else if (given.key == PERF_MAP_KEY)
            asked->print = print_map;
        else
            return refuse_argument("symbols", given);
        forms++;
    }
    return forms > 1 ? usage_error("give only one of --json, --perf-map and --elf", NULL)
                     : EXIT_SUCCESS;
}

static int show(const target *from, const request *asked)
{
    if (asked->elf && !from->is_like_ours)
        return fail("cannot write an ELF file for ", from->name,
                    "it is for another processor; use a jitmem that was built for that one");
    const jm_object_form form =
        from->is_live && !asked->source.is_for_script ? JM_BY_DWARF : JM_BY_SECTIONS;
    listing all = records_list(from, asked->elf);
    int status = EXIT_SUCCESS;
    if (all.is_too_large)
        status = fail_too_large(from);
    else if (asked->elf)
        status = write_elf(&all, asked->elf, form);
    else
        print_all(&all, asked->print);
    if (status == EXIT_SUCCESS && all.is_damaged)
        status = fail_damaged(from);
    listing_free(&all);
    return status;
}

int symbols_command(int argc, char **argv)
{
    request asked = {.print = print_text};
    int status = parse(argc, argv, &asked);
    if (status != EXIT_SUCCESS)
        return status;
    target from;
    status = target_open(&from, &asked.source, "symbols");
    if (status == EXIT_SUCCESS)
        status = show(&from, &asked);
    target_close(&from);
    return status;
}
