/*
 * While the root's switch is set, the process appends each coming and going of a function to the
 * journal. It never waits for the reader, and no call fails because of it.
 *
 * Children of fork append to their parent's file, so the reader need not catch them alive. The
 * entries of each process are a stream. A stream begins by mapping a marker, which perf records
 * with the process's id and the time as perf knows them, whatever namespaces the process is in.
 *
 * The reader holds a lock on the file. Once that is gone, or has not come in time, the process
 * clears the switch itself.
 */
#include "tools/journal/journal.h"

#include "base/text.h"
#include "code/code.h"
#include "tools/elf.h"
#include "tools/journal/entry.h"
#include "tools/journal/file.h"

#include <stdio.h>

/* In nanoseconds: between two looks for the reader or two new files, and until the reader comes. */
#define JOURNAL_PAUSE UINT64_C(100000000)
#define JOURNAL_PATIENCE UINT64_C(10000000000)

enum { LARGEST_CHANGE = 64 * JM_KIB };

static jm_switch *const own_switch = &jm_root.journal;

static struct {
    uint64_t next_look, next_file, deadline;
    bool was_read;     /* the file has had its reader */
    bool has_begun;    /* this file has the first entry of the stream */
    bool is_losing;    /* no entry has been written since the latest was dropped */
    uint64_t untold;   /* a stream that does not say yet that it has lost entries, or 0 */
    uint64_t newcomer; /* the stream that the child of a fork is to begin, or 0 */
} journal;

static int write_entry(jm_entry_head head, jm_entry_body body)
{
    static unsigned char small[2 * JM_LONGEST_SYMBOL];
    jm_writer writer = {0};
    jm_entry_write(&writer, head, &body);
    const size_t size = writer.size;
    unsigned char *bytes = size <= sizeof small ? small : jm_heap_zeroed(size, 1);
    if (!bytes)
        return -ENOMEM;
    const size_t offset = jm_entry_write(&(jm_writer){bytes, 0}, head, &body);
    /* Code that cannot be read stays zeros. */
    if (body.byte_count && !body.bytes)
        jm_copy_carefully(bytes + offset, (uintptr_t)head.address, body.byte_count);
    int error = jm_journal_file_append(bytes, size);
    if (bytes != small)
        jm_heap_free(bytes);
    return error;
}

static void count_loss(uint64_t now)
{
    if (!journal.is_losing) {
        own_switch->loss_time = now;
        journal.untold = own_switch->stream;
    }
    journal.is_losing = true;
    journal.newcomer = 0;
    own_switch->losses++;
}

static int tell_of_loss(void)
{
    if (!journal.untold)
        return 0;
    const jm_entry_head head = {
        .kind = JM_ENTRIES_LOST, .stream = journal.untold, .time = own_switch->loss_time};
    int error = write_entry(head, (jm_entry_body){0});
    if (!error)
        journal.untold = 0;
    return error;
}

/* Without its marker, a stream is known only to a reader that finds the process alive. */
static void map_marker(uint64_t stream, uint64_t previous)
{
    char name[64];
    int file;
    uintptr_t address;
    snprintf(name, sizeof name, JM_MARKER_NAME "-%llx-%llx", (unsigned long long)stream,
             (unsigned long long)previous);
    if (jm_file_open_memory(name, &file) != 0)
        return;
    if (jm_map(&address, jitmem_page_size(), JM_READ_EXEC, JM_ANYWHERE, file, 0) == 0)
        jm_drop(address, jitmem_page_size());
    jm_file_close(file);
}

static int begin_stream(void)
{
    const uint16_t machine = jm_own_elf_header().machine;
    const uint64_t previous = own_switch->stream;
    jm_entry_head head = {.kind = JM_STREAM_BEGAN,
                          .stream = journal.newcomer ? journal.newcomer : jm_new_stream(previous),
                          .time = jm_nanoseconds(),
                          .address = previous};
    map_marker(head.stream, previous);
    head.size = jm_nanoseconds();
    own_switch->stream = head.stream;
    journal.newcomer = 0;
    int error = write_entry(head, (jm_entry_body){.bytes = &machine, .byte_count = sizeof machine});
    journal.has_begun = !error;
    return error;
}

