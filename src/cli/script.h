/* The words of a linker script. */
#ifndef JM_SCRIPT_H
#define JM_SCRIPT_H

#include <stdbool.h>
#include <stddef.h>

typedef struct script {
    const char *next, *end;
    const char *word; /* the latest: a name or a parenthesis */
    size_t length;
} script;

/* False at the end. */
bool script_next_word(script *self);
bool script_word_is(const script *self, const char *word);

#endif
