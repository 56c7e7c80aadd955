/*
 * A process is searched for roots whenever the size of its memory changes, which dlopen and exec
 * both do. Setting a switch is the only store that is ever made to it.
 *
 * Setting a switch starts a session, with a new snapshot of the records. A process that has dropped
 * entries gets its names back by a new session.
 */
#include "cli/record/watch.h"

#include "code/format.h"
#include "os/os.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Work that may be due again and again is followed by a pause of so many times its length. */
enum { SEARCH_PAUSE = 3, LATER_SEARCH_PAUSE = 50, SESSION_PAUSE = 10 };
enum { LEAST_SESSION_PAUSE = 20000000, SECOND = 1000000000 };

/* A copy of the library. */
typedef struct copy {
    root root;
    uint32_t session;       /* of ours, that it was last seen in; or 0 */
    uint64_t stream, inode; /* the latest that we know of */
    uint64_t last_look, next_session;
    cause obstacle;
} copy;

struct watch {
    recording *shared;
    target target;
    int usage_file; /* statm */
    char usage[64]; /* the sizes in it, at the last search */
    uint64_t next_search;
    uint64_t clock_offset; /* of its time namespace */
    bool is_refused;
    cause told;
    copy *copies; /* as many as the target has roots */
};

static uint64_t read_clock_offset(const char *process)
{
    char text[128];
    read_proc(text, sizeof text, "%s/timens_offsets", process);
    char *rest = strstr(text, "monotonic");
    if (!rest)
        return 0;
    const long long seconds = strtoll(rest + strlen("monotonic"), &rest, 10);
    return (uint64_t)seconds * SECOND + strtoull(rest, NULL, 10);
}

static uint64_t own_clock_offset;

/* perf's clock is that of the first time namespace. */
static uint64_t perf_time(void)
{
    return jm_nanoseconds() - own_clock_offset;
}

/* timens_offsets shows the namespace of a process's children, which it may not be in itself. */
static uint64_t clock_offset_of(const target *from)
{
    char path[96];
    struct stat own, other;
    (void)snprintf(path, sizeof path, "%s/ns/time", from->folder);
    if (stat("/proc/self/ns/time", &own) != 0 || stat(path, &other) != 0 ||
        own.st_ino == other.st_ino)
        return own_clock_offset;
    (void)snprintf(path, sizeof path, "%u", from->process);
    return read_clock_offset(path);
}

recording recording_begin(FILE *spool)
{
    own_clock_offset = read_clock_offset("self");
    /* Sessions count up from here, and never reach 0. */
    const uint32_t first = (uint32_t)(jm_new_stream(jm_process_id()) >> 33) + 1;
    return (recording){.journals.spool = spool, .first_session = first, .last_session = first};
}

void recording_free(recording *self)
{
    free(self->sessions);
    free(self->latest.functions);
}

bool recording_has_room(const recording *self)
{
    struct statvfs disk;
    FILE *spool = self->journals.spool;
    return fstatvfs(fileno(spool), &disk) != 0 || disk.f_blocks == 0 ||
           (uint64_t)ftello(spool) < (uint64_t)disk.f_bavail * disk.f_frsize;
}

void recording_cut(const recording *self)
{
    spool_note(self->journals.spool, (jm_entry_head){.kind = SPOOL_FULL, .time = perf_time()});
}

static void note(const watch *self, jm_entry_head head)
{
    spool_note(self->shared->journals.spool, head);
}

static void note_stream(const watch *self, copy *own, uint64_t stream)
{
    own->stream = stream;
    note(self, (jm_entry_head){.kind = STREAM_SEEN,
                               .stream = stream,
                               .address = self->target.process,
                               .size = self->clock_offset});
}

static void note_loss(const watch *self, const copy *own, uint64_t time)
{
    if (own->stream)
        note(self, (jm_entry_head){.kind = JM_ENTRIES_LOST, .stream = own->stream, .time = time});
}

/* False if the library has gone. The process may be storing to it, so two readings must agree. */
static bool read_switch(const watch *self, const copy *own, jm_switch *found)
{
    enum { TRIES = 10, MOST_BEFORE = ROOT_POINTERS + 6 * sizeof(uint64_t) };
    const uint64_t address = own->root.address;
    const size_t before = (size_t)(root_switch(&self->target, address) - address);
    unsigned char bytes[2][MOST_BEFORE + sizeof *found];
    const size_t size = before + sizeof *found;
    for (size_t tries = 0; tries < TRIES; tries++) {
        if (!target_read(&self->target, address, bytes[tries % 2], size))
            return false;
        if (tries > 0 && memcmp(bytes[0], bytes[1], size) == 0)
            break;
    }
    memcpy(found, bytes[0] + before, sizeof *found);
    return memcmp(bytes[0], JM_RECORDS_MAGIC, sizeof JM_RECORDS_MAGIC) == 0;
}

/* After dlclose other memory may have the address, so the look comes right before the store. */
static bool store_to_switch(const watch *self, const copy *own, const jm_switch *wanted,
                            size_t offset, size_t size)
{
    const uint64_t address = root_switch(&self->target, own->root.address) + offset;
    jm_switch found;
    if (!read_switch(self, own, &found) || (found.features & JM_IS_CLOSING))
        return false;
    return pwrite(self->target.file, (const char *)wanted + offset, size, (off_t)address) ==
           (ssize_t)size;
}

