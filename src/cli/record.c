/*
 * The subcommand record: runs perf record, so that perf report can name generated code. A command
 * runs under the perf tool. A process that is already running is watched from outside.
 */
#include "cli/cli.h"
#include "cli/naming.h"
#include "cli/perfdata.h"
#include "tools/image.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

typedef struct request {
    const char *output, *process, *duration, *clock;
    char **command;
    bool is_quiet;
    const char **words; /* the options for perf */
    size_t count;
} request;

/* The files of all recordings to this output, those of this one, and what perf writes. */
static char folder[JM_PATH_SIZE], own[JM_PATH_SIZE + 16], raw[JM_PATH_SIZE + 32];
static volatile pid_t perf;
static volatile sig_atomic_t is_stopped;

static bool is_duration(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    return seconds > 0 && seconds < 1e9 && strspn(text, "0123456789.") == (size_t)(end - text) &&
           (!*end || (strchr("smh", *end) && !end[1]));
}

/* With these perf would not write one plain file. */
static bool is_refused(const char *word, bool is_attached)
{
    static const char *const options[] = {
        "--threads", "--switch-output",    "--timestamp-filename", "--kcore",
        "-z",        "--compression-level"};
    enum { ALWAYS = 4 };
    for (size_t index = 0; index < (is_attached ? sizeof options / sizeof *options : ALWAYS);
         index++)
        if (strncmp(word, options[index], strlen(options[index])) == 0)
            return true;
    return false;
}

static int check(const request *asked)
{
    const bool has_command = asked->command && *asked->command;
    if (!asked->process && !has_command)
        return usage_error("record needs one of -p PID and -- COMMAND", NULL);
    if (asked->process && has_command)
        return usage_error("-p PID goes with --duration SECONDS, and not with the command",
                           *asked->command);
    if (asked->duration && !asked->process)
        return usage_error("--duration goes with -p PID", NULL);
    if (asked->duration && !is_duration(asked->duration))
        return usage_error("a duration is a number of seconds, like 10 or 0.5, and not",
                           asked->duration);
    if (strcmp(asked->output, "-") == 0)
        return usage_error("record needs a file for its output, and not", "-");
    for (size_t index = 0; index < asked->count; index++)
        if (is_refused(asked->words[index], asked->process))
            return usage_error("record needs one plain file from perf, and so does not take",
                               asked->words[index]);
    return EXIT_SUCCESS;
}

static void add(request *asked, const char *word)
{
    asked->words = grow(asked->words, asked->count, sizeof word);
    asked->words[asked->count++] = word;
    asked->is_quiet |= word && (strcmp(word, "-q") == 0 || strcmp(word, "--quiet") == 0);
}

/* Takes perf's options that have no value off the front of a word like "-gqo". */
static void split_flags(request *asked, char **word)
{
    static const char flags[][3] = {"-a", "-b", "-B", "-d", "-g", "-i", "-n", "-N",
                                    "-P", "-q", "-R", "-s", "-T", "-v", "-W"};
    for (size_t index = 0; index < sizeof flags / sizeof *flags;)
        if (strncmp(*word, flags[index], 2) == 0 && (*word)[2]) {
            add(asked, flags[index]);
            *++*word = '-';
            index = 0;
        } else {
            index++;
        }
}

static int parse(char **word, request *asked)
{
    for (; *word && !asked->command; word++) {
        split_flags(asked, word);
        const char *text = *word, *value = "given";
        if (strcmp(text, "--") == 0)
            asked->command = word + 1;
        else if (take_either("-p", "--pid", &word, &value))
            asked->process = value;
        else if (take_either("-o", "--output", &word, &value))
            asked->output = value;
        else if (take_either("-k", "--clockid", &word, &value))
            asked->clock = value;
        else if (take_option("--duration", &word, &value))
            asked->duration = value;
        else
            add(asked, text);
        if (!value || !*value)
            return usage_error("a value is missing after", text);
    }
    return check(asked);
}

