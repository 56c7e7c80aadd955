/* What jitmem and jitmem-llvm share. A function that returns int gives an exit status. */
#ifndef JM_CLI_H
#define JM_CLI_H

#include "base/bytes.h"
#include "base/tree.h"

#include <getopt.h>
#include <jitmem.h>
#include <stdio.h>

enum { EXIT_USAGE = 2 };

/* Each command defines these two. */
extern const char program_name[];
int print_help(void);

/* common.c */

typedef struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv); /* argv[0] is its name */
} subcommand;

/* The list ends with a NULL name. */
int run_subcommand(int argc, char **argv, const subcommand *subcommands);

/* Each prints one complaint. */
int usage_error(const char *complaint, const char *word);
int fail(const char *cause, const char *subject, const char *detail);

/* The keys of all arguments but short options, whose key is their letter. */
enum {
    UNKNOWN_OPTION = '?',
    MISSING_VALUE = ':',
    OPERAND = 256, /* a word that is no option, such as a file or "-" */
    DOUBLE_DASH,
    FIRST_LONG_KEY /* a subcommand numbers its long options from here */
};

typedef struct argument {
    int key;
    const char *value; /* of an option, or NULL */
    char **word;       /* where in argv it starts */
} argument;

/* Reads the argument at optind, which is below argc. letters must start with "+:". */
argument next_argument(int argc, char **argv, const char *letters, const struct option *names);
/* The complaint for an argument that the subcommand has no use for. */
int refuse_argument(const char *subcommand_name, argument given);

/* Returns memory, and ends the program with a complaint if that is NULL. */
void *needed(void *memory);
/* Prints to the heap, or ends the program as needed does. */
__attribute__((format(printf, 1, 2))) char *format_text(const char *format, ...);
/* Makes room for one more in an array that has only ever grown this way. */
void *grow(void *array, size_t count, size_t size);

/* qsort, for an array that may be NULL. compare gives what its comparisons return. */
void sort(void *array, size_t count, size_t size, int (*comparison)(const void *, const void *));

static inline int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

bool are_equal(jm_reader a, jm_reader b);

/* It owns its words. All zeros is an empty one. */
typedef struct word_list {
    char **words;
    size_t count;
} word_list;

/* Each adds one. The second takes over a word on the heap, or adds the NULL that ends a list. */
void words_add(word_list *list, const char *word);
void words_take(word_list *list, char *word);
void words_free(word_list *list);

/* All of a file, to be read. If the reader has failed, errno says why. */
jm_reader map_file(int file);
void unmap_file(jm_reader bytes);

/* Closes a stream. Returns 0, or the errno of any write to it that has failed. */
int close_written(FILE *file);

/* Goes on from the hash of earlier bytes, or from 0. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

/* Zeroed memory that is freed all at once. All zeros is an empty one. */
typedef struct arena {
    struct arena_block *newest;
} arena;

void *arena_take(arena *self, size_t size);
void arena_free(arena *self);

/* Prints a comma, and a key with a clean text. */
void print_json_member(const char *key, const char *text);

/* input.c */

/*
 * Reads the file input->name, or the standard input for "-", onto the heap. Of one that cannot be
 * loaded it reads only so much that the engine can say why.
 */
int read_input(jitmem_input *input, bool may_be_ir);
bool is_shared_library(const jitmem_input *input);

/* probe.c, record/record.c, stats.c and symbols.c */

int probe_command(int argc, char **argv);
int record_command(int argc, char **argv);
int stats_command(int argc, char **argv);
int symbols_command(int argc, char **argv);

/* run.c */

#define RUN_OPTIONS_HELP                                                                           \
    "          --entry SYMBOL  call SYMBOL instead\n"                                              \
    "          --name NAME     the name that the memory shows; by default the first file's\n"      \
    "          --library LIB   open a shared library first: z, libz.so.1 or a path\n"              \
    "          -l NAME, -L DIR, -u SYMBOL  as for the linker\n"
#define RUN_LETTERS "+:l:L:u:"

enum { ENTRY_KEY = FIRST_LONG_KEY, NAME_KEY, LIBRARY_KEY, FIRST_EXTRA_KEY };

// clang-format off
#define RUN_OPTIONS                                                                                \
    {"entry", required_argument, NULL, ENTRY_KEY},                                                 \
    {"name", required_argument, NULL, NAME_KEY},                                                   \
    {"library", required_argument, NULL, LIBRARY_KEY}
// clang-format on

/* How a command's run differs from the other's. Either function may be NULL. */
typedef struct run_extras {
    const char *letters;
    const struct option *names;       /* RUN_OPTIONS and the command's own */
    bool (*set_option)(argument own); /* false if it is not one of the command's own */
    int (*convert)(jitmem_input *input);
} run_extras;

int run_with(int argc, char **argv, const run_extras *extras);

#endif
