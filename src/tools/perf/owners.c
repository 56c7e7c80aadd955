/*
 * perf reports code by the name of its file, and no two files may have one name; see output.h. So
 * mappers of one name share a file, and the latest few files wait for another such mapper.
 */
#include "tools/perf/owners.h"

enum { MOST_IDLE_FILES = 8 };

typedef struct named_file {
    jm_node node; /* first; its key is a hash of the name. It is in no tree if that was taken. */
    jm_list in_idle;
    size_t owner_count;
    jm_perf_file perf;
    char name[JM_NAME_MOST + 1];
} named_file;

typedef struct ownership {
    jm_node node; /* first; its key is the owner */
    named_file *file;
} ownership;

static jm_node *named_files, *ownerships;
static jm_list idle_files = JM_EMPTY_LIST(idle_files);
static size_t idle_file_count;

static void end_idling(named_file *file)
{
    idle_file_count -= !jm_list_is_empty(&file->in_idle);
    jm_list_remove(&file->in_idle);
}

static void free_named_file(named_file *file)
{
    end_idling(file);
    if (jm_tree_find(named_files, file->node.key) == &file->node)
        jm_tree_remove(&named_files, &file->node);
    jm_perf_close(&file->perf);
    jm_heap_free(file);
}

static named_file *take_named_file(const char *name)
{
    uintptr_t key = 0;
    for (const char *letter = name; *letter; letter++)
        key = key * 0x01000193 + (unsigned char)*letter;
    named_file *known = (named_file *)jm_tree_find(named_files, key);
    if (known && strcmp(known->name, name) == 0) {
        /* An idle one may have been removed, or be out of this user's reach by now. */
        if (known->owner_count == 0 && !jm_file_is_writable(known->perf.output.path))
            jm_perf_close(&known->perf);
        end_idling(known);
        return known;
    }
    named_file *made = jm_heap_zeroed(1, sizeof *made);
    if (!made)
        return NULL;
    made->node.key = key;
    jm_list_init(&made->in_idle);
    stpcpy(made->name, name);
    if (!known)
        jm_tree_insert(&named_files, &made->node);
    return made;
}

jm_perf_file *jm_perf_file_of(const jm_code_owner *owner)
{
    ownership *owned = (ownership *)jm_tree_find(ownerships, (uintptr_t)owner);
    if (owned)
        return &owned->file->perf;
    owned = jm_heap_zeroed(1, sizeof *owned);
    named_file *file = owned ? take_named_file(owner->name) : NULL;
    if (!file) {
        jm_heap_free(owned);
        return NULL;
    }
    *owned = (ownership){{.key = (uintptr_t)owner}, file};
    jm_tree_insert(&ownerships, &owned->node);
    file->owner_count++;
    return &file->perf;
}

static void free_idle_files(size_t kept)
{
    while (idle_file_count > kept)
        free_named_file(JM_OWNER(idle_files.previous, named_file, in_idle));
}

void jm_perf_file_drop(const jm_code_owner *owner)
{
    ownership *owned = (ownership *)jm_tree_find(ownerships, (uintptr_t)owner);
    if (!owned)
        return;
    named_file *file = owned->file;
    jm_tree_remove(&ownerships, &owned->node);
    jm_heap_free(owned);
    if (--file->owner_count > 0)
        return;
    if (file->perf.extent_count == 0) {
        free_named_file(file);
        return;
    }
    jm_perf_unmap(&file->perf);
    jm_output_suspend(&file->perf.output);
    jm_list_push(&idle_files, &file->in_idle);
    idle_file_count++;
    free_idle_files(MOST_IDLE_FILES);
}

void jm_perf_files_end(void)
{
    free_idle_files(0);
}
