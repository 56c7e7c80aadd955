/*
 * The spool: one file with the entries of all journals, and those that the reader adds. It is
 * written during a recording, and read afterwards. What comes from a journal is not trusted.
 */
#ifndef JM_SPOOL_H
#define JM_SPOOL_H

#include "cli/records.h"
#include "tools/journal/entry.h"

/*
 * The reader's own kinds of entry. The entries of a stream have times of its process's clock.
 * Functions that come and go in stream 0 turn one snapshot into the next, and have no time.
 */
enum {
    STREAM_SEEN = 1, /* in the process at address, whose clock is size ahead of perf's */
    /*
     * The stream has the functions of the snapshot before this entry. Its time is from when they
     * hold, and size from when it is sure that they have their addresses. address is the stream
     * that they replace.
     */
    SNAPSHOT_TAKEN,
    PROCESS_FAILED, /* the process at address gets no names, for the cause in size */
    SPOOL_FULL      /* no process gets any from now on */
};

/* Why a sample in generated code has no name. */
typedef enum cause {
    CAUSE_NOT_NAMED,
    CAUSE_NOT_SEEN,
    CAUSE_JOURNAL_MISSED,
    CAUSE_DROPPED,
    CAUSE_NO_RIGHTS,
    CAUSE_OLD_VERSION,
    CAUSE_NEW_VERSION,
    CAUSE_CORE_ONLY,
    CAUSE_OTHER_READER,
    CAUSE_TOO_LARGE,
    CAUSE_NO_ROOM,
    CAUSES
} cause;

/* A clause about "the process". */
const char *cause_text(cause why);

/* The bytes of an entry, which last until the next call of either function. */
jm_reader spool_encode(jm_entry_head head, jm_entry_body body);
/* Adds an entry that has no body. Errors are left in the stream. */
void spool_note(FILE *spool, jm_entry_head head);

/*
 * Copies the whole entries among bytes of a journal, and passes over the rest, such as the part
 * that a killed process has written. Returns how many bytes it is done with: all, if is_last.
 */
size_t spool_sift(FILE *spool, jm_reader bytes, bool is_last);

/* An entry in the spool. Its body is empty unless it has passed its checks. */
typedef struct entry {
    jm_entry_head head;
    jm_reader description; /* of a function that came: all of the body but its bytes */
    jm_reader bytes;
} entry;

/* False after the last. */
bool spool_next(jm_reader *spool, entry *next);

/* A clean copy of the function that came. Details that are wrong are left out. */
function entry_function(const entry *came, arena *memory);

#endif
