/* The groups, in a fixed table: they are made inside fork, and each costs a mapping. */
#include "pool/storage/sharing.h"

#include "os/os.h"

enum { MOST_GROUPS = 8 };

struct jm_sharing {
    jm_sharers sharers;
    size_t members;
    unsigned alone_at; /* 1 + the fork count at which it was found to have no other process */
};

static jm_sharing groups[MOST_GROUPS];

bool jm_sharing_is_over(jm_sharing *group)
{
    if (group && group->alone_at != 1 + jm_fork_count() && jm_sharers_are_gone(&group->sharers))
        group->alone_at = 1 + jm_fork_count();
    return group && group->alone_at == 1 + jm_fork_count();
}

/* Any group is safe, since later children get them all. One without other processes is best. */
static jm_sharing *choose(void)
{
    jm_sharing *unused = NULL, *used = NULL;
    for (jm_sharing *group = groups; group < groups + MOST_GROUPS; group++) {
        if (group->members && jm_sharing_is_over(group))
            return group;
        *(group->members ? &used : &unused) = group;
    }
    if (!unused || jm_sharers_open(&unused->sharers) != 0)
        return used;
    unused->alone_at = 1 + jm_fork_count();
    return unused;
}

jm_sharing *jm_sharing_join(void)
{
    jm_sharing *group = choose();
    if (group)
        group->members++;
    return group;
}

void jm_sharing_leave(jm_sharing *group)
{
    if (group && --group->members == 0)
        jm_sharers_close(&group->sharers);
}
