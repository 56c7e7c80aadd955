/* One table for the frames of a pool's chunk. Every call needs JM_LOCK_CODE. */
#ifndef JM_FRAME_CHUNKS_H
#define JM_FRAME_CHUNKS_H

#include "frames/unwind.h"

/* As jm_listener's cover. */
jm_chunk_frames *jm_chunk_table_cover(jm_bounds chunk, unsigned shift, uintptr_t end);

bool jm_has_chunk_table(uintptr_t address);

/* Gives a function in such a chunk its frame. With 0 it takes that away, or ends a whole chunk. */
void jm_chunk_table_set(jm_bounds range, uintptr_t frame);

/* Gives the functions in all tables to the other unwinders. It may fail for lack of heap. */
int jm_chunk_tables_catch_up(void);

#endif
