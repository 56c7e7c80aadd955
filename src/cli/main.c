/* The jitmem command. */
#include "cli/cli.h"

#include <stdlib.h>

const char program_name[] = "jitmem";

int print_help(void)
{
    printf(
        "Usage: jitmem probe [--json]\n"
        "       jitmem run [--entry SYMBOL] [--name NAME] [--library LIB]... FILE... [-- ARG...]\n"
        "       jitmem symbols (-p PID | --core FILE) [--json | --perf-map | --elf FILE]\n"
        "       jitmem stats (-p PID | --core FILE) [--json]\n"
        "       jitmem record [-o FILE] [PERF-RECORD-OPTION...] -p PID,... [--duration SECONDS]\n"
        "       jitmem record [-o FILE] [PERF-RECORD-OPTION...] -- COMMAND...\n"
        "       jitmem --help | --version\n"
        "\n"
        "probe   Run generated code in each way there is, and report what this machine\n"
        "        allows, with the cause and the remedy for whatever it refuses.\n"
        "          --json   print one JSON object\n"
        "run     Load object files and archives, call main and exit with its "
        "status.\n" RUN_OPTIONS_HELP
        "symbols List the generated functions of a running process or a core file.\n"
        "          --json      print a JSON array\n"
        "          --perf-map  print the lines of a perf map\n"
        "          --elf FILE  write a file for GDB's add-symbol-file\n"
        "stats   Show the memory of each mapper and pool of a process or a core file.\n"
        "          --json      print a JSON array\n"
        "record  Profile running processes or a command, with all their descendants,\n"
        "        so that perf report names the generated functions. The output is\n"
        "        perf.data unless -o is given.\n"
        "\n"
        "The exit status is 0 on success, 1 on failure and 2 for wrong usage.\n"
        "probe fails if the library cannot run code here. See jitmem(1).\n");
    return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
    static const struct option names[] = {RUN_OPTIONS, {0}};
    return run_with(argc, argv, &(run_extras){.letters = RUN_LETTERS, .names = names});
}

int main(int argc, char **argv)
{
    static const subcommand subcommands[] = {{"probe", probe_command},     {"run", run},
                                             {"symbols", symbols_command}, {"stats", stats_command},
                                             {"record", record_command},   {NULL, NULL}};
    return run_subcommand(argc, argv, subcommands);
}
