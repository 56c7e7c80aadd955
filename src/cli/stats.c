/* The subcommand stats: shows the mappers and pools of a process or a core file. */
#include "cli/accounts.h"

#include <inttypes.h>
#include <stdlib.h>

static const struct {
    const char *heading, *key;
} columns[FIGURES] = {[LIVE_BYTES] = {"LIVE", "live_bytes"},
                      [RESIDENT_BYTES] = {"RESIDENT", "resident_bytes"},
                      [SHARED_BYTES] = {"SHARED", "shared_bytes"},
                      [FUNCTIONS] = {"FUNCTIONS", "functions"},
                      [MAPPINGS] = {"MAPPINGS", "mappings"},
                      [FAILURES] = {"FAILURES", "failures"},
                      [TOOL_FAILURES] = {"UNTOLD", "tool_failures"},
                      [UNNAMED_BLOCKS] = {"UNNAMED", "unnamed_blocks"}};

static int width_of(size_t column)
{
    enum { OF_BYTES = 11 };
    return column <= SHARED_BYTES ? OF_BYTES : (int)strlen(columns[column].heading);
}

static void print_row(const char *kind, const account *own, size_t count)
{
    printf("%-6s", kind);
    for (size_t column = 0; column < FIGURES; column++)
        if (column < count)
            printf(" %*" PRIu64, width_of(column), own->figures[column]);
        else
            printf(" %*s", width_of(column), "-");
    printf(" %s\n", own->name);
}

static void print_table(const account *mappers)
{
    printf("%-6s", "KIND");
    for (size_t column = 0; column < FIGURES; column++)
        printf(" %*s", width_of(column), columns[column].heading);
    puts(" MAPPER");
    for (const account *mapper = mappers; mapper; mapper = mapper->next) {
        print_row("mapper", mapper, FIGURES);
        for (const account *pool = mapper->pools; pool; pool = pool->next)
            print_row("  pool", pool, POOL_FIGURES);
    }
}

static void print_figures(const account *own, size_t count)
{
    for (size_t column = 0; column < count; column++)
        printf("%s\"%s\": %" PRIu64, column ? ", " : "{", columns[column].key,
               own->figures[column]);
}

static void print_json(const account *mappers)
{
    putchar('[');
    for (const account *mapper = mappers; mapper; mapper = mapper->next) {
        printf("\n  ");
        print_figures(mapper, FIGURES);
        print_json_member("name", mapper->name);
        printf(", \"pools\": [");
        for (const account *pool = mapper->pools; pool; pool = pool->next) {
            printf("\n    ");
            print_figures(pool, POOL_FIGURES);
            printf(pool->next ? "}," : "}");
        }
        printf(mapper->next ? "]}," : "]}\n");
    }
    puts("]");
}

static int show_accounts(const target *from, bool wants_json)
{
    for (size_t index = 0; index < from->root_count; index++)
        if (from->roots[index].version < 2)
            return fail(
                "there are no figures in ", from->name,
                "it has jitmem 0.2.0, which keeps them to itself; run it on a newer library");
    accounts all = accounts_read(from);
    int status = EXIT_SUCCESS;
    if (all.functions.is_too_large)
        status = fail_too_large(from);
    else if (wants_json)
        print_json(all.mappers);
    else
        print_table(all.mappers);
    if (status == EXIT_SUCCESS && all.functions.is_damaged)
        status = fail_damaged(from);
    listing_free(&all.functions);
    return status;
}

int stats_command(int argc, char **argv)
{
    enum { JSON_KEY = FIRST_KEY_AFTER_TARGET };
    static const struct option names[] = {
        TARGET_OPTIONS, {"json", no_argument, NULL, JSON_KEY}, {0}};
    target_choice source = {0};
    bool wants_json = false;
    while (optind < argc) {
        const argument given = next_argument(argc, argv, "+:p:", names);
        if (given.key == JSON_KEY)
            wants_json = true;
        else if (!target_choose(&source, given))
            return refuse_argument("stats", given);
    }
    target from;
    int status = target_open(&from, &source, "stats");
    if (status == EXIT_SUCCESS)
        status = show_accounts(&from, wants_json);
    target_close(&from);
    return status;
}
