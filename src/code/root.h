/*
 * The root of the records, and the calls by which the core feeds the journal while a reader has set
 * the root's switch. They need no lock.
 *
 * A reader sets the switch, and then copies the records. Each call comes after the records have
 * changed, so a change is in that copy, in the journal, or in both.
 */
#ifndef JM_ROOT_H
#define JM_ROOT_H

#include "code/format.h"
#include "code/listener.h"

/* Each copy of the library in a process has its own. The mapper and the pool guard their lists. */
extern jm_records_root jm_root;
extern jm_directory_page *_Atomic jm_directory[JM_DIRECTORY_PAGES];

typedef struct jm_journal {
    void (*came)(const jm_arrival *arrival);
    void (*changed)(jm_bounds range);
    void (*gone)(jm_bounds range);
} jm_journal;

/* Until this is called, the switch does nothing. */
void jm_journal_install(const jm_journal *journal);

static inline bool jm_is_recorded(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&jm_root.journal.session, memory_order_relaxed) != 0;
}

/* Whether jm_journal_gone has anything to do. */
static inline bool jm_journal_awaits_goings(void)
{
    return jm_is_recorded() ||
           atomic_load_explicit(&jm_root.journal.is_pristine, memory_order_relaxed);
}

/* Before the functions can run. */
void jm_journal_came(const jm_arrival *arrival);
/* For code that has new bytes. */
void jm_journal_changed(jm_bounds range);
/* Before other code can have the range. An empty one says that code without a name has gone. */
void jm_journal_gone(jm_bounds range);

#endif
