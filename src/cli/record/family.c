/*
 * Linux tells an ordinary user nothing of other processes' forks. But it gives ids in order, and
 * /proc/loadavg has the latest, so a look needs to try only the few that are new.
 */
#include "cli/record/family.h"

#include "os/os.h"

#include <dirent.h>
#include <stdlib.h>

enum { MILLISECOND = 1000000, DRAIN_PAUSE = 10 * MILLISECOND, CENSUS_PAUSE = 500 * MILLISECOND };

typedef struct member {
    jm_node node; /* first; its key is the process's id */
    watch *watch;
} member;

static member *member_of(const family *self, uint32_t process)
{
    return (member *)jm_tree_find(self->members, process);
}

/* The member with the next lower id; with NULL the highest. */
static member *member_below(const family *self, const member *above)
{
    return (member *)jm_tree_floor(self->members, above ? above->node.key - 1 : UINTPTR_MAX);
}

const watch *family_add(family *self, uint32_t process)
{
    const member *known = member_of(self, process);
    if (known)
        return known->watch;
    watch *made = watch_new(self->shared, process);
    if (!made)
        return NULL;
    member *added = needed(malloc(sizeof *added));
    *added = (member){{.key = process}, made};
    jm_tree_insert(&self->members, &added->node);
    return made;
}

static void remove_member(family *self, member *gone)
{
    jm_tree_remove(&self->members, &gone->node);
    watch_free(gone->watch);
    free(gone);
}

/* A daemon's parent may be gone before we have seen it. The daemon stays in its control group. */
static bool may_be_daemon(const family *self, uint32_t id, uint32_t parent)
{
    char own[1024], members[sizeof own];
    if (parent != 1 || !self->members)
        return false;
    read_proc(own, sizeof own, "%u/cgroup", id);
    read_proc(members, sizeof members, "%u/cgroup", (uint32_t)self->members->key);
    return strcmp(own, members) == 0;
}

/* Adds a member's child, unless that is this command. Returns whether the id has joined. */
static bool try_id(family *self, uint32_t id, bool is_new)
{
    uint32_t process, parent;
    if (member_of(self, id) || id == jm_process_id() || !process_family(id, &process, &parent))
        return false;
    const bool belongs = member_of(self, parent) || (is_new && may_be_daemon(self, id, parent));
    if (process != id || !belongs)
        return false;
    return family_add(self, id) != NULL;
}

/* Once ids have wrapped round, a child may come before its parent. */
void family_take_census(family *self)
{
    enum { PAUSE_SHARE = 50 };
    const uint64_t start = jm_nanoseconds();
    DIR *all = opendir("/proc");
    for (size_t round = 0, joined = 1; all && joined > 0 && round < 4; round++) {
        joined = 0;
        rewinddir(all);
        for (const struct dirent *next; (next = readdir(all));)
            if (next->d_name[0] > '0' && next->d_name[0] <= '9')
                joined += try_id(self, (uint32_t)strtoul(next->d_name, NULL, 10), false);
    }
    if (all)
        closedir(all);
    const uint64_t end = jm_nanoseconds();
    self->next_census = end + CENSUS_PAUSE + PAUSE_SHARE * (end - start);
}

/* An id is given just before its process shows in /proc, so each is tried in two looks. */
static void find_newcomers(family *self)
{
    enum { MOST_TRIED = 4096 };
    char text[128];
    read_proc(text, sizeof text, "loadavg");
    const char *last_word = strrchr(text, ' ');
    const uint32_t latest = last_word ? (uint32_t)strtoul(last_word, NULL, 10) : 0;
    if (latest - self->looked_id > MOST_TRIED || jm_nanoseconds() >= self->next_census) {
        family_take_census(self);
        self->last_id = latest;
    } else {
        for (uint32_t id = self->looked_id; id != latest; id++)
            try_id(self, id + 1, true);
    }
    self->looked_id = self->last_id;
    self->last_id = latest;
}

/* Looking takes a fifth of a processor at most, unless the journals would then wait too long. */
int family_look(family *self)
{
    enum { PAUSE_SHARE = 4, LONGEST_PAUSE = 50 };
    const uint64_t start = jm_nanoseconds();
    for (member *own = member_below(self, NULL), *next; own; own = next) {
        next = member_below(self, own);
        if (!watch_look(own->watch))
            remove_member(self, own);
    }
    /* Newcomers are in a hurry, and so what they take is not made up for. */
    const uint64_t pause = PAUSE_SHARE * (jm_nanoseconds() - start) / MILLISECOND;
    find_newcomers(self);
    if (start >= self->next_drain) {
        journals_drain(&self->shared->journals, false);
        self->next_drain = start + DRAIN_PAUSE;
    }
    if (self->members && !recording_has_room(self->shared)) {
        recording_cut(self->shared);
        family_end(self);
    }
    return pause < 1 ? 1 : pause < LONGEST_PAUSE ? (int)pause : LONGEST_PAUSE;
}

process_list family_list(const family *self)
{
    process_list list = {0};
    for (const member *own = member_below(self, NULL); own; own = member_below(self, own))
        process_list_add(&list, (uint32_t)own->node.key);
    return list;
}

void family_end(family *self)
{
    while (self->members)
        remove_member(self, (member *)self->members);
    journals_drain(&self->shared->journals, true);
}
