/*
 * Registrations with every copy of libgcc in the process, whose sorted arrays of FDEs we keep
 * ourselves. Through its own calls, a change means registering a whole table again, and the next
 * throw sorts that under a global lock, with malloc. The layout is tried out before it is trusted.
 *
 * Up to version 12 libgcc has a list, and takes its lock for each search. From 13 on it has a tree,
 * and searches without one. Every call needs JM_LOCK_CODE.
 */
#ifndef JM_LIBGCC_H
#define JM_LIBGCC_H

#include "base/list.h"
#include "dwarf/frames.h"
#include "os/os.h"

/* For FDEs that differ in their encoding, which makes each step of a search slower. */
enum { JM_MIXED_ENCODING = 0x100 };

typedef struct jm_libgcc_object jm_libgcc_object;

/* The functions of an unwinder that has libgcc's interface. The last two may be NULL. */
typedef struct jm_unwinder {
    void (*add)(uintptr_t table);
    void (*remove)(uintptr_t table);
    uintptr_t (*find)(uintptr_t address, uintptr_t bases[3]);
    void (*add_object)(uintptr_t table, jm_libgcc_object *object);
    jm_libgcc_object *(*remove_object)(uintptr_t table);
} jm_unwinder;

/*
 * A profiler's signal handler may want an unwinder's locks. So signals are held from the first call
 * of an unwinder, and whoever took JM_LOCK_CODE resumes them.
 */
extern jm_signals jm_unwinder_signals;

static inline void jm_unlock_unwinders(void)
{
    jm_resume_signals(&jm_unwinder_signals);
    jm_unlock(JM_LOCK_CODE);
}

/* libgcc's struct fde_vector. */
typedef struct jm_fde_array {
    uintptr_t table; /* 0 in ours */
    size_t count;
    uintptr_t fdes[];
} jm_fde_array;

/* A copy of libgcc gets the frames of blocks and engines either in groups or singly. */
enum { JM_TAKES_GROUPS = 1, JM_TAKES_SINGLES = 2 };

typedef struct jm_registration {
    /* A list reads only low, and gives it the addresses up to the next registration's. */
    jm_bounds range;
    const jm_fde_array *array;
    unsigned encoding;
    unsigned takers;
    jm_list in_all;
    jm_libgcc_object *objects, *spares;
} jm_registration;

/* Returns the kind of registrations that it takes, or 0 if it is no libgcc that we know. */
unsigned jm_libgcc_use(const jm_unwinder *found, bool may_take_groups);
/* Whether that unwinder, under any name, has our registrations. */
bool jm_libgcc_is_used(const jm_unwinder *found);
/* Gives new copies the registrations that there are. It may fail for lack of heap. */
int jm_libgcc_catch_up(void);
/* Looks for the locks of lists among the variables of an unwinder's file. Only for glibc. */
void jm_libgcc_find_locks(jm_bounds variables);
/* For a child of fork, where a thread that held one of those locks to throw no longer exists. */
void jm_libgcc_reset_locks(void);
/* Whether one of the copies has a list. */
bool jm_libgcc_has_list(void);

/* Reserving gets the heap that opening needs. jm_libgcc_close follows, even if it fails. */
bool jm_libgcc_reserve(jm_registration *registration);
void jm_libgcc_open(jm_registration *registration);

/*
 * For a group, after a change to one of its fields. Its low passes no other's; of two with the
 * same, libgcc searches the older. Afterwards no search is still using what was there before.
 */
void jm_libgcc_update(const jm_registration *registration);

/* has_given says that another registration has had some of its FDEs. */
void jm_libgcc_close(jm_registration *registration, bool has_given);

#endif