/* Ends the stream, in case a reader is still there. */
static void leave_session(uint64_t now)
{
    count_loss(now);
    if (jm_journal_file_check(&(uint64_t){0}))
        tell_of_loss();
    jm_journal_file_close();
    own_switch->answered = 0;
}

static void answer_session(uint32_t session, uint64_t stream, uint64_t now)
{
    memset(&journal, 0, sizeof journal);
    journal.deadline = now + JOURNAL_PATIENCE;
    own_switch->stream = stream;
    own_switch->losses = 0;
    atomic_thread_fence(memory_order_release);
    own_switch->answered = session;
}

static bool is_still_wanted(bool has_file, uint64_t now)
{
    if (has_file && now >= journal.next_look) {
        journal.next_look = now + JOURNAL_PAUSE;
        const bool had_reader = journal.was_read;
        journal.was_read = jm_journal_file_has_reader();
        if (had_reader && !journal.was_read)
            return false;
    }
    return journal.was_read || now < journal.deadline;
}

/* For the first file, and for one that the host has closed or that is as large as a file may be. */
static int open_next_file(uint64_t now)
{
    if (now < journal.next_file)
        return -EAGAIN;
    if (journal.was_read)
        journal.deadline = now + JOURNAL_PATIENCE;
    else if (journal.has_begun) /* the reader may never see the last one */
        own_switch->losses++;
    journal.next_file = now + JOURNAL_PAUSE;
    journal.was_read = journal.has_begun = false;
    return jm_journal_file_open();
}

/* Makes all ready for an entry. -ECANCELED if nobody records any more. */
static int prepare_entry(uint64_t now)
{
    uint32_t session = own_switch->session;
    if (session != own_switch->answered) {
        leave_session(now);
        answer_session(session, own_switch->first_stream, now);
    }
    uint64_t unread = 0;
    const bool has_file = jm_journal_file_check(&unread);
    if (!session || !is_still_wanted(has_file, now)) {
        leave_session(now);
        atomic_compare_exchange_strong(&own_switch->session, &session, 0);
        return -ECANCELED;
    }
    int error = has_file ? 0 : open_next_file(now);
    if (!error && !journal.has_begun)
        error = begin_stream();
    if (error)
        return error;
    const bool is_full = has_file && unread > JM_MOST_UNREAD;
    if (is_full)
        count_loss(now);
    error = tell_of_loss();
    return is_full ? -ENOBUFS : error;
}

static int try_appending(jm_entry_head head, jm_entry_body body)
{
    int error = prepare_entry(jm_nanoseconds());
    if (error)
        return error;
    head.stream = own_switch->stream;
    head.time = jm_nanoseconds();
    return write_entry(head, body);
}

/* The lock is held. Returns whether the entry is in the journal. */
static bool append_entry_or_lose(jm_entry_head head, jm_entry_body body)
{
    int error = try_appending(head, body);
    if (error == -EFBIG) {
        jm_journal_file_close();
        error = try_appending(head, body);
    }
    if (error && error != -ENOBUFS) {
        /* The process may end before it can tell of the loss. An empty stream ends its names. */
        if (!journal.is_losing && error != -ECANCELED && own_switch->stream)
            map_marker(jm_new_stream(own_switch->stream), own_switch->stream);
        count_loss(jm_nanoseconds());
    }
    journal.is_losing = error != 0;
    return !error;
}

static void append_range(jm_entry_kind kind, jm_bounds range, jm_entry_body body)
{
    JM_KEEP_ERRNO;
    const jm_entry_head head = {.kind = kind, .address = range.low, .size = jm_bounds_size(range)};
    jm_lock(JM_LOCK_JOURNAL);
    append_entry_or_lose(head, body);
    jm_unlock(JM_LOCK_JOURNAL);
}

