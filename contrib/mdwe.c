/* Runs a command under PR_SET_MDWE, which its children inherit. */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Headers before Linux 6.3 lack the names. */
enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: mdwe COMMAND...\n", stderr);
        return 125;
    }
    if (prctl(SET_MDWE, (unsigned long)REFUSE_EXEC_GAIN, 0UL, 0UL, 0UL) != 0) {
        perror("PR_SET_MDWE");
        return 125;
    }
    execvp(argv[1], argv + 1);
    perror(argv[1]);
    return 127;
}
