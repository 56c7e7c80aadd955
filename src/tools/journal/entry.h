/* The entries of the journal, which the process and its reader write. See docs/records.md. */
#ifndef JM_ENTRY_H
#define JM_ENTRY_H

#include "base/bytes.h"
#include "code/listener.h"

/* The names of two kinds of memfd. A marker's is followed by two streams, in hexadecimal. */
#define JM_JOURNAL_NAME "jitmem-journal"
#define JM_MARKER_NAME "jitmem-stream"

/* Hands a journal to a new program: its descriptor and inode, the session and the reader. */
#define JM_JOURNAL_VARIABLE "JITMEM_JOURNAL"

/* The bytes of a journal that are locked while it has a reader, and while it has a writer. */
enum { JM_READERS_BYTE, JM_WRITERS_BYTE };

enum {
    JM_LARGEST_ENTRY = 32 * JM_MIB,
    JM_MOST_UNREAD = 64 * JM_MIB /* beyond this, a process drops its entries */
};

typedef enum jm_entry_kind {
    /* address is the stream before it; size is a time after its marker. */
    JM_STREAM_BEGAN = 0x6a6d0001,
    JM_PROCESS_FORKS, /* address is the stream that the child will begin */
    JM_FUNCTION_CAME,
    JM_BYTES_CHANGED,
    JM_FUNCTIONS_WENT,
    JM_ENTRIES_LOST /* from this time on, so that no earlier function can be trusted */
} jm_entry_kind;

/* A head is followed by the body, and then once more by the time. */
typedef struct jm_entry_head {
    uint32_t length, kind;
    uint64_t stream, time, address, size;
} jm_entry_head;

/* The body of JM_FUNCTION_CAME has all of these. The others have at most the bytes. */
typedef struct jm_entry_body {
    const char *mapper;
    const jm_description *function;
    const void *bytes; /* with NULL, zeros take their place */
    size_t byte_count;
} jm_entry_body;

/* Sets the entry's length, and returns the offset of its bytes. */
size_t jm_entry_write(jm_writer *writer, jm_entry_head head, const jm_entry_body *body);

/* How many of a function's bytes an entry has: all, or none if they are too many. */
static inline size_t jm_entry_byte_count(size_t size)
{
    return size <= JM_LARGEST_ENTRY / 4 ? size : 0;
}

/* A number that no other stream has. seed is anything that this caller alone knows. */
uint64_t jm_new_stream(uint64_t seed);

#endif
