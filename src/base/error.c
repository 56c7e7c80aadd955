/* The thread's error text, and the library's version. */
#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define QUOTE(number) #number
#define DOTTED(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

static _Thread_local char last_error[JM_ERROR_SIZE];
static _Thread_local bool is_muted;

const char *jitmem_last_error(void)
{
    return last_error;
}

const char *jitmem_version(void)
{
    return DOTTED(JITMEM_VERSION_MAJOR, JITMEM_VERSION_MINOR, JITMEM_VERSION_PATCH);
}

bool jm_mute_errors(bool muted)
{
    bool was_muted = is_muted;
    is_muted = muted;
    return was_muted;
}

void jm_set_fixed_error(const char *text)
{
    if (!is_muted)
        memcpy(last_error, text, strlen(text) + 1);
}

void jitmem_set_error(const char *format, ...)
{
    JM_KEEP_ERRNO;
    if (is_muted)
        return;
    /* Formatted apart, because an argument may be the previous text. */
    char text[JM_ERROR_SIZE + JM_LONGEST_CHARACTER];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    jm_text_clean(last_error, sizeof last_error, text, "");
}
