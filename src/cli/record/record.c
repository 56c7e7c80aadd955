/*
 * The subcommand record. While perf record samples some processes and their descendants, it keeps
 * their journals on and collects them. Afterwards it adds the functions to perf's file.
 */
#include "cli/record/children.h"
#include "cli/record/output.h"
#include "os/os.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct recorder {
    const request *asked;
    output files;
    recording shared;
    family family;
    child perf, command;
    int log;              /* perf's messages */
    off_t log_shown;      /* how much of that the user has got */
    process_list sampled; /* those that perf was given */
    process_list early;   /* those that there were when it began to sample */
} recorder;

static volatile sig_atomic_t is_stopped;

static void stop_recording(int signal_number)
{
    (void)signal_number;
    is_stopped = true;
}

/* The command has been forked already, and so keeps the settings that we were started with. */
static void prepare_own_process(void)
{
    const struct sigaction action = {.sa_handler = stop_recording, .sa_flags = SA_RESTART};
    struct sigaction hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaction(SIGHUP, &action, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    /* Each process takes up to three descriptors. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void show_log(recorder *self)
{
    char text[4096];
    for (ssize_t size; (size = pread(self->log, text, sizeof text, self->log_shown)) > 0;
         self->log_shown += size)
        (void)fwrite(text, 1, (size_t)size, stderr);
}

/* Looks after the processes, and then pauses. Returns whether perf has said that it samples. */
static bool take_turn(recorder *self)
{
    struct pollfd channel = {.fd = self->perf.channel, .events = POLLIN};
    char byte;
    if (poll(&channel, 1, family_look(&self->family)) <= 0)
        return false;
    if (read(channel.fd, &byte, 1) == 1)
        return true;
    child_close_channel(&self->perf);
    return false;
}

static int add_users_processes(recorder *self)
{
    for (size_t index = 0; index < self->asked->processes.count; index++) {
        const uint32_t id = self->asked->processes.ids[index];
        target probe;
        const int error = target_attach(&probe, id, O_RDWR);
        target_close(&probe);
        if (error)
            return fail_to_attach(&probe, error);
        const watch *added = family_add(&self->family, id);
        if (!added)
            return fail_to_attach(&probe, ESRCH);
        const cause obstacle = watch_obstacle(added);
        if (obstacle == CAUSE_OLD_VERSION || obstacle == CAUSE_NEW_VERSION ||
            obstacle == CAUSE_OTHER_READER)
            return fail("cannot record ", probe.name, cause_text(obstacle));
    }
    return EXIT_SUCCESS;
}

/*
 * Lists the processes for perf, which gives up if one of them ends while it starts. After some such
 * failures, only those that have outlived the last are listed. Returns whether any has ended.
 */
static bool list_sampled(recorder *self, size_t failures)
{
    enum { FAILURES_WITH_NEWCOMERS = 2 };
    family_look(&self->family);
    family_take_census(&self->family);
    process_list now = family_list(&self->family);
    size_t kept = 0, survivors = 0;
    for (size_t index = 0; index < now.count; index++) {
        const bool has_survived = process_list_has(&self->sampled, now.ids[index]);
        survivors += has_survived;
        if (has_survived || failures < FAILURES_WITH_NEWCOMERS)
            now.ids[kept++] = now.ids[index];
    }
    now.count = kept;
    const bool has_any_ended = survivors < self->sampled.count;
    free(self->sampled.ids);
    self->sampled = now;
    return has_any_ended;
}

static int fail_to_run_perf(int error)
{
    return fail("cannot run perf", "",
                error == ENOENT ? "it is not on the PATH; install it, from the package "
                                  "linux-perf, linux-tools or perf"
                                : strerror(error));
}

static int fail_to_record(recorder *self)
{
    enum { PERFS_WRONG_USAGE = 129, MOST_PARANOID = 2 };
    show_log(self);
    (void)remove(self->files.raw);
    if (WIFEXITED(self->perf.ending) && WEXITSTATUS(self->perf.ending) == PERFS_WRONG_USAGE)
        return usage_error("perf record does not accept these options", NULL);
    char setting[16];
    read_proc(setting, sizeof setting, "sys/kernel/perf_event_paranoid");
    const bool is_forbidden = geteuid() != 0 && strtol(setting, NULL, 10) > MOST_PARANOID;
    return fail("perf has made no recording", "",
                is_forbidden ? "run this as root, or lower kernel.perf_event_paranoid to 2"
                : self->asked->is_quiet ? "run this without -q to see its message"
                                        : "see its message");
}

/* Returns 0 or an errno. perf then samples, unless it has ended. */
static int try_perf(recorder *self)
{
    (void)remove(self->files.raw);
    self->log_shown = lseek(self->log, 0, SEEK_CUR); /* earlier tries do not matter */
    const int error =
        perf_start(&self->perf, self->asked, &self->sampled, self->files.raw, self->log);
    while (self->perf.id) {
        if (take_turn(self))
            return 0;
        child_has_ended(&self->perf, false);
    }
    child_close_channel(&self->perf);
    return error;
}

static int start_sampling(recorder *self)
{
    if (self->asked->command)
        process_list_add(&self->sampled, (uint32_t)self->command.id);
    else
        list_sampled(self, 0);
    for (size_t failures = 1; self->sampled.count > 0; failures++) {
        const int error = try_perf(self);
        if (error)
            return fail_to_run_perf(error);
        if (self->perf.id || perf_data_is_whole(self->files.raw))
            return EXIT_SUCCESS;
        if (self->asked->command || is_stopped)
            return fail_to_record(self);
        const bool has_any_ended = list_sampled(self, failures);
        if (!has_any_ended)
            return fail_to_record(self);
    }
    return fail("perf has made no recording", "", "the processes ended before it could start");
}

static int start_command(recorder *self)
{
    const int error = is_stopped ? EINTR : command_start(&self->command);
    if (error)
        return fail("cannot run ", *self->asked->command, strerror(error));
    family_add(&self->family, (uint32_t)self->command.id);
    return EXIT_SUCCESS;
}

static bool is_over(recorder *self, uint64_t start)
{
    const uint64_t duration = self->asked->duration;
    if (is_stopped || child_has_ended(&self->perf, false))
        return true;
    if (self->asked->command)
        return child_has_ended(&self->command, false);
    return duration && jm_nanoseconds() - start >= duration;
}

static void sample_until_the_end(recorder *self)
{
    const uint64_t start = jm_nanoseconds();
    while (!is_over(self, start)) {
        take_turn(self);
        show_log(self);
    }
}

/* The journals are read for as long as perf may take samples. */
static void stop_perf(recorder *self)
{
    child_close_channel(&self->perf);
    while (!child_has_ended(&self->perf, false))
        take_turn(self);
    family_look(&self->family);
}

static void report_counts(const sample_counts *counts, bool is_quiet)
{
    size_t all = counts->named;
    for (cause why = 0; why < CAUSES; why++)
        all += counts->unnamed[why];
    if (!is_quiet)
        fprintf(stderr, "%s: %zu of the %zu samples in generated code have a name\n", program_name,
                counts->named, all);
    for (cause why = 0; why < CAUSES; why++)
        if (counts->unnamed[why] && !(is_quiet && why <= CAUSE_NOT_SEEN))
            fprintf(stderr, "%s: %zu samples have no name: %s\n", program_name,
                    counts->unnamed[why], cause_text(why));
}

/* perf misses a process that was forked after our list was made, and before it followed forks. */
static void report_missed(recorder *self, timeline *known, const process_list *survivors)
{
    for (size_t index = 0; index < survivors->count; index++) {
        const uint32_t id = survivors->ids[index];
        if (process_list_has(&self->early, id) && !process_list_has(&self->sampled, id) &&
            !timeline_process(known, id)->is_followed)
            fprintf(stderr, "%s: process %u has no samples: it began while perf was starting\n",
                    program_name, id);
    }
}

static int finish_recording(recorder *self, const process_list *survivors)
{
    if (!perf_data_is_whole(self->files.raw))
        return fail_to_record(self);
    show_log(self);
    const int status = output_keep(&self->files);
    if (status != EXIT_SUCCESS)
        return status;
    timeline known = {0};
    sample_counts counts = {0};
    const char *why = output_name(&self->files, &known, &counts);
    if (!why) {
        report_counts(&counts, self->asked->is_quiet);
        report_missed(self, &known, survivors);
    }
    timeline_close(&known);
    if (!self->asked->is_quiet)
        fprintf(stderr, "%s: the recording is in %s\n", program_name, self->asked->output);
    return why ? fail("generated code has no names in ", self->asked->output, why) : EXIT_SUCCESS;
}

static int record(recorder *self)
{
    int status = add_users_processes(self);
    if (status == EXIT_SUCCESS)
        status = start_sampling(self);
    self->early = family_list(&self->family);
    if (status == EXIT_SUCCESS && self->asked->command)
        status = start_command(self);
    if (status == EXIT_SUCCESS)
        sample_until_the_end(self);
    if (is_stopped && self->command.id) /* as perf does */
        kill(self->command.id, SIGTERM);
    stop_perf(self);
    process_list survivors = family_list(&self->family);
    family_end(&self->family);
    if (status == EXIT_SUCCESS)
        status = finish_recording(self, &survivors);
    else
        (void)remove(self->files.raw);
    free(survivors.ids);
    return status;
}

/* An interrupt is how a user ends a recording, and so no failure. */
static int status_of_command(child *command)
{
    child_has_ended(command, true);
    if (WIFEXITED(command->ending))
        return WEXITSTATUS(command->ending);
    const int signal_number = WTERMSIG(command->ending);
    return signal_number == SIGINT || signal_number == SIGTERM ? EXIT_SUCCESS : 128 + signal_number;
}

static int record_to_files(recorder *self)
{
    int error = -jm_file_open_memory("perf's messages", &self->log);
    if (error)
        return fail("cannot record on this system", "", strerror(error));
    self->shared = recording_begin(self->files.spool);
    self->family.shared = &self->shared;
    if (self->asked->command)
        error = command_prepare(&self->command, self->asked->command, &self->shared);
    prepare_own_process();
    const int status =
        error ? fail("cannot run ", *self->asked->command, strerror(error)) : record(self);
    close(self->log);
    free(self->sampled.ids);
    free(self->early.ids);
    recording_free(&self->shared);
    child_close_channel(&self->command);
    const int commands_status = status_of_command(&self->command);
    return status == EXIT_SUCCESS ? commands_status : status;
}

int record_command(int argc, char **argv)
{
    request asked;
    recorder self = {.asked = &asked, .perf.channel = -1, .command.channel = -1};
    int status = request_parse(argc, argv, &asked);
    if (status == EXIT_SUCCESS)
        status = output_open(&self.files, &asked);
    if (status == EXIT_SUCCESS)
        status = record_to_files(&self);
    output_close(&self.files);
    request_free(&asked);
    return status;
}
