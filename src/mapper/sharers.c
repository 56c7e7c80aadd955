/*
 * Finds out when the children of fork have all ended or run exec. Each inherits a token, which is a
 * shared mapping of an empty memfd. The kernel refuses to seal that file for as long as any process
 * has the mapping, whatever has become of its descriptors.
 *
 * There are two such files. One is for the latest fork alone, so that short-lived children are seen
 * to go beside long-lived ones. The other is for all forks since there last was no child.
 */
#include "mapper/internal.h"

enum { WATCHES = 2 };

struct jm_token {
    uintptr_t addresses[WATCHES];
    size_t holders;
};

/* A file that the children of all forks since its opening map. */
typedef struct fork_watch {
    jm_descriptor file;
    unsigned earlier_fork; /* what living_fork was at that opening */
} fork_watch;

static fork_watch watches[WATCHES];
static fork_watch *older_watch = &watches[0], *newer_watch = &watches[1];
static unsigned living_fork; /* the latest whose children may live, or 0 */

/* False if the watch has children that live. */
static bool look_at_watch(fork_watch *watch)
{
    int error = jm_descriptor_check(&watch->file) ? jm_file_seal(watch->file.file) : -EBADF;
    if (error == -EBUSY)
        return false;
    if (!error)
        living_fork = watch->earlier_fork;
    jm_descriptor_close(&watch->file);
    return true;
}

static void look_at_watches(void)
{
    if (look_at_watch(newer_watch))
        look_at_watch(older_watch);
}

void jm_sharers_close(void)
{
    jm_descriptor_close(&newer_watch->file);
    jm_descriptor_close(&older_watch->file);
}

static void open_newer_watch(void)
{
    if (!older_watch->file.is_open) {
        fork_watch *unused = older_watch;
        older_watch = newer_watch;
        newer_watch = unused;
    }
    jm_descriptor *kept = &newer_watch->file;
    jm_descriptor_vacate(kept);
    int file;
    if (jm_memfd_open("jitmem children", &file) != 0 || jm_descriptor_keep(kept, file) != 0)
        return;
    kept->is_needed = true;
    kept->size = 1; /* worth more than a zero file, and less than a dual block's */
    newer_watch->earlier_fork = living_fork;
}

/* A watch that the coming children do not map would miss them. */
static void map_watch(fork_watch *watch, uintptr_t *address)
{
    if (!jm_descriptor_check(&watch->file) ||
        jm_map_shared(address, jitmem_page_size(), JITMEM_NONE, JM_ANYWHERE, watch->file.file, 0)) {
        jm_descriptor_close(&watch->file);
        *address = 0;
    }
}

jm_token *jm_sharers_open(void)
{
    look_at_watches();
    jm_token *token = jm_heap_zeroed(1, sizeof *token);
    if (token) {
        token->holders = 1;
        open_newer_watch();
        for (size_t index = 0; index < WATCHES; index++)
            map_watch(&watches[index], &token->addresses[index]);
    } else {
        jm_sharers_close();
    }
    living_fork = jm_fork_count() + 1;
    return token;
}

bool jm_sharers_are_gone(unsigned fork)
{
    if (fork <= living_fork)
        look_at_watches();
    return fork > living_fork;
}

void jm_token_hold(jm_token *token)
{
    if (token)
        token->holders++;
}

void jm_token_drop(jm_token *token)
{
    if (!token || --token->holders > 0)
        return;
    for (size_t index = 0; index < WATCHES; index++)
        if (token->addresses[index])
            jm_drop(token->addresses[index], jitmem_page_size());
    jm_heap_free(token);
}
