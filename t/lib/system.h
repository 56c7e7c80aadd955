/*
 * What this system lacks. Each is found out by a trial that does not use the library, so that a
 * fault of the library cannot skip a case.
 */
#ifndef TEST_SYSTEM_H
#define TEST_SYSTEM_H

#include <stdbool.h>

enum {
    ANONYMOUS_CODE = 1 << 0,    /* SELinux's execmem */
    FILE_CODE = 1 << 1,         /* its execute, on a file in memory */
    WRITTEN_FILE_CODE = 1 << 2, /* its execmod */
    WRITABLE_CODE = 1 << 3,     /* a page can be mapped writable and executable */
    FIRM_PROTECTION = 1 << 4,   /* a store to a private file page leaves its neighbour read-only */
    EXACT_RESIDENCE = 1 << 5,   /* mincore tells shared pages that were never touched */
    EXACT_RSS = 1 << 6,         /* anonymous pages count in Rss only once they are touched */
    FILE_HOLES = 1 << 7,        /* a hole that is punched in a file in /tmp frees its room */
    SHARED_DISCARD = 1 << 8,    /* MADV_REMOVE */
    OVERCOMMIT = 1 << 9,        /* vm.overcommit_memory is not 2 */
    LOCKED_DISCARD = 1 << 10,   /* MADV_DONTNEED_LOCKED */
    VISIBLE_HOLES = 1 << 11,    /* msync fails where nothing is mapped */
    SMALL_FILE_PAGES = 1 << 12, /* a byte in a file in memory takes no huge page */
    CHECKED_ADVICE = 1 << 13,   /* madvise refuses what it does not know, so its success is sure */
    FUTURE_SEAL = 1 << 14,      /* F_SEAL_FUTURE_WRITE keeps writable mappings from being made */
};

/* Runs the trials, in a child. The harness does so first; until then nothing is lacking. */
void system_survey(void);

bool system_has(unsigned abilities);

/* Skips the case, with the cause, unless the system has them all. */
void need(unsigned abilities);

/* What a written block of the selected backend needs to become executable without being copied. */
unsigned for_code_in_place(void);

/* And to become writable and executable. */
unsigned for_writable_code(void);

/* Asks the question as if nothing were lacking. */
bool holds_on_full_system(bool (*question)(void));

#endif
