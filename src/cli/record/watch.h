/* Keeps the journal switched on in each copy of the library that one process has or gets. */
#ifndef JM_WATCH_H
#define JM_WATCH_H

#include "cli/record/journals.h"
#include "cli/record/snapshot.h"

/* While a session's snapshot was taken, by its process's clock. */
typedef struct session_times {
    uint64_t began, unsure_until;
} session_times;

/* What all processes of a recording share. */
typedef struct recording {
    journals journals;
    uint32_t first_session, last_session;
    session_times *sessions; /* of those after the first; on the heap */
    snapshot latest;
} recording;

recording recording_begin(FILE *spool);
void recording_free(recording *self);
/* Whether the spool takes less than half of the room that it and perf have. */
bool recording_has_room(const recording *self);
/* Notes that nothing is known from now on. The journals are to be read to their ends afterwards. */
void recording_cut(const recording *self);

typedef struct watch watch;

/* NULL if the process has gone. */
watch *watch_new(recording *shared, uint32_t process);
/* Does what is due. It is cheap while nothing happens. False once the process has gone. */
bool watch_look(watch *self);
/* Why the process gets no names, or CAUSE_NOT_NAMED if nothing stands in the way. */
cause watch_obstacle(const watch *self);
void watch_free(watch *self);

#endif
