/* Reads the ids of processes, from /proc and from the user. */
#include "cli/processes.h"

#include "os/os.h"

#include <stdarg.h>
#include <stdlib.h>

void read_proc(char *text, size_t capacity, const char *path_format, ...)
{
    char path[128] = "/proc/";
    va_list values;
    va_start(values, path_format);
    (void)vsnprintf(path + strlen(path), sizeof path - strlen(path), path_format, values);
    va_end(values);
    jm_read_setting(path, text, capacity);
}

bool process_family(uint32_t thread, uint32_t *process, uint32_t *parent)
{
    char status[512];
    read_proc(status, sizeof status, "%u/status", thread);
    const char *own = strstr(status, "\nTgid:"), *parents = strstr(status, "\nPPid:");
    if (!own || !parents)
        return false;
    *process = (uint32_t)strtoul(strchr(own, ':') + 1, NULL, 10);
    *parent = (uint32_t)strtoul(strchr(parents, ':') + 1, NULL, 10);
    return true;
}

int process_parse(const char *text, uint32_t *process)
{
    if (!*text || strspn(text, "0123456789") != strlen(text) || strlen(text) > 9)
        return usage_error("a process id is one number, and not", text);
    *process = (uint32_t)strtoul(text, NULL, 10);
    process_family(*process, process, &(uint32_t){0});
    return EXIT_SUCCESS;
}

void process_list_add(process_list *list, uint32_t process)
{
    list->ids = grow(list->ids, list->count, sizeof process);
    list->ids[list->count++] = process;
}

bool process_list_has(const process_list *list, uint32_t process)
{
    for (size_t index = 0; index < list->count; index++)
        if (list->ids[index] == process)
            return true;
    return false;
}
