/* libtcc as a loader of objects. A state can be relocated only once, so each load has its own. */
#include "loader.h"

#include <libtcc.h>

static int relocate(TCCState *state)
{
#ifdef TCC_RELOCATE_AUTO
    return tcc_relocate(state, TCC_RELOCATE_AUTO);
#else
    return tcc_relocate(state);
#endif
}

static loaded load(void *shared, const jitmem_input *input)
{
    (void)shared;
    TCCState *state = tcc_new();
    CHECK(state);
    CHECK_INT(tcc_set_output_type(state, TCC_OUTPUT_MEMORY), 0);
    CHECK_INT(tcc_add_file(state, input->name), 0);
    CHECK_INT(relocate(state), 0);
    return (loaded){state, tcc_get_symbol(state, ENTRY)};
}

static void unload(void *state)
{
    tcc_delete(state);
}

loader libtcc_loader(void)
{
    return (loader){load, unload, NULL};
}
