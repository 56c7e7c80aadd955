/*
 * The subcommand record: runs perf record, so that perf report can name generated code. A command
 * runs under the perf tool. A process that is already running is watched from outside.
 */
#include "cli/cli.h"
#include "cli/naming.h"
#include "cli/perfdata.h"
#include "tools/perf/file.h"

#include <ctype.h>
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

/* It owns its words. */
typedef struct word_list {
    char **words;
    size_t count;
} word_list;

typedef struct request {
    const char *output, *process, *duration, *clock;
    char **command;
    bool is_quiet;
    word_list for_perf;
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
    for (size_t index = 0; index < asked->for_perf.count; index++)
        if (is_refused(asked->for_perf.words[index], asked->process))
            return usage_error("record needs one plain file from perf, and so does not take",
                               asked->for_perf.words[index]);
    return EXIT_SUCCESS;
}

static void add_owned(word_list *list, char *word)
{
    list->words = grow(list->words, list->count, sizeof *list->words);
    list->words[list->count++] = word;
}

static void add(word_list *list, const char *word)
{
    add_owned(list, needed(strdup(word)));
}

static void free_words(word_list *list)
{
    for (size_t index = 0; index < list->count; index++)
        free(list->words[index]);
    free(list->words);
}

/*
 * Tells getopt_long of every letter, so that it can take apart a word like "-gqo". A letter that
 * is neither ours nor one of perf's flags keeps the rest of its word, as in "-F99".
 */
static void list_letters(char *letters)
{
    char *end = stpcpy(letters, "+:p:o:k:abBdginNPqRsTvW");
    for (int letter = '0'; letter <= 'z'; letter++)
        if (isalnum(letter) && !strchr(letters, letter))
            end += sprintf(end, "%c::", letter);
}

static void pass_letter_to_perf(request *asked, argument given)
{
    char *word = format_text("-%c%s", given.key, given.value ? given.value : "");
    add_owned(&asked->for_perf, word);
    asked->is_quiet |= given.key == 'q';
}

static int parse(int argc, char **argv, request *asked)
{
    enum { DURATION_KEY = FIRST_LONG_KEY };
    static const struct option names[] = {{"pid", required_argument, NULL, 'p'},
                                          {"output", required_argument, NULL, 'o'},
                                          {"clockid", required_argument, NULL, 'k'},
                                          {"duration", required_argument, NULL, DURATION_KEY},
                                          {"quiet", no_argument, NULL, 'q'},
                                          {0}};
    char letters[sizeof "x::" * ('z' - '0')];
    list_letters(letters);
    while (optind < argc && !asked->command) {
        const argument given = next_argument(argc, argv, letters, names);
        switch (given.key) {
        case 'p':
            asked->process = given.value;
            break;
        case 'o':
            asked->output = given.value;
            break;
        case 'k':
            asked->clock = given.value;
            break;
        case DURATION_KEY:
            asked->duration = given.value;
            break;
        case DOUBLE_DASH:
            asked->command = given.word + 1;
            break;
        case MISSING_VALUE:
            return refuse_argument("record", given);
        case UNKNOWN_OPTION:
            if (strncmp(*given.word, "--", 2) != 0)
                return refuse_argument("record", given);
            add(&asked->for_perf, *given.word);
            break;
        case OPERAND: /* the value of one of perf's options */
            add(&asked->for_perf, *given.word);
            break;
        default:
            pass_letter_to_perf(asked, given);
        }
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
static word_list command_line(const request *asked)
{
    word_list line = {0};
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
    for (size_t index = 0; index < asked->for_perf.count; index++)
        add(&line, asked->for_perf.words[index]);
    if (asked->duration || !asked->process)
        add(&line, "--");
    if (asked->duration) {
        add(&line, "sleep");
        add(&line, asked->duration);
    }
    for (char **word = asked->command; word && *word; word++)
        add(&line, *word);
    add_owned(&line, NULL);
    return line;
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
    word_list line = command_line(asked);
    pid_t child;
    int error = posix_spawnp(&child, "perf", NULL, NULL, line.words, environ);
    free_words(&line);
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
    char *more = format_text("perf,%s", tools ? tools : "");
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
    request asked = {.output = "perf.data"};
    catch_signals();
    int status = parse(argc, argv, &asked);
    if (status == EXIT_SUCCESS && (status = make_folders(&asked)) == EXIT_SUCCESS) {
        status = asked.process ? record_process(&asked) : record_command_line(&asked);
        nftw(folder, tidy_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    }
    free_words(&asked.for_perf);
    return status;
}
