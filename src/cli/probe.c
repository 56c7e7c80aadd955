/* jitmem probe: runs each trial in a child, since a policy may kill, and prints the verdicts. */
#include "base/error.h"
#include "cli/cli.h"
#include "cli/trials.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* In shared memory, which unlike a pipe takes no descriptor from the trial. */
typedef struct verdict {
    bool works;
    const char *strategy; /* a constant, so it is the same in the parent */
    char text[JM_ERROR_SIZE];
} verdict;

static void judge(const trial *experiment, verdict *result)
{
    *result = (verdict){0};
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        result->works = experiment->run() == 0;
        result->strategy = trial_strategy;
        snprintf(result->text, sizeof result->text, "%s", jitmem_last_error());
        if (!result->works) /* if a policy kills us meanwhile, the first text stands */
            trial_improve_remedy();
        snprintf(result->text, sizeof result->text, "%s", jitmem_last_error());
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child)
        snprintf(result->text, sizeof result->text,
                 "no process could be started for the trial (%s); raise ulimit -u",
                 strerror(errno));
    else if (WIFSIGNALED(status) && !*result->text)
        snprintf(result->text, sizeof result->text,
                 "the trial was killed by signal %d (%s); look for a seccomp filter or "
                 "security policy that kills, and have it allow the call or return an error",
                 WTERMSIG(status), strsignal(WTERMSIG(status)));
}

/* Cuts the text at its first semicolon, and returns what follows. */
static const char *split_remedy(char *text)
{
    char *semicolon = strstr(text, "; ");
    if (!semicolon)
        return "none is known";
    *semicolon = '\0';
    return semicolon + 2;
}

/* Error texts are clean UTF-8 already. */
static void print_json(const trial *experiment, verdict *result, bool is_last)
{
    printf("    \"%s\": {\"works\": %s", experiment->key, result->works ? "true" : "false");
    if (result->strategy)
        print_json_member("strategy", result->strategy);
    if (!result->works) {
        const char *remedy = split_remedy(result->text);
        print_json_member("cause", result->text);
        print_json_member("remedy", remedy);
    }
    printf(is_last ? "}\n  }\n}\n" : "},\n");
}

static void print_text(const trial *experiment, verdict *result)
{
    printf("%-10s %-4s %s", experiment->key, result->works ? "yes" : "no", experiment->meaning);
    if (result->strategy)
        printf(", with the %s strategy", result->strategy);
    printf("\n");
    if (!result->works) {
        const char *remedy = split_remedy(result->text);
        printf("%16scause:  %s\n%16sremedy: %s\n", "", result->text, "", remedy);
    }
}

static int probe(bool json)
{
    verdict *result =
        mmap(NULL, sizeof *result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (result == MAP_FAILED)
        return fail("cannot map memory for the probe", "", strerror(errno));
    signal(SIGCHLD, SIG_DFL); /* if it is inherited as ignored, waitpid finds no child */
    printf(json ? "{\n  \"version\": \"%s\",\n  \"backend\": \"%s\",\n  \"page_size\": %zu,\n"
                  "  \"checks\": {\n"
                : "version    %s\nbackend    %s\npage size  %zu\n",
           jitmem_version(), jitmem_backend(), jitmem_page_size());
    int status = EXIT_SUCCESS;
    for (size_t index = 0; index < trial_count; index++) {
        fflush(stdout);
        judge(&trials[index], result);
        if (index == 0 && !result->works)
            status = EXIT_FAILURE;
        if (json)
            print_json(&trials[index], result, index + 1 == trial_count);
        else
            print_text(&trials[index], result);
    }
    munmap(result, sizeof *result);
    return status;
}

int probe_command(int argc, char **argv)
{
    enum { JSON_KEY = FIRST_LONG_KEY };
    static const struct option names[] = {{"json", no_argument, NULL, JSON_KEY}, {0}};
    bool json = false;
    while (optind < argc) {
        const argument given = next_argument(argc, argv, "+:", names);
        if (given.key != JSON_KEY)
            return refuse_argument("probe", given);
        json = true;
    }
    return probe(json);
}
