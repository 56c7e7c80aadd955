/* The root of the records, and the way to the journal. */
#include "code/root.h"

jm_directory_page *_Atomic jm_directory[JM_DIRECTORY_PAGES];

jm_records_root jm_root
    __attribute__((used)) = {.magic = JM_RECORDS_MAGIC,
                             .version = JM_RECORDS_VERSION,
                             .pointer_size = sizeof(uintptr_t),
                             .self = &jm_root,
                             .directory = jm_directory,
                             .mappers = JM_EMPTY_LIST(jm_root.mappers),
                             .pools = JM_EMPTY_LIST(jm_root.pools),
                             .journal = {.is_pristine = true, .descriptor = JM_NO_DESCRIPTOR}};
#ifdef __ELF__
JITMEM_API extern jm_records_root jitmem_records __attribute__((alias("jm_root")));
#endif

static const jm_journal *_Atomic installed_journal;

void jm_journal_install(const jm_journal *journal)
{
    installed_journal = journal;
    jm_root.journal.features |= JM_CAN_JOURNAL;
}

void jm_journal_came(const jm_arrival *arrival)
{
    if (jm_is_recorded() && installed_journal)
        installed_journal->came(arrival);
}

void jm_journal_changed(jm_bounds range)
{
    if (jm_is_recorded() && installed_journal)
        installed_journal->changed(range);
}

void jm_journal_gone(jm_bounds range)
{
    if (jm_root.journal.is_pristine)
        jm_root.journal.is_pristine = false;
    if (range.low < range.high && jm_is_recorded() && installed_journal)
        installed_journal->gone(range);
}
