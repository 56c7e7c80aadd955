/* Gives names to the samples in a recording of a process that ran with no tool. */
#ifndef JM_NAMING_H
#define JM_NAMING_H

#include "cli/history.h"

/* Writes a copy of the recording, and files in JITDUMPDIR. Returns NULL, or why it cannot. */
const char *name_samples(const history *known, uint32_t process, const char *from, const char *to);

#endif
