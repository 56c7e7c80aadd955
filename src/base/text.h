/* Users' strings: reading them, and making them safe for a name, a file or a message. */
#ifndef JM_TEXT_H
#define JM_TEXT_H

#include <stdbool.h>
#include <stddef.h>

enum { JM_LONGEST_CHARACTER = 4 };

/*
 * Copies as many whole characters of text as fit in capacity with a terminator, and returns the
 * length. Control characters, those in forbidden and bytes that are not UTF-8 become '_'.
 */
size_t jm_text_clean(char *clean, size_t capacity, const char *text, const char *forbidden);

/* strcpy, for a signal handler: the first call of that could enter the dynamic linker. */
static inline void jm_text_copy(char *to, const volatile char *from)
{
    while ((*to++ = *from++)) {
    }
}

typedef struct jm_word {
    const char *start;
    size_t length;
} jm_word;

/* Reads a list that a user typed, with commas or white space between words. False at its end. */
bool jm_text_next_word(const char **rest, jm_word *word);

/* Whether word is the known one, which is in lower case, in any letter case. */
bool jm_text_spells(jm_word word, const char *known);

#endif