static bool store_session(const watch *self, const copy *own, uint32_t session)
{
    return store_to_switch(self, own, &(jm_switch){.session = session},
                           offsetof(jm_switch, session), sizeof session);
}

/* False if the library has gone. The session is stored last, because the process acts on it. */
static bool set_switch(const watch *self, const copy *own, const jm_switch *wanted)
{
    if (!store_to_switch(self, own, wanted, 0, offsetof(jm_switch, session)))
        return false;
    return store_session(self, own, wanted->session);
}

/*
 * A snapshot holds from the process's start if no function has ever gone. Otherwise it is unsure
 * until now, and that time is returned.
 */
static uint64_t note_snapshot(const watch *self, const copy *own, uint64_t replaced, uint64_t start)
{
    const uint64_t end = perf_time() + self->clock_offset;
    jm_switch after;
    const bool is_pristine = read_switch(self, own, &after) && after.is_pristine;
    note(self, (jm_entry_head){.kind = SNAPSHOT_TAKEN,
                               .stream = own->stream,
                               .time = is_pristine ? after.start_time : start,
                               .address = replaced,
                               .size = is_pristine ? after.start_time : end});
    return is_pristine ? 0 : end;
}

static void begin_session(watch *self, copy *own)
{
    const uint64_t start = perf_time(), replaced = own->stream;
    const uint32_t session = ++self->shared->last_session;
    const jm_switch wanted = {
        .first_stream = jm_new_stream(session), .reader = jm_process_id(), .session = session};
    uint64_t unsure_until = 0;
    own->session = 0;
    own->obstacle = CAUSE_NOT_SEEN;
    if (set_switch(self, own, &wanted)) {
        own->session = session;
        note_stream(self, own, wanted.first_stream);
        const bool fits = snapshot_write(&self->shared->latest, self->shared->journals.spool,
                                         &self->target, own->root);
        own->obstacle = fits ? CAUSE_NOT_NAMED : CAUSE_TOO_LARGE;
        unsure_until = note_snapshot(self, own, replaced, start + self->clock_offset);
    }
    const size_t older = session - self->shared->first_session - 1;
    self->shared->sessions = grow(self->shared->sessions, older, sizeof(session_times));
    self->shared->sessions[older] = (session_times){start + self->clock_offset, unsure_until};
    const uint64_t end = perf_time();
    own->last_look = start;
    own->next_session = end + SESSION_PAUSE * (end - start) + LEAST_SESSION_PAUSE;
}

static bool is_ours(const recording *shared, const jm_switch *found)
{
    return found->reader == jm_process_id() && found->session >= shared->first_session &&
           found->session <= shared->last_session;
}

static bool has_other_reader(const jm_switch *found)
{
    char own[32], other[32];
    if (!found->session || found->reader == jm_process_id())
        return false;
    read_proc(other, sizeof other, "%u/comm", found->reader);
    read_proc(own, sizeof own, "self/comm");
    return strcmp(own, other) == 0;
}

/* Such a child may have other functions than its parent's snapshot says. */
static bool was_forked_amid_snapshot(const recording *shared, const jm_switch *found)
{
    const size_t rank = found->session - shared->first_session;
    return rank > 0 && found->start_time > shared->sessions[rank - 1].began &&
           found->start_time < shared->sessions[rank - 1].unsure_until;
}

/* For a process that has answered one of our sessions. False if its stream has a gap. */
static bool follow_answer(watch *self, copy *own, const jm_switch *found)
{
    own->session = found->session;
    if (found->stream && found->stream != own->stream)
        note_stream(self, own, found->stream);
    if (found->descriptor != JM_NO_DESCRIPTOR && found->inode != own->inode) {
        if (journals_open(&self->shared->journals, &self->target, found->descriptor,
                          found->inode) != 0) {
            note_loss(self, own, 0);
            return false;
        }
        own->inode = found->inode;
    }
    if (found->losses == 0)
        return !was_forked_amid_snapshot(self->shared, found);
    if (found->loss_time)
        note_loss(self, own, found->loss_time);
    return false;
}

/* False if the copy needs a new session. */
static bool follow_switch(watch *self, copy *own, const jm_switch *found)
{
    if (is_ours(self->shared, found) && found->answered == found->session)
        return follow_answer(self, own, found);
    if (own->session && own->session == found->session)
        return true;
    if (own->session)
        note_loss(self, own, own->last_look + self->clock_offset);
    own->session = 0;
    return false;
}