static void journal_arrival(const jm_arrival *arrival)
{
    for (size_t index = 0; index < arrival->count; index++) {
        const jm_description *function = &arrival->functions[index];
        const size_t offset = function->start - arrival->range.low;
        const jm_entry_body body = {.mapper = arrival->owner->name,
                                    .function = function,
                                    .bytes = arrival->bytes ? arrival->bytes + offset : NULL,
                                    .byte_count = jm_entry_byte_count(function->size)};
        append_range(JM_FUNCTION_CAME, jm_bounds_of(function->start, function->size), body);
    }
}

static void journal_change(jm_bounds range)
{
    for (jm_bounds piece; range.low < range.high; range.low = piece.high) {
        piece = jm_bounds_of(range.low, jm_min(jm_bounds_size(range), LARGEST_CHANGE));
        append_range(JM_BYTES_CHANGED, piece, (jm_entry_body){.byte_count = jm_bounds_size(piece)});
    }
}

static void journal_going(jm_bounds range)
{
    append_range(JM_FUNCTIONS_WENT, range, (jm_entry_body){0});
}

static uint64_t stream_of_child; /* during a fork that the journal has an entry for; or 0 */

static void journal_fork(void)
{
    stream_of_child = 0;
    if (!jm_is_recorded())
        return;
    const jm_entry_head head = {.kind = JM_PROCESS_FORKS,
                                .address = jm_new_stream(own_switch->stream)};
    if (append_entry_or_lose(head, (jm_entry_body){0}))
        stream_of_child = head.address;
}

static void begin_in_child(bool is_child)
{
    if (!is_child || !jm_journal_awaits_goings())
        return;
    const uint64_t now = jm_nanoseconds();
    own_switch->start_time = now;
    if (!jm_is_recorded())
        return;
    if (own_switch->session != own_switch->answered) { /* it was set during the fork */
        jm_journal_file_close();
        answer_session(own_switch->session, 0, now);
    }
    jm_journal_file_keep_from_child();
    own_switch->stream = 0;
    journal.newcomer = stream_of_child;
    journal.untold = journal.next_file = 0;
    journal.has_begun = journal.is_losing = false;
    if (!stream_of_child || prepare_entry(now) != 0)
        count_loss(now);
}

/* The next of the decimal numbers in a list, or 0. */
static uint64_t next_number(const char **rest)
{
    jm_word word = {0};
    uint64_t number = 0;
    jm_text_next_word(rest, &word);
    for (size_t index = 0; index < word.length; index++)
        number = 10 * number + (unsigned char)(word.start[index] - '0');
    return number;
}

/* A program that jitmem record starts may be over before the reader could set its switch. */
static void answer_variable(uint64_t now)
{
    const char *rest = jm_environment(JM_JOURNAL_VARIABLE);
    if (!rest)
        return;
    const int file = (int)(next_number(&rest) & INT32_MAX);
    const uint64_t inode = next_number(&rest);
    const uint32_t session = (uint32_t)next_number(&rest);
    own_switch->reader = (uint32_t)next_number(&rest);
    answer_session(session, 0, now);
    jm_journal_file_borrow(file, inode);
    journal.was_read = true;
    own_switch->session = session;
}

__attribute__((constructor(101))) void jm_journal_start(void)
{
    static const jm_journal calls = {journal_arrival, journal_change, journal_going};
    jm_lock(JM_LOCK_JOURNAL);
    if (!own_switch->start_time) {
        own_switch->start_time = jm_nanoseconds();
        answer_variable(own_switch->start_time);
        jm_on_fork(JM_LOCK_JOURNAL, journal_fork, begin_in_child);
        jm_journal_install(&calls);
    }
    jm_unlock(JM_LOCK_JOURNAL);
}

/* For dlclose. At exit another thread may be in the library, so this does not wait. */
__attribute__((destructor(101))) static void close_journal_at_end(void)
{
    JM_KEEP_ERRNO;
    own_switch->features |= JM_IS_CLOSING;
    if (jm_try_lock(JM_LOCK_JOURNAL)) {
        jm_journal_file_close();
        jm_unlock(JM_LOCK_JOURNAL);
    }
}
