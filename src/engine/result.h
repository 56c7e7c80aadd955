/* What a failed load leaves in the caller's variable. libjitmem-llvm uses this too. */
#ifndef JM_ENGINE_RESULT_H
#define JM_ENGINE_RESULT_H

#include <jitmem/engine.h>
#include <stdbool.h>

/*
 * Whether the variable for the result is also an input of the load. It may then hold the caller's
 * only handle, which a failure must not clear. The options need not have passed their checks.
 */
static inline bool jm_options_point_to(const jitmem_engine_options *options,
                                       jitmem_engine *const *variable)
{
    if (options->links == variable)
        return true;
    for (size_t index = 0; options->links && index < options->link_count; index++)
        if (&options->links[index] == variable)
            return true;
    for (size_t index = 0; options->resolvers && index < options->resolver_count; index++)
        if (options->resolvers[index].context == variable)
            return true;
    for (size_t index = 0; options->bindings && index < options->binding_count; index++)
        if (options->bindings[index].address == variable)
            return true;
    return false;
}

#endif
