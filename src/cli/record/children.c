/* Starts perf and the user's command. */
#include "cli/record/children.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

bool child_has_ended(child *self, bool waits)
{
    while (self->id) {
        const pid_t ended = waitpid(self->id, &self->ending, waits ? 0 : WNOHANG);
        if (ended == 0)
            return false;
        if (ended > 0 || errno != EINTR)
            self->id = 0;
    }
    return true;
}

void child_close_channel(child *self)
{
    if (self->channel >= 0)
        close(self->channel);
    self->channel = -1;
}

/* macOS has no SOCK_CLOEXEC. */
static bool open_channel(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
}

/* Like fork, but it returns -errno on failure. The child's channel is the socket's other end. */
static pid_t fork_with_channel(child *self)
{
    int ends[2];
    *self = (child){.channel = -1};
    if (!open_channel(ends))
        return -errno;
    const pid_t id = fork();
    const int error = errno;
    *self = (child){.id = id < 0 ? 0 : id, .channel = ends[id == 0]};
    close(ends[id != 0]);
    if (id < 0)
        child_close_channel(self);
    return id < 0 ? -error : id;
}

/* In the child. report is closed by a successful exec, and gets the errno of any other. */
_Noreturn static void run_or_report(char **words, int report)
{
    execvp(words[0], words);
    const int error = errno;
    _exit(write(report, &error, sizeof error) < 0 ? EXIT_FAILURE : 127);
}

static int await_exec(child *self, int report)
{
    int error = 0;
    while (read(report, &error, sizeof error) < 0 && errno == EINTR)
        continue;
    if (error)
        child_has_ended(self, true);
    return error;
}

static char *join_ids(const process_list *list)
{
    char *text = needed(calloc(list->count + 1, sizeof "4294967295,")), *end = text;
    for (size_t index = 0; index < list->count; index++)
        end += sprintf(end, "%s%u", index ? "," : "", list->ids[index]);
    return text;
}

/* perf starts its own command once it samples, and records until that ends. */
static word_list perf_line(const request *asked, const process_list *sampled, const char *path)
{
    const char *const first[] = {"perf", "record", "-o", path, "-k", "monotonic", "--timestamp"};
    const char *const last[] = {"--", "/bin/sh", "-c", "echo >&0; read -r _"};
    word_list line = {0};
    for (size_t index = 0; index < sizeof first / sizeof *first; index++)
        words_add(&line, first[index]);
    if (!asked->command || !asked->is_system_wide) {
        words_add(&line, "-p");
        words_take(&line, join_ids(sampled));
    }
    for (size_t index = 0; index < asked->for_perf.count; index++)
        words_add(&line, asked->for_perf.words[index]);
    for (size_t index = 0; index < sizeof last / sizeof *last; index++)
        words_add(&line, last[index]);
    words_take(&line, NULL);
    return line;
}

int perf_start(child *self, const request *asked, const process_list *sampled, const char *path,
               int log)
{
    int report[2];
    if (!open_channel(report))
        return errno;
    word_list line = perf_line(asked, sampled, path);
    const pid_t id = fork_with_channel(self);
    if (id == 0) {
        setsid();
        dup2(self->channel, STDIN_FILENO);
        dup2(log, STDERR_FILENO);
        run_or_report(line.words, report[1]);
    }
    words_free(&line);
    close(report[1]);
    const int error = id < 0 ? -id : await_exec(self, report[0]);
    close(report[0]);
    return error;
}

void perf_add_to_cache(const char *folder, const char *list)
{
    child adder = {.id = fork(), .channel = -1};
    if (adder.id == 0) {
        setsid();
        if (chdir(folder) == 0)
            execlp("perf", "perf", "buildid-cache", "-a", list, (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    if (adder.id > 0)
        child_has_ended(&adder, true);
}

/* The descriptor is high, so that a script's redirections miss it. It is open across exec. */
static void hand_over_journal(int journal, uint64_t inode, uint32_t session)
{
    enum { HIGH = 200 };
    int file = fcntl(journal, F_DUPFD, HIGH);
    if (file < 0)
        file = dup(journal);
    setenv(JM_JOURNAL_VARIABLE,
           format_text("%d,%" PRIu64 ",%u,%d", file, inode, session, (int)getppid()), 1);
}

int command_prepare(child *self, char **command, recording *shared)
{
    uint64_t inode;
    int journal;
    const int error = journals_make(&shared->journals, &journal, &inode);
    if (error)
        return error;
    const pid_t id = fork_with_channel(self);
    if (id == 0) {
        char go;
        hand_over_journal(journal, inode, shared->first_session);
        if (read(self->channel, &go, 1) != 1)
            _exit(EXIT_FAILURE);
        run_or_report(command, self->channel);
    }
    close(journal);
    return id < 0 ? -id : 0;
}

int command_start(child *self)
{
    const int error = write(self->channel, "", 1) == 1 ? await_exec(self, self->channel) : errno;
    child_close_channel(self);
    return error;
}
