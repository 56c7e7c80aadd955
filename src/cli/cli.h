/* What jitmem and jitmem-llvm share. A function that returns int gives an exit status. */
#ifndef JM_CLI_H
#define JM_CLI_H

#include <jitmem.h>
#include <stdbool.h>

enum { EXIT_USAGE = 2 };

/* Each command defines these two. */
extern const char program_name[];
int print_help(void);

/* common.c */

typedef struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv); /* gets the arguments after its name */
} subcommand;

/* The list ends with a NULL name. */
int run_subcommand(int argc, char **argv, const subcommand *subcommands);

/* Each prints one complaint. */
int usage_error(const char *complaint, const char *argument);
int fail(const char *cause, const char *subject, const char *detail);

/* Reads "OPTION VALUE" or "OPTION=VALUE" at **word. *value is NULL if it is missing. */
bool take_option(const char *option, char ***word, const char **value);
/* The same for an option that has a short form too, which may be joined to its value. */
bool take_either(const char *letter, const char *name, char ***word, const char **value);

/* Returns memory, and ends the program with a complaint if that is NULL. */
void *needed(void *memory);
/* Makes room for one more in an array that has only ever grown this way. */
void *grow(void *array, size_t count, size_t size);

/* Prints a comma, and a key with a clean text. */
void print_json_member(const char *key, const char *text);

/* Reads the file input->name, or the standard input for "-", onto the heap. */
int read_input(jitmem_input *input);

/* probe.c, record.c and symbols.c */

int probe_command(int argc, char **argv);
int record_command(int argc, char **argv);
int symbols_command(int argc, char **argv);

/* run.c */

#define RUN_OPTIONS_HELP                                                                           \
    "          --entry SYMBOL  call SYMBOL instead\n"                                              \
    "          --name NAME     the name that the memory shows; by default the first file's\n"      \
    "          --library LIB   open a shared library first: z, libz.so.1 or a path\n"

/* What a command adds to run. Either may be NULL. */
typedef struct run_extras {
    bool (*take_option)(char ***word, const char **value);
    int (*convert)(jitmem_input *input);
} run_extras;

int run_with(int argc, char **argv, const run_extras *extras);

#endif
