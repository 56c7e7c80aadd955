/*
 * The journal's file: a memfd to which the process and its children of fork append, and whose
 * reader punches out what it has read. The root's switch says where it is. All need
 * JM_LOCK_JOURNAL.
 */
#ifndef JM_JOURNAL_FILE_H
#define JM_JOURNAL_FILE_H

#include "os/output.h"

int jm_journal_file_open(void);
/* Uses a descriptor that the program was started with, and never closes it. */
void jm_journal_file_borrow(int file, uint64_t inode);
void jm_journal_file_close(void);

/* In a child of fork: closes a descriptor through which it could read its parent's later code. */
void jm_journal_file_keep_from_child(void);

/* False if there is no file, or the host has closed it. *unread is what the reader has left. */
bool jm_journal_file_check(uint64_t *unread);

/* These two come after that check. */
bool jm_journal_file_has_reader(void);
int jm_journal_file_append(const void *bytes, size_t size);

#endif
