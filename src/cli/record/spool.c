/* Writes, checks and reads the entries in the spool. */
#include "cli/record/spool.h"

#include "backend.h"
#include "cli/details.h"

#include <stdlib.h>

enum { TIME_SIZE = sizeof(uint64_t), SMALLEST_ENTRY = sizeof(jm_entry_head) + TIME_SIZE };

const char *cause_text(cause why)
{
    static const char *const texts[CAUSES] = {
        [CAUSE_NOT_NAMED] = "the program has not named that code, or it is not jitmem's",
        [CAUSE_NOT_SEEN] = "the process does not use jitmem, or had only just loaded it",
        [CAUSE_JOURNAL_MISSED] = "the process closed its journal, or ended, before that was read",
        [CAUSE_DROPPED] = "the process dropped entries of its journal, because jitmem record fell "
                          "behind or the process could not write the file",
        [CAUSE_NO_RIGHTS] = "ptrace is not allowed to read the process; run this as root, or as "
                            "its user with kernel.yama.ptrace_scope=0",
        [CAUSE_OLD_VERSION] = "the process has jitmem 0.2.0, which keeps no journal; restart it "
                              "with a newer library, or record it with the jitmem command of 0.2.0",
        [CAUSE_NEW_VERSION] = "the process has a newer jitmem than this command; use a newer one",
        [CAUSE_CORE_ONLY] = "the process has a jitmem with only the core, which keeps no journal",
        [CAUSE_OTHER_READER] = "another jitmem record is recording the process",
        [CAUSE_TOO_LARGE] = "the names, the details or the code pass the limit of 1 GiB",
        [CAUSE_NO_ROOM] = "the rest of the disk was left to perf; record for less time, or use -o"};
    return texts[why];
}

jm_reader spool_encode(jm_entry_head head, jm_entry_body body)
{
    static unsigned char *bytes;
    static size_t room;
    jm_writer measured = {0};
    jm_entry_write(&measured, head, &body);
    if (measured.size > room) {
        room = measured.size;
        bytes = needed(realloc(bytes, room));
    }
    jm_entry_write(&(jm_writer){bytes, 0}, head, &body);
    return jm_reader_of(bytes, measured.size);
}

void spool_note(FILE *spool, jm_entry_head head)
{
    const jm_reader bytes = spool_encode(head, (jm_entry_body){0});
    (void)fwrite(bytes.next, 1, jm_bytes_left(&bytes), spool);
}

static bool is_journals_head(const jm_entry_head *head)
{
    return head->kind >= JM_STREAM_BEGAN && head->kind <= JM_ENTRIES_LOST && head->stream != 0 &&
           head->length >= SMALLEST_ENTRY && head->length <= JM_LARGEST_ENTRY;
}

size_t spool_sift(FILE *spool, jm_reader bytes, bool is_last)
{
    const size_t size = jm_bytes_left(&bytes);
    size_t done = 0;
    while (size - done >= SMALLEST_ENTRY) {
        const unsigned char *start = bytes.next + done;
        jm_entry_head head;
        memcpy(&head, start, sizeof head);
        const bool is_head = is_journals_head(&head), is_all_there = head.length <= size - done;
        if (is_head && !is_all_there && !is_last)
            break;
        const bool is_whole = is_head && is_all_there &&
                              memcmp(start + head.length - TIME_SIZE, &head.time, TIME_SIZE) == 0;
        if (is_whole)
            (void)fwrite(start, 1, head.length, spool);
        done += is_whole ? head.length : 1;
    }
    return is_last ? size : done;
}

static void split_body(jm_reader body, entry *next)
{
    const jm_reader whole = body;
    next->description = next->bytes = jm_reader_of(whole.next, 0);
    if (next->head.kind == JM_FUNCTION_CAME) {
        jm_take_entry(&body); /* the lines */
        jm_take_entry(&body); /* the frame */
        jm_read_text(&body);
        jm_read_text(&body);
    }
    const size_t described = jm_bytes_left(&whole) - jm_bytes_left(&body);
    const jm_reader bytes = jm_take_entry(&body);
    if (body.has_failed)
        return;
    next->description = jm_reader_of(whole.next, described);
    next->bytes = bytes;
}

bool spool_next(jm_reader *spool, entry *next)
{
    *next = (entry){0};
    const jm_reader head = jm_take(spool, sizeof next->head);
    if (head.has_failed)
        return false;
    memcpy(&next->head, head.next, sizeof next->head);
    if (!jm_require(spool, next->head.length >= SMALLEST_ENTRY))
        return false;
    split_body(jm_take(spool, next->head.length - SMALLEST_ENTRY), next);
    jm_take(spool, TIME_SIZE);
    return !spool->has_failed;
}

static uintptr_t frame_of_entry(jm_reader table, const jm_description *code, arena *memory)
{
    jm_frame frame;
    if (!jm_cie_read(jm_take_entry(&table), &frame.cie))
        return 0;
    jm_reader fde = jm_take_entry(&table);
    jm_take(&fde, JM_DWARF_WORD);
    if (!jm_fde_read(fde, 0, &frame))
        return 0;
    frame.size = jm_min(frame.size, code->size);
    return keep_frame(memory, &frame);
}

static const char *text_of_entry(jm_reader *rest, size_t longest, arena *memory)
{
    const char *text = jm_read_text(rest);
    return keep_text(memory, jm_reader_of(text, strlen(text)), longest);
}

function entry_function(const entry *came, arena *memory)
{
    function made = {
        .code = {.start = (uintptr_t)came->head.address, .size = (size_t)came->head.size}};
    jm_reader rest = came->description;
    keep_lines(memory, jm_take_entry(&rest), &made.code);
    made.code.frame = frame_of_entry(jm_take_entry(&rest), &made.code, memory);
    made.mapper = text_of_entry(&rest, JM_NAME_MOST, memory);
    made.code.name = text_of_entry(&rest, JM_LONGEST_SYMBOL, memory);
    return made;
}
