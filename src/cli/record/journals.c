/* Opens journals, and empties them into the spool. An open journal outlives its writers. */
#include "cli/record/journals.h"

#include "os/output.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct journal {
    jm_node node; /* first; its key is the inode */
    int file;
    uint64_t done; /* the bytes that have been read, and whose storage has been freed */
} journal;

/* Takes over a descriptor that can read and write. Returns 0 or an errno. */
static int take_journal(journals *self, int file, uint64_t inode)
{
    int error = -jm_file_lock(file, JM_READERS_BYTE);
    if (error) {
        close(file);
        return error;
    }
    journal *added = needed(malloc(sizeof *added));
    *added = (journal){.node.key = (uintptr_t)inode, .file = file};
    jm_tree_insert(&self->open, &added->node);
    return 0;
}

static int open_writer(int file, int *writer)
{
    int error = fchmod(file, 0600) == 0 ? 0 : errno;
    if (!error)
        error = -jm_file_reopen(file, JM_ONLY_TO_WRITE, writer);
    if (error)
        return error;
    error = -jm_file_set_appending(*writer);
    if (!error)
        error = -jm_file_lock(*writer, JM_WRITERS_BYTE);
    if (error)
        close(*writer);
    return error;
}

int journals_make(journals *self, int *writer, uint64_t *inode)
{
    int file;
    int error = -jm_file_open_memory(JM_JOURNAL_NAME, &file);
    if (error)
        return error;
    jm_file_id id;
    error = -jm_file_identify(file, &id);
    if (!error)
        error = open_writer(file, writer);
    if (error) {
        close(file);
        return error;
    }
    *inode = id.inode;
    error = take_journal(self, file, id.inode);
    if (error)
        close(*writer);
    return error;
}

/* We may be root, and punch holes in a journal, so no other file of the process's may pass. */
static bool is_journal(int handle, uint64_t inode)
{
    static const char expected[] = "/memfd:" JM_JOURNAL_NAME " (deleted)";
    char path[64], link[sizeof expected + 1] = "";
    struct stat status;
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    return readlink(path, link, sizeof link - 1) > 0 && strcmp(link, expected) == 0 &&
           fstat(handle, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0 &&
           status.st_ino == inode;
}

int journals_open(journals *self, const target *from, int descriptor, uint64_t inode)
{
    enum { ONLY_A_HANDLE = 010000000 }; /* Linux's O_PATH, with which a device does nothing */
    if (jm_tree_find(self->open, (uintptr_t)inode))
        return 0;
    char name[32];
    (void)snprintf(name, sizeof name, "fd/%d", descriptor);
    const int handle = target_open_file(from, name, ONLY_A_HANDLE);
    if (handle < 0)
        return errno;
    int file;
    int error = ESTALE;
    if (is_journal(handle, inode))
        error = -jm_file_reopen(handle, JM_TO_WRITE, &file);
    close(handle);
    return error ? error : take_journal(self, file, inode);
}

/* False if the journal is far larger than its writers let one become, or cannot be read. */
static bool drain_journal(FILE *spool, journal *own, bool is_last)
{
    enum { BUFFER_SIZE = JM_LARGEST_ENTRY + JM_MIB, MOST_BELIEVED = 16 * JM_MOST_UNREAD };
    static unsigned char *buffer;
    struct stat status;
    if (fstat(own->file, &status) != 0 || (uint64_t)status.st_size - own->done > MOST_BELIEVED)
        return false;
    const uint64_t first = own->done, end = (uint64_t)status.st_size;
    for (size_t used = 1; own->done < end && used > 0; own->done += used) {
        const size_t size = jm_min((size_t)(end - own->done), BUFFER_SIZE);
        if (!buffer)
            buffer = needed(malloc(BUFFER_SIZE));
        if (pread(own->file, buffer, size, (off_t)own->done) != (ssize_t)size)
            return false;
        used = spool_sift(spool, jm_reader_of(buffer, size), is_last && own->done + size == end);
    }
    /* Only whole pages are freed. */
    const uint64_t from = first - first % JM_LARGEST_PAGE;
    if (own->done - from >= JM_LARGEST_PAGE)
        jm_file_discard(own->file, (size_t)from, (size_t)(own->done - from));
    return true;
}

void journals_drain(journals *self, bool closes_all)
{
    uintptr_t below = UINTPTR_MAX;
    for (jm_node *node; below && (node = jm_tree_floor(self->open, below));) {
        journal *own = (journal *)node;
        below = node->key ? node->key - 1 : 0;
        const bool is_last = closes_all || !jm_file_is_locked(own->file, JM_WRITERS_BYTE);
        const bool is_sound = drain_journal(self->spool, own, is_last);
        if (is_sound && !is_last)
            continue;
        close(own->file);
        jm_tree_remove(&self->open, node);
        free(own);
    }
}
