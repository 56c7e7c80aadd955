/* Splits a linker script into words. */
#include "cli/script.h"

#include <ctype.h>
#include <string.h>

static bool is_at(const script *self, const char *text)
{
    return (size_t)(self->end - self->next) >= strlen(text) &&
           memcmp(self->next, text, strlen(text)) == 0;
}

static bool is_gap(char letter)
{
    return isspace((unsigned char)letter) || letter == ',' || letter == ';';
}

static void skip_past(script *self, const char *text)
{
    const char *found = memmem(self->next, (size_t)(self->end - self->next), text, strlen(text));
    self->next = found ? found + strlen(text) : self->end;
}

static void skip_gaps(script *self)
{
    while (self->next < self->end) {
        if (is_at(self, "/*")) {
            self->next += 2;
            skip_past(self, "*/");
        } else if (is_at(self, "#")) {
            skip_past(self, "\n");
        } else if (is_gap(*self->next)) {
            self->next++;
        } else {
            return;
        }
    }
}

static bool is_at_end_of_name(const script *self)
{
    return is_gap(*self->next) || strchr("()", *self->next) || is_at(self, "/*");
}

bool script_next_word(script *self)
{
    skip_gaps(self);
    const bool is_quoted = is_at(self, "\"");
    if (is_quoted)
        self->next++;
    self->word = self->next;
    while (self->next < self->end && (is_quoted ? *self->next != '"' : !is_at_end_of_name(self)))
        self->next++;
    if (!is_quoted && self->next == self->word && self->next < self->end) /* a parenthesis */
        self->next++;
    self->length = (size_t)(self->next - self->word);
    if (is_quoted && self->next < self->end)
        self->next++;
    return self->length > 0;
}

bool script_word_is(const script *self, const char *word)
{
    return self->length == strlen(word) && memcmp(self->word, word, self->length) == 0;
}
