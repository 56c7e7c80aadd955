/* Makes users' strings safe to put in a name, a line of a file or a message. */
#ifndef JM_TEXT_H
#define JM_TEXT_H

#include <stddef.h>

enum { JM_LONGEST_CHARACTER = 4 };

/*
 * Copies as many whole characters of text as fit in capacity with a terminator, and returns the
 * length. Control characters, those in forbidden and bytes that are not UTF-8 become '_'.
 */
size_t jm_text_clean(char *clean, size_t capacity, const char *text, const char *forbidden);

#endif
