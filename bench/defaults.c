/* What default objects and links cost. The inputs are the tests' fixtures. */
#include "table.h"

#include "../t/lib/engines.h"

#include <sys/mman.h>

enum { MANY = 10000, FEW = 1000, CALLS = 5000000 };
enum { CHAIN, NEAR_HOST, FREEING };

static jitmem_engine *engines[MANY];
static int data[] = {30, 12};
static const jitmem_binding near[] = {{"first_datum", data}, {"second_datum", data + 1}};

static jitmem_engine *load_alone(const char *name, jitmem_engine_options options)
{
    const jitmem_input input = fixture(name);
    jitmem_engine *engine;
    options.struct_size = sizeof options;
    CHECK_OK(jitmem_engine_load(&input, 1, &options, &engine));
    return engine;
}

typedef struct crowd {
    size_t count;
    unsigned work;
} crowd;

static double crowd_round(void *state)
{
    const crowd *self = state;
    engines[0] = load("provider.o");
    double start = seconds_now();
    for (size_t i = 1; i < self->count; i++)
        engines[i] = self->work == CHAIN
                         ? LOAD("imports.o", .links = &engines[i - 1], .link_count = 1)
                         : load_alone("near.o", OPTIONS(BINDINGS(near)));
    const double loading = seconds_now() - start;
    start = seconds_now();
    for (size_t i = 0; i < self->count; i++)
        jitmem_engine_free(engines[i]);
    return (self->work == FREEING ? seconds_now() - start : loading) / (double)self->count;
}

static double growth(size_t count, unsigned work)
{
    return engine_is_supported() ? times_faster((side){crowd_round, &(crowd){FEW, work}},
                                                (side){crowd_round, &(crowd){count, work}})
                                 : NO_FIGURE;
}

static double call_round(void *function)
{
    const double start = seconds_now();
    for (size_t i = 0; i < CALLS; i++)
        ((int (*)(void))(uintptr_t)function)();
    return seconds_now() - start;
}

static double calls_over(jitmem_engine *ours, jitmem_engine *peer, const char *name)
{
    return times_faster((side){call_round, address_of(peer, name)},
                        (side){call_round, address_of(ours, name)});
}

static double descriptor(size_t size, unsigned variant)
{
    (void)size;
    (void)variant;
    return engine_is_supported()
               ? calls_over(load("tls-descriptors.o"), load("tls-calls.o"), "count")
               : NO_FIGURE;
}

static double moved(size_t gibibytes, unsigned variant)
{
    (void)variant;
    if (!engine_is_supported())
        return NO_FIGURE;
    const size_t size = gibibytes << 30;
    char *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    const jitmem_binding far[] = {{"first_datum", start + size / 2}, {"second_datum", data}};
    return calls_over(LOAD("near.o", BINDINGS(far)), LOAD("near.o", BINDINGS(near)), "add_data");
}

static double static_tls(size_t count, unsigned variant)
{
    (void)variant;
    if (!engine_is_supported())
        return NO_FIGURE;
    const double start = seconds_now();
    for (size_t i = 0; i < count; i++)
        jitmem_engine_free(load("static-tls.o"));
    return (seconds_now() - start) / (double)count * 1e6;
}

static const row rows[] = {
    {"Chain of 10,000 linked engines: time to load one, over that at 1,000", "about 1", growth,
     MANY, CHAIN},
    {"10,000 engines near the host's data, a mapper each: the same", "about 1", growth, MANY,
     NEAR_HOST},
    {"10,000 engines, a mapper each: the same to free one", "about 1", growth, MANY, FREEING},
    {"Thread-local through a descriptor, over __tls_get_addr", "about 1", descriptor, 0, 0},
    {"Function of two moved loads, over one that reaches its data", "", moved, 16, 0},
    {"Object with static TLS: microseconds to load and free", "", static_tls, FEW, 0},
};

BENCH_MAIN(rows)
