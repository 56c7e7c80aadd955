/* The jitmem command: chooses the subcommand. */
#include "cli/cli.h"

#include <errno.h>
#include <jitmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool is_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

int print_help(void)
{
    printf(
        "Usage: jitmem probe [--json]\n"
        "       jitmem run [--entry SYMBOL] [--name NAME] [--library LIB]... FILE... [-- ARG...]\n"
        "       jitmem --help | --version\n"
        "\n"
        "probe   Run generated code in each way there is, and report what this machine\n"
        "        allows, with the cause and the remedy for whatever it refuses.\n"
        "          --json   print one JSON object\n"
        "run     Load object files and archives, call main and exit with its status.\n"
        "          --entry SYMBOL  call SYMBOL instead\n"
        "          --name NAME     the name that the memory shows; by default the first file's\n"
        "          --library LIB   open a shared library first: z, libz.so.1 or a path\n"
        "\n"
        "The exit status is 0 on success, 1 on failure and 2 for wrong usage.\n"
        "probe fails if the library cannot run code here. See jitmem(1).\n");
    return EXIT_SUCCESS;
}

int usage_error(const char *complaint, const char *argument)
{
    fprintf(stderr, "jitmem: %s%s%s%s\nTry 'jitmem --help'.\n", complaint, argument ? " '" : "",
            argument ? argument : "", argument ? "'" : "");
    return EXIT_USAGE;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2)
        return usage_error("a command is missing", NULL);
    const char *word = argv[1];
    if (strcmp(word, "probe") == 0)
        return probe_command(argc - 2, argv + 2);
    if (strcmp(word, "run") == 0)
        return run_command(argc - 2, argv + 2);
    if (is_help(word))
        return print_help();
    if (strcmp(word, "--version") == 0) {
        printf("jitmem %s\n", jitmem_version());
        return EXIT_SUCCESS;
    }
    return usage_error(word[0] == '-' ? "unknown option" : "unknown command", word);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "jitmem: cannot write the output: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
