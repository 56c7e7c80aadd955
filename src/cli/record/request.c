/* Reads the arguments of jitmem record. Most of them are perf's, and are only passed on. */
#include "cli/record/request.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

void request_free(request *asked)
{
    free(asked->processes.ids);
    words_free(&asked->for_perf);
}

static int read_duration(const char *text, request *asked)
{
    char *end;
    const double number = strtod(text, &end);
    const double unit = *end == 'h' ? 3600 : *end == 'm' ? 60 : 1;
    if (!(number > 0 && number < 1e6) || strspn(text, "0123456789.") != (size_t)(end - text) ||
        (*end && (!strchr("smh", *end) || end[1])))
        return usage_error("a duration is a number of seconds, like 10 or 0.5, and not", text);
    asked->duration = (uint64_t)(number * unit * 1e9) + 1;
    return EXIT_SUCCESS;
}

/* pgrep and pidof print their ids with white space between them. */
static int read_processes(const char *text, request *asked)
{
    if (!jm_text_next_word(&(const char *){text}, &(jm_word){0}))
        return usage_error("a process id is one number, and not", text);
    for (jm_word word; jm_text_next_word(&text, &word);) {
        char *typed = needed(strndup(word.start, word.length));
        uint32_t id;
        const int status = process_parse(typed, &id);
        free(typed);
        if (status != EXIT_SUCCESS)
            return status;
        process_list_add(&asked->processes, id);
    }
    return EXIT_SUCCESS;
}

static int check_clock(const char *text)
{
    static const char *const spellings[] = {"1", "mono", "monotonic", "clock_monotonic"};
    for (size_t index = 0; index < sizeof spellings / sizeof *spellings; index++)
        if (jm_text_spells((jm_word){text, strlen(text)}, spellings[index]))
            return EXIT_SUCCESS;
    return usage_error("record needs the monotonic clock, and not", text);
}

/* perf's options that have no value, and no meaning for us. */
#define PLAIN_LETTERS "bdginPRsTvW"

/*
 * Tells getopt_long of every letter, so that it can take apart a word like "-gqo". A letter that
 * is not known keeps the rest of its word, as in "-F99".
 */
static void list_letters(char *letters)
{
    char *end = stpcpy(letters, "+:p:o:k:C:G:u:t:aBNq" PLAIN_LETTERS);
    for (int letter = '0'; letter <= 'z'; letter++)
        if (isalnum(letter) && !strchr(letters, letter))
            end += sprintf(end, "%c::", letter);
}

enum { DURATION_KEY = FIRST_LONG_KEY, MANY_FILES_KEY };

static const struct option names[] = {{"pid", required_argument, NULL, 'p'},
                                      {"output", required_argument, NULL, 'o'},
                                      {"clockid", required_argument, NULL, 'k'},
                                      {"duration", required_argument, NULL, DURATION_KEY},
                                      {"quiet", no_argument, NULL, 'q'},
                                      {"all-cpus", no_argument, NULL, 'a'},
                                      {"cpu", required_argument, NULL, 'C'},
                                      {"cgroup", required_argument, NULL, 'G'},
                                      {"uid", required_argument, NULL, 'u'},
                                      {"tid", required_argument, NULL, 't'},
                                      {"no-buildid", no_argument, NULL, 'B'},
                                      {"no-buildid-cache", no_argument, NULL, 'N'},
                                      {"timestamp", no_argument, NULL, 'T'},
                                      {"compression-level", optional_argument, NULL, 'z'},
                                      {"threads", optional_argument, NULL, MANY_FILES_KEY},
                                      {"switch-output", optional_argument, NULL, MANY_FILES_KEY},
                                      {"timestamp-filename", no_argument, NULL, MANY_FILES_KEY},
                                      {"kcore", no_argument, NULL, MANY_FILES_KEY},
                                      {0}};

static void pass_letter_to_perf(request *asked, argument given)
{
    words_take(&asked->for_perf, format_text("-%c%s", given.key, given.value ? given.value : ""));
    asked->is_quiet |= given.key == 'q';
    asked->is_system_wide |= strchr("aCGu", given.key) != NULL;
    asked->skips_cache |= given.key == 'B' || given.key == 'N';
}

/* Whether the next word may be the value of an option of perf's that we do not know. */
static bool may_take_value(argument given)
{
    if (given.key == UNKNOWN_OPTION)
        return !strchr(*given.word, '=');
    return given.key < OPERAND && !given.value && !strchr("aBNq" PLAIN_LETTERS, given.key);
}

static int read_argument(request *asked, argument given, argument previous)
{
    switch (given.key) {
    case 'p':
        return read_processes(given.value, asked);
    case 'o':
        asked->output = given.value;
        return EXIT_SUCCESS;
    case 'k':
        return check_clock(given.value);
    case DURATION_KEY:
        return read_duration(given.value, asked);
    case DOUBLE_DASH:
        asked->command = given.word + 1;
        return EXIT_SUCCESS;
    case 't':
        return usage_error("record samples whole processes, with -p, and so does not take",
                           *given.word);
    case 'z':
    case MANY_FILES_KEY:
        return usage_error("record needs one plain file from perf, and so does not take",
                           *given.word);
    case MISSING_VALUE:
        return refuse_argument("record", given);
    case UNKNOWN_OPTION:
        if (strncmp(*given.word, "--", 2) != 0)
            return refuse_argument("record", given);
        words_add(&asked->for_perf, *given.word);
        return EXIT_SUCCESS;
    case OPERAND:
        if (previous.key == 'p' && isdigit((unsigned char)**given.word)) /* as from $(pidof NAME) */
            return read_processes(*given.word, asked);
        if (!may_take_value(previous))
            return usage_error("a command needs -- before it, as does", *given.word);
        words_add(&asked->for_perf, *given.word);
        return EXIT_SUCCESS;
    default:
        pass_letter_to_perf(asked, given);
        return EXIT_SUCCESS;
    }
}

static int check_request(const request *asked)
{
    if (!asked->processes.count && !asked->command)
        return usage_error("record needs one of -p PID and -- COMMAND", NULL);
    if (asked->processes.count && asked->command)
        return usage_error("-p PID goes with --duration SECONDS, and not with the command",
                           *asked->command);
    if (asked->duration && !asked->processes.count)
        return usage_error("--duration goes with -p PID", NULL);
    if (strcmp(asked->output, "-") == 0)
        return usage_error("record needs a file for its output, and not", "-");
    return EXIT_SUCCESS;
}

int request_parse(int argc, char **argv, request *asked)
{
    char letters[sizeof "x::" * ('z' - '0')];
    list_letters(letters);
    *asked = (request){.output = "perf.data"};
    int status = EXIT_SUCCESS;
    for (argument previous = {.key = OPERAND}; optind < argc && !asked->command && !status;) {
        const argument given = next_argument(argc, argv, letters, names);
        status = read_argument(asked, given, previous);
        if (given.key != OPERAND || previous.key != 'p')
            previous = given;
    }
    if (asked->command && !*asked->command)
        asked->command = NULL;
    return status == EXIT_SUCCESS ? check_request(asked) : status;
}
