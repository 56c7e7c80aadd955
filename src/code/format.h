/*
 * The records of live code, as another process or a core file shows them. This is a stored format:
 * docs/records.md describes it, and a change needs a new version beside the old.
 */
#ifndef JM_FORMAT_H
#define JM_FORMAT_H

#include "base/basics.h"
#include "base/list.h"

#include <stdatomic.h>

#define JM_RECORDS_MAGIC "jitmem records\n"

enum {
    JM_RECORDS_VERSION = 2,
    JM_DIRECTORY_PAGES = 512,
    JM_PAGE_SLOTS = 512,
    JM_SLAB_MARK = 0x626c736a,
    JM_MOST_SLAB_WORDS = 4096
};

/* Its words, counted from its start, are the name's and then a row of records. */
typedef struct jm_slab_header {
    uint32_t mark;
    uint32_t birth; /* tells it from the slabs that had its address before */
    uint16_t first_record, word_count;
    _Atomic uint32_t additions; /* changes after a record is added */
    _Atomic uint32_t live;      /* changes after one is removed */
    char mapper[];
} jm_slab_header;

typedef struct jm_directory_page {
    jm_slab_header *_Atomic slabs[JM_PAGE_SLOTS];
} jm_directory_page;

/* How a reader asks for the journal, and what the process answers. */
typedef struct jm_switch {
    /* The reader stores these, and the session last. */
    uint64_t first_stream;    /* under which it has noted the functions that are live */
    uint32_t reader;          /* its process id */
    _Atomic uint32_t session; /* 0 while nobody records */

    /* The process stores the rest. */
    _Atomic uint32_t is_pristine; /* no code has gone since start_time */
    uint32_t features;
    uint64_t start_time;
    uint64_t stream;
    uint64_t inode;     /* of the journal */
    int32_t descriptor; /* of the journal, or JM_NO_DESCRIPTOR */
    uint32_t answered;  /* the session that the fields from stream on belong to */
    uint64_t loss_time; /* when it last began to drop entries */
    uint64_t losses;
} jm_switch;

enum { JM_NO_DESCRIPTOR = -1 };

/* A switch's features. */
enum { JM_CAN_JOURNAL = 1, JM_TELLS_GDB = 2, JM_IS_CLOSING = 4, JM_IS_FORKING = 8 };

/* The places of a root's layout. Each holds the offset of a field, but for the last two. */
typedef enum jm_field {
    JM_MAPPER_LINK,
    JM_MAPPER_NAME,
    JM_MAPPER_BLOCKS,
    JM_MAPPER_ADOPTED,
    JM_MAPPER_LIVE_BYTES,
    JM_MAPPER_FAILURES,
    JM_MAPPER_TOOL_FAILURES,
    JM_MAPPER_UNNAMED_BLOCKS,
    JM_BLOCK_SIZE,
    JM_BLOCK_DUAL,
    JM_DUAL_ALIAS,
    JM_DUAL_IS_FROZEN,
    JM_POOL_LINK,
    JM_POOL_MAPPER,
    JM_POOL_IS_USERS,
    JM_POOL_FAILURES,
    JM_POOL_CHUNKS,
    JM_CHUNK_NEXT,
    JM_CHUNK_BASE,
    JM_CHUNK_RESIDENT_BYTES,
    JM_POOL_TALLY,
    JM_POOL_SHARD_TALLY,
    JM_SHARD_SIZE,
    JM_SHARD_COUNT,
    JM_FIELDS
} jm_field;

typedef struct jm_records_root {
    char magic[sizeof JM_RECORDS_MAGIC];
    uint32_t version, pointer_size;
    const struct jm_records_root *self;
    jm_directory_page *_Atomic *directory;

    /* Version 1 ends here. */
    jm_list mappers, pools;
    jm_switch journal;
    uint16_t layout[JM_FIELDS];
} jm_records_root;

/* A record's first word has a serial number, its kind and its length. Its name follows these. */
enum {
    JM_START_WORD = 1, /* this and the others are 64-bit numbers, with the low word first */
    JM_SIZE_WORD = 3,
    JM_PLAIN_WORDS = 5,
    JM_FRAME_WORD = 5, /* the address of an FDE, or 0 */
    JM_LINES_WORD = 7, /* the address of a jm_lines, or 0 */
    JM_DESCRIBED_WORDS = 9,
    JM_TAGS_WORD = 5, /* in a chunk's record: the addresses of its tags and of its dead bits */
    JM_DEAD_WORD = 7,
    JM_SHIFT_WORD = 9, /* one word */
    JM_CHUNK_WORDS = 10
};

typedef enum jm_record_kind {
    JM_FREE_RECORD,
    JM_PLAIN_RECORD,
    JM_DESCRIBED_RECORD,
    JM_CHUNK_RECORD /* names the functions whose tags hold just their sizes */
} jm_record_kind;

/* Set in a tag that leads to a record. */
#define JM_TAG_NAMED 0x80000000U

enum { JM_DEAD_WORD_BITS = 32 };

enum { JM_KIND_SHIFT = 13, JM_SERIAL_SHIFT = 15 };

static inline size_t jm_state_words(uint32_t state)
{
    return state % (1U << JM_KIND_SHIFT);
}

static inline unsigned jm_state_kind(uint32_t state)
{
    return state % (1U << JM_SERIAL_SHIFT) >> JM_KIND_SHIFT;
}

/* Where the name begins. */
static inline size_t jm_kind_words(unsigned kind)
{
    if (kind == JM_CHUNK_RECORD)
        return JM_CHUNK_WORDS;
    return kind == JM_DESCRIBED_RECORD ? JM_DESCRIBED_WORDS : JM_PLAIN_WORDS;
}

#endif
