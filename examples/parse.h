/* Turns an arithmetic expression in x into machine code. */
#ifndef EXAMPLES_PARSE_H
#define EXAMPLES_PARSE_H

#include "emit.h"

#include <stdbool.h>

struct syntax_error {
    const char *cause;
    const char *at; /* the rest of the text, from where it went wrong */
};

/* Appends a whole function to code, or fills error and returns false. */
bool parse(const char *text, const struct emitter *emitter, struct code *code,
           struct syntax_error *error);

#endif