static int make_folders(const request *asked)
{
    struct stat status;
    if (stat(asked->output, &status) == 0 && !S_ISREG(status.st_mode))
        return fail("cannot write ", asked->output, "it is not a plain file");
    (void)snprintf(own, sizeof own, "%.*s.jitmem", JM_PATH_SIZE, asked->output);
    bool is_new = mkdir(own, 0700) == 0;
    if (!is_new && (errno != EEXIST || lstat(own, &status) != 0))
        return fail("cannot make ", own, strerror(errno));
    /* What is in it will be removed. */
    if (!is_new && (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()))
        return fail("cannot use ", own,
                    "it is not a directory of yours; choose another output with -o");
    int error = jm_directory_check(own, folder);
    if (error) {
        rmdir(own);
        return fail("cannot use ", own,
                    error == -EPERM
                        ? "its file system is mounted noexec; choose another output with -o"
                        : strerror(-error));
    }
    (void)snprintf(own, sizeof own, "%s/run-XXXXXX", folder);
    if (!mkdtemp(own) || setenv("JITDUMPDIR", own, 1) != 0)
        return fail("cannot make ", own, strerror(errno));
    (void)snprintf(raw, sizeof raw, "%s/raw", own);
    return EXIT_SUCCESS;
}

static bool is_kept; /* this recording, and not the one before it */

static int tidy_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    bool is_own = strncmp(path, own, strlen(own)) == 0;
    bool is_of_a_run = strncmp(path, own, strlen(folder) + sizeof "/run-" - 1) == 0;
    if (is_of_a_run && (kind == FTW_DP || is_own != is_kept || (is_own && status->st_size == 0)))
        (void)remove(path);
    if (place->level == 0)
        rmdir(path);
    return 0;
}

static void stop_perf(int signal_number)
{
    (void)signal_number;
    is_stopped = true;
    if (perf > 0)
        kill(perf, SIGINT);
}

/* Ours come first, since perf takes all that follows a stray word for a command. */
static const char **command_line(const request *asked)
{
    request line = {0};
    const char *const usual[] = {"perf", "record", "--no-buildid-cache", "-o", raw};
    for (size_t index = 0; index < sizeof usual / sizeof *usual; index++)
        add(&line, usual[index]);
    if (asked->process || asked->clock) {
        add(&line, "-k");
        add(&line, asked->process ? "monotonic" : asked->clock); /* the history's own clock */
    }
    if (asked->process) {
        add(&line, "--timestamp");
        add(&line, "-p");
        add(&line, asked->process);
    }
    for (size_t index = 0; index < asked->count; index++)
        add(&line, asked->words[index]);
    if (asked->duration || !asked->process)
        add(&line, "--");
    if (asked->duration) {
        add(&line, "sleep");
        add(&line, asked->duration);
    }
    for (char **word = asked->command; word && *word; word++)
        add(&line, *word);
    add(&line, NULL);
    return line.words;
}

