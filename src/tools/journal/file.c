/* Opens, checks and closes the journal's file. */
#include "tools/journal/file.h"

#include "code/root.h"
#include "tools/journal/entry.h"

static struct {
    dev_t device; /* not known for a borrowed one */
    bool is_borrowed, is_readable;
} journal_file;

static int prepare_journal_file(int *file, jm_file_id *id)
{
    /* Without /proc, the descriptor cannot lose its right to read. */
    journal_file.is_readable = jm_file_restrict(file, JM_ONLY_TO_WRITE) != 0;
    int error = jm_file_set_appending(*file);
    if (!error)
        error = jm_file_lock(*file, JM_WRITERS_BYTE);
    return error ? error : jm_file_identify(*file, id);
}

int jm_journal_file_open(void)
{
    int file;
    jm_file_id id;
    int error = jm_file_open_memory(JM_JOURNAL_NAME, &file);
    if (error)
        return error;
    error = prepare_journal_file(&file, &id);
    if (error) {
        jm_file_close(file);
        return error;
    }
    journal_file.device = id.device;
    journal_file.is_borrowed = false;
    jm_root.journal.inode = id.inode;
    jm_root.journal.descriptor = file;
    return 0;
}

void jm_journal_file_borrow(int file, uint64_t inode)
{
    journal_file.is_borrowed = true;
    jm_root.journal.inode = inode;
    jm_root.journal.descriptor = file;
}

bool jm_journal_file_check(uint64_t *unread)
{
    jm_switch *own = &jm_root.journal;
    jm_file_id id = {0};
    if (own->descriptor == JM_NO_DESCRIPTOR)
        return false;
    const bool is_ours = jm_file_measure(own->descriptor, &id, unread) == 0 &&
                         id.inode == own->inode &&
                         (journal_file.is_borrowed || id.device == journal_file.device);
    if (!is_ours)
        own->descriptor = JM_NO_DESCRIPTOR;
    return is_ours;
}

void jm_journal_file_close(void)
{
    if (jm_journal_file_check(&(uint64_t){0}) && !journal_file.is_borrowed)
        jm_file_close(jm_root.journal.descriptor);
    jm_root.journal.descriptor = JM_NO_DESCRIPTOR;
}

void jm_journal_file_keep_from_child(void)
{
    if (journal_file.is_readable)
        jm_journal_file_close();
}

bool jm_journal_file_has_reader(void)
{
    return jm_file_is_locked(jm_root.journal.descriptor, JM_READERS_BYTE);
}

int jm_journal_file_append(const void *bytes, size_t size)
{
    size_t room = SIZE_MAX; /* a reader can tell an entry that was cut short */
    return jm_file_append(jm_root.journal.descriptor, bytes, size, &room);
}