/* False if the library has gone. */
static bool look_at_copy(watch *self, copy *own)
{
    const uint64_t now = perf_time();
    jm_switch found;
    if (own->root.version != JM_RECORDS_VERSION) {
        own->obstacle = own->root.version == 1 ? CAUSE_OLD_VERSION : CAUSE_NEW_VERSION;
        return true;
    }
    if (now < own->next_session && !own->session)
        return true;
    if (!read_switch(self, own, &found))
        return false;
    if (!(found.features & JM_CAN_JOURNAL)) { /* or its constructor has yet to run */
        own->obstacle = CAUSE_CORE_ONLY;
        return true;
    }
    if (own->obstacle == CAUSE_CORE_ONLY)
        own->obstacle = CAUSE_NOT_NAMED;
    if (follow_switch(self, own, &found))
        own->last_look = now;
    else if (has_other_reader(&found))
        own->obstacle = CAUSE_OTHER_READER;
    else if (now >= own->next_session)
        begin_session(self, own);
    return true;
}

/* What we know of a copy holds for as long as it is found at its address. */
static void take_target(watch *self, const target *fresh)
{
    copy *copies = needed(calloc(fresh->root_count + 1, sizeof *copies));
    for (size_t index = 0; index < fresh->root_count; index++) {
        copies[index].root = fresh->roots[index];
        for (size_t old = 0; old < self->target.root_count; old++)
            if (self->copies[old].root.address == fresh->roots[index].address)
                copies[index] = self->copies[old];
    }
    free(self->copies);
    target_close(&self->target);
    self->copies = copies;
    self->target = *fresh;
    self->clock_offset = clock_offset_of(fresh);
}

/* False if the process has gone. If ptrace is refused by now, the old target goes on working. */
static bool search_process(watch *self)
{
    const uint64_t start = perf_time();
    target fresh;
    int error = target_attach(&fresh, self->target.process, O_RDWR);
    if (error == ESRCH || error == ENOENT)
        return false;
    if (self->usage_file >= 0)
        close(self->usage_file);
    self->usage_file = target_open_file(&fresh, "statm", O_RDONLY);
    if (!error)
        error = target_read_mappings(&fresh);
    self->is_refused = error == EACCES || error == EPERM;
    if (error) {
        target_close(&fresh);
    } else {
        target_find_roots(&fresh);
        take_target(self, &fresh);
    }
    const uint64_t end = perf_time();
    self->next_search =
        end + (self->target.root_count ? LATER_SEARCH_PAUSE : SEARCH_PAUSE) * (end - start);
    return true;
}

/* The sizes of all the process's memory and of its data; empty if its thread has ended. */
static void read_usage(const watch *self, char *usage, size_t capacity)
{
    enum { ALL, DATA = 5, NUMBERS };
    char text[128] = "", *rest = text;
    unsigned long long numbers[NUMBERS];
    *usage = '\0';
    if (pread(self->usage_file, text, sizeof text - 1, 0) <= 0)
        return;
    for (size_t index = 0; index < NUMBERS; index++)
        numbers[index] = strtoull(rest, &rest, 10);
    if (numbers[ALL])
        (void)snprintf(usage, capacity, "%llu %llu", numbers[ALL], numbers[DATA]);
}

static bool look_at_copies(watch *self)
{
    bool are_there = true;
    for (size_t index = 0; index < self->target.root_count; index++)
        are_there &= look_at_copy(self, &self->copies[index]);
    return are_there;
}

cause watch_obstacle(const watch *self)
{
    cause found = self->is_refused && !self->target.root_count ? CAUSE_NO_RIGHTS : CAUSE_NOT_NAMED;
    for (size_t index = 0; index < self->target.root_count; index++)
        if (self->copies[index].obstacle != CAUSE_NOT_NAMED)
            found = self->copies[index].obstacle;
    return found;
}

static void tell_of_obstacle(watch *self)
{
    const cause obstacle = watch_obstacle(self);
    if (obstacle != self->told)
        note(self, (jm_entry_head){.kind = PROCESS_FAILED,
                                   .time = perf_time(),
                                   .address = self->target.process,
                                   .size = obstacle});
    self->told = obstacle;
}

bool watch_look(watch *self)
{
    char usage[sizeof self->usage];
    const bool has_lost_copy = !look_at_copies(self);
    read_usage(self, usage, sizeof usage);
    const bool has_changed = strcmp(usage, self->usage) != 0 || self->target.is_loading;
    if (has_lost_copy && !self->is_refused)
        self->next_search = 0;
    if (!*usage || ((has_changed || has_lost_copy) && perf_time() >= self->next_search)) {
        memcpy(self->usage, usage, sizeof usage);
        if (!search_process(self))
            return false;
        look_at_copies(self);
    }
    tell_of_obstacle(self);
    return true;
}

watch *watch_new(recording *shared, uint32_t process)
{
    watch *self = needed(calloc(1, sizeof *self));
    *self = (watch){.shared = shared, .target = {.file = -1, .process = process}, .usage_file = -1};
    if (watch_look(self))
        return self;
    watch_free(self);
    return NULL;
}

/* A process that has answered clears its switch itself, once its journal has no reader. */
void watch_free(watch *self)
{
    jm_switch found;
    for (size_t index = 0; index < self->target.root_count; index++) {
        const copy *own = &self->copies[index];
        if (own->session && read_switch(self, own, &found) && found.session == own->session &&
            !found.answered)
            store_session(self, own, 0);
    }
    if (self->usage_file >= 0)
        close(self->usage_file);
    target_close(&self->target);
    free(self->copies);
    free(self);
}