static void catch_signals(void)
{
    const struct sigaction action = {.sa_handler = stop_perf};
    struct sigaction hangup;
    (void)signal(SIGCHLD, SIG_DFL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaction(SIGHUP, &action, NULL);
}

static int fail_to_start(int error)
{
    return fail("cannot run perf", "",
                error == ENOENT ? "it is not on the PATH; install it, from the package "
                                  "linux-perf, linux-tools or perf"
                                : strerror(error));
}

static int start_perf(const request *asked)
{
    const char **words = command_line(asked);
    pid_t child;
    int error = posix_spawnp(&child, "perf", NULL, NULL,
                             (char *const *)jm_pointer((uintptr_t)words), environ);
    free(words);
    perf = error ? 0 : child;
    if (is_stopped)
        stop_perf(SIGINT);
    return error ? fail_to_start(error) : EXIT_SUCCESS;
}

/* Returns the status of perf's process. It takes a fifth of a processor at most. */
static int wait_for_perf(history *known)
{
    enum { LEAST_PAUSE = 2000000, PAUSE_SHARE = 4, SECOND = 1000000000 };
    int status = 0;
    bool is_watching = false;
    for (pid_t ended = 0; ended != perf;) {
        is_watching = known && history_look(known);
        uint64_t pause =
            is_watching ? LEAST_PAUSE + PAUSE_SHARE * (known->last_look.to - known->last_look.from)
                        : 0;
        nanosleep(&(struct timespec){0, (long)(pause < SECOND ? pause : SECOND - 1)}, NULL);
        if ((ended = waitpid(perf, &status, is_watching ? WNOHANG : 0)) < 0 && errno != EINTR)
            break;
    }
    perf = 0;
    if (is_watching) /* for what was compiled during the last pause */
        history_look(known);
    return status;
}

static int fail_to_record(int ending)
{
    /* posix_spawnp may report a missing program in this way, and does so before glibc 2.24. */
    if (WIFEXITED(ending) && WEXITSTATUS(ending) == 127)
        return fail_to_start(ENOENT);
    if (is_stopped)
        return fail("perf has made no recording", "", "it was interrupted too early");
    char setting[16], detail[256];
    jm_read_setting("/proc/sys/kernel/perf_event_paranoid", setting, sizeof setting);
    long level = strtol(setting, NULL, 10);
    (void)snprintf(detail, sizeof detail,
                   "see its message; if it was refused, run this as root, or lower "
                   "kernel.perf_event_paranoid from %ld: 2 "
                   "allows your own processes, and 1 their time in the kernel",
                   level);
    return fail("perf has made no recording", "", detail);
}

/* A recording that cannot get names is kept without them. */
static int finish(const request *asked, history *known)
{
    char named[sizeof raw];
    (void)snprintf(named, sizeof named, "%s/named", own);
    const char *why = NULL;
    if (known) {
        history_end(known);
        umask(077);
        why = name_samples(known, known->target->process, raw, named);
    }
    is_kept = rename(known && !why ? named : raw, asked->output) == 0;
    int status = is_kept ? EXIT_SUCCESS : fail("cannot write ", asked->output, strerror(errno));
    (void)remove(raw);
    (void)remove(named);
    if (is_kept && !asked->is_quiet)
        fprintf(stderr, "%s: the recording is in %s\n", program_name, asked->output);
    if (known && !why && known->is_incomplete)
        why = "the process made more than 8 million; record for a shorter time";
    return why && is_kept ? fail("not all functions have names in ", asked->output, why) : status;
}

static int record(const request *asked, history *known)
{
    int status = start_perf(asked);
    if (status != EXIT_SUCCESS)
        return status;
    int ending = wait_for_perf(known);
    if (!perf_data_is_whole(raw))
        return fail_to_record(ending);
    status = finish(asked, known);
    if (status == EXIT_SUCCESS && WIFEXITED(ending))
        return WEXITSTATUS(ending);
    /* perf ends with the signal that ended it or its command. */
    return status != EXIT_SUCCESS || WTERMSIG(ending) == SIGINT || WTERMSIG(ending) == SIGTERM
               ? status
               : 128 + WTERMSIG(ending);
}

static int record_command_line(const request *asked)
{
    const char *tools = getenv("JITMEM_TOOLS");
    tools = tools ? tools : "";
    char *more = needed(malloc(strlen(tools) + sizeof "perf,"));
    stpcpy(stpcpy(more, "perf,"), tools);
    int error = setenv("JITMEM_TOOLS", more, 1);
    free(more);
    if (error)
        return fail("out of memory", "", "");
    char offsets[sizeof own + sizeof JM_OFFSETS_FILE];
    (void)snprintf(offsets, sizeof offsets, "%s/" JM_OFFSETS_FILE, own);
    FILE *file = fopen(offsets, "w");
    if (!file || fclose(file) != 0)
        return fail("cannot make ", offsets, strerror(errno));
    int status = record(asked, NULL);
    (void)remove(offsets);
    return status;
}

static int record_process(const request *asked)
{
    target from;
    history known = {.target = &from};
    int status = target_open_process(&from, asked->process);
    if (status == EXIT_SUCCESS) {
        history_look(&known);
        status = record(asked, &known);
    }
    history_free(&known);
    target_close(&from);
    return status;
}

int record_command(int argc, char **argv)
{
    enum { OPEN_DIRECTORIES = 8 };
    (void)argc;
    request asked = {.output = "perf.data"};
    catch_signals();
    int status = parse(argv, &asked);
    if (status == EXIT_SUCCESS && (status = make_folders(&asked)) == EXIT_SUCCESS) {
        status = asked.process ? record_process(&asked) : record_command_line(&asked);
        nftw(folder, tidy_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    }
    free(asked.words);
    return status;
}
