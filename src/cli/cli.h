/* The parts of the jitmem command. Each takes its own arguments and returns the exit status. */
#ifndef JM_CLI_H
#define JM_CLI_H

#include <stdbool.h>

enum { EXIT_USAGE = 2 };

/* Prints the complaint and where to find help, and returns EXIT_USAGE. */
int usage_error(const char *complaint, const char *argument);
bool is_help(const char *argument);
int print_help(void);

int probe_command(int argc, char **argv);
int run_command(int argc, char **argv);

#endif
