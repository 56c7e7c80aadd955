/* The steps of main.c on engines. These load sound fixtures, so their code is run. */
#include "calls.h"

enum { UNKNOWN_FLAG = 64, BOUND_VALUE = 77 };

typedef struct model_engine {
    jitmem_engine *handle;
    tenancy home;
    unsigned flags;
    int variable, counter, step; /* those of parts.c and tls.c */
    int imported;
} model_engine;

/* More than the four that get a block each. */
static model_engine engines[10];
USED_WHILE(engines, handle)

static int bound(void)
{
    return BOUND_VALUE;
}

static void free_engine(model_engine *self)
{
    jitmem_engine_free(self->handle);
    move_out(&self->home);
    *self = (model_engine){0};
}

/* Spoils the call in one way at most, and returns the error that is due. */
static int spoil(jitmem_input *inputs, jitmem_engine_options *options)
{
    static const char *const absent[] = {"absent"}, *const datum[] = {"datum"};
    switch (choose(32)) {
    case 31:
        options->flags |= UNKNOWN_FLAG;
        return -EINVAL;
    case 30:
        options->resolver_count = 1;
        return -EINVAL;
    case 29:
        options->exported = absent;
        return -ENOENT;
    case 28: /* found out only once the image has its memory */
        options->exported = datum;
        return -ENOEXEC;
    case 27:
        inputs[1] = inputs[0];
        return -EEXIST;
    case 26:
        inputs[1].size /= 2;
        return -ENOEXEC;
    default:
        return 0;
    }
}

void step_load(void)
{
    static const char *const exported[] = {"add"};
    static const jitmem_binding bindings[] = {{"imported", (void *)bound}};
    model_engine *self = PICK_FREE(engines);
    model_mapper *mapper = pick_mapper();
    free_engine(self);
    if (rarely())
        return;
    const bool has_provider = choose(2);
    jitmem_input inputs[] = {fixture("parts.o"), fixture("tls.o"), fixture("imports.o"),
                             fixture(has_provider ? "library.a" : "packed.o")};
    jitmem_engine_options options = {.struct_size = sizeof options,
                                     .mapper = mapper->handle,
                                     BINDINGS(bindings),
                                     EXPORTED(exported)};
    options.flags =
        choose_flags(JITMEM_ENGINE_LINK_ONLY | JITMEM_ENGINE_NO_UNWIND | JITMEM_ENGINE_KEEP_INPUTS);
    options.flags |= rarely() ? JITMEM_TOOL_GDB : 0;
    /* A link outlives its handle, which the model of a shared mapper would not know. */
    const model_engine *linked = PICK_USED(engines);
    options.links = &linked->handle;
    options.link_count =
        linked->handle && !linked->home.mapper && !(linked->flags & JITMEM_ENGINE_LINK_ONLY);
    inputs[0].name = MAPPER_NAME;
    int expected = spoil(inputs, &options);
    const int result = jitmem_engine_load(inputs, COUNT(inputs), &options, &self->handle);
    if (result == -ENOMEM && options.exported != exported)
        expected = 0;
    if (EXPECT_WITHIN(mapper->options, result, expected))
        *self = (model_engine){.handle = self->handle,
                               .home = mapper->handle ? move_in(mapper) : (tenancy){0},
                               .flags = options.flags,
                               .variable = 100,
                               .counter = 10,
                               .imported = has_provider ? 1 : BOUND_VALUE};
    CHECK_INT(self->handle != NULL, result == 0);
}

void step_use_engine(void)
{
    model_engine *self = PICK_USED(engines);
    void *address = engines;
    jitmem_input kept;
    const int missing = self->handle ? -ENOENT : -EINVAL;
    EXPECT(jitmem_engine_lookup(self->handle, "local", &address), missing);
    CHECK_POINTER(address, NULL);
    if (EXPECT(jitmem_engine_input(self->handle, 1, &kept),
               self->flags & JITMEM_ENGINE_KEEP_INPUTS ? 0 : missing))
        CHECK_SIZE(kept.size, fixture("tls.o").size);
    CHECK(!jitmem_engine_exported(self->handle, 1));
    if (!self->handle)
        return;
    CHECK_INT(call(self->handle, "advance"), ++self->variable);
    CHECK_INT(call(self->handle, "count"), self->counter += ++self->step);
    int operand = fresh_value(), sum = 0;
    jitmem_engine_exported(self->handle, 0)((void *[]){&operand, &operand, &sum});
    CHECK_INT(sum, operand + operand);
}

void check_engines(void)
{
    for (const model_engine *self = engines; self < engines + COUNT(engines); self++) {
        if (!self->handle)
            continue;
        int *variable = address_of(self->handle, "variable");
        check_reach(&self->home.options, variable, sizeof *variable);
        CHECK_INT(*variable, self->variable);
        CHECK_FILLED(address_of(self->handle, "zeros"), 16 * sizeof(int), 0);
        CHECK_INT(*(int *)address_of(self->handle, "counter"), self->counter);
        CHECK_INT(call(self->handle, "call_imported"), self->imported);
    }
}

void free_engines(void)
{
    for (size_t i = 0; i < COUNT(engines); i++)
        free_engine(&engines[i]);
}
