/* The journal: what a process tells jitmem record, while that has set the switch in its root. */
#ifndef JM_JOURNAL_H
#define JM_JOURNAL_H

/* Makes the switch work. It runs when the library is loaded, and repeating it does nothing. */
void jm_journal_start(void);

#endif
