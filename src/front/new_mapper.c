/* Makes a mapper. This is the one place where the core meets the tools that a user has chosen. */
#include "base/options.h"
#include "tools/tools.h"

enum { MAPPER_FLAGS = JITMEM_ALLOW_WX | JITMEM_REQUIRE_NAME | JITMEM_NO_CACHE | JM_TOOL_FLAGS };

int jitmem_mapper_new(const char *name, const jitmem_mapper_options *options,
                      jitmem_mapper **mapper)
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return jm_fail_null("mapper");
    *mapper = NULL;
    jitmem_mapper_options own;
    int error = jm_read_options(&own, sizeof own, options);
    if (!error)
        error = jm_check_flags(own.flags, MAPPER_FLAGS, "mapper flags");
    if (!error)
        error = jm_tools_choose(&own.flags);
    if (!error)
        error = jm_mapper_learn_policy(own.flags & JM_TOOL_FLAGS);
    if (error)
        return error;
    const jm_needs needs = jm_tools_start(own.flags);
    error = jm_mapper_new(name, &own, &needs, mapper);
    if (!error)
        jm_tools_begin(*mapper);
    return error;
}
