/* Tiny objects: one at a time against dlopen, and many alive on one mapper. */
#include "loader.h"
#include "throw.h"

#include <float.h>

enum { MANY = 10000, FEW = 1000, CYCLES = 1000 };
enum { TINY, STATEFUL };
enum { COST, MAPPINGS };
enum { LOAD, FORWARD, RANDOM };

static const char *const objects[] = {"bench/tiny.o", "bench/stateful.o"};
static const char *const libraries[] = {"bench/tiny.so", "bench/stateful.so"};

typedef struct crowd {
    loader loader;
    jitmem_input input;
    size_t count;
    unsigned timed; /* LOAD, or an order of unloading */
} crowd;

static void *handles[MANY];

static crowd new_crowd(size_t object, size_t count, unsigned timed)
{
    return (crowd){engine_loader(new_mapper()), map_input(objects[object]), count, timed};
}

static void *load_and_call(const crowd *self)
{
    const loaded code = self->loader.load(self->loader.shared, &self->input);
    call_and_check(code);
    return code.handle;
}

static void load_all(const crowd *self)
{
    for (size_t index = 0; index < self->count; index++)
        handles[index] = load_and_call(self);
}

static double cycle_round(void *state)
{
    const crowd *self = state;
    const double start = seconds_now();
    for (size_t index = 0; index < self->count; index++)
        self->loader.unload(load_and_call(self));
    return seconds_now() - start;
}

static double cycle(size_t object, unsigned has_own_mapper)
{
    if (!engine_is_supported())
        return NO_FIGURE;
    crowd ours = new_crowd(object, CYCLES, LOAD);
    if (has_own_mapper)
        ours.loader = engine_loader(NULL);
    crowd peer = {dlopen_loader(), {.name = libraries[object]}, CYCLES, LOAD};
    return times_faster((side){cycle_round, &ours}, (side){cycle_round, &peer});
}

static double memory(size_t object, unsigned figure)
{
    if (!engine_is_supported())
        return NO_FIGURE;
    const crowd self = new_crowd(object, MANY, LOAD);
    const size_t cost = memory_cost(), mappings = mapping_count("");
    load_all(&self);
    if (figure == MAPPINGS)
        return (double)(mapping_count("") - mappings);
    return (double)(memory_cost() - cost) / KIB / MANY;
}

/* Puts the handles in the order in which they are to be unloaded. */
static void arrange(size_t count, unsigned order)
{
    uint64_t seed = 1;
    for (size_t index = 0; index < count && order == RANDOM; index++) {
        const size_t other = random_below(&seed, index + 1);
        void *handle = handles[index];
        handles[index] = handles[other];
        handles[other] = handle;
    }
}

/* Gives the seconds for one object. */
static double crowd_round(void *state)
{
    const crowd *self = state;
    double start = seconds_now();
    load_all(self);
    const double loading = seconds_now() - start;
#ifdef HAVE_EXCEPTIONS
    CHECK_INT(throw_and_catch(1), 1); /* libgcc sorts its tables only once something throws */
#endif
    arrange(self->count, self->timed);
    start = seconds_now();
    for (size_t index = 0; index < self->count; index++)
        self->loader.unload(handles[index]);
    return (self->timed == LOAD ? loading : seconds_now() - start) / (double)self->count;
}

static double growth(size_t object, unsigned timed)
{
    if (!engine_is_supported())
        return NO_FIGURE;
    crowd few = new_crowd(object, FEW, timed), many = new_crowd(object, MANY, timed);
    return times_faster((side){crowd_round, &few}, (side){crowd_round, &many});
}

#ifdef HAVE_EXCEPTIONS
static double fastest_throws(void)
{
    double fastest = DBL_MAX;
    for (int round = 0; round < 20; round++) {
        const double start = seconds_now();
        for (int value = 0; value < 200; value++)
            CHECK_INT(throw_and_catch(value), value);
        const double seconds = seconds_now() - start;
        fastest = seconds < fastest ? seconds : fastest;
    }
    return fastest;
}
#endif

/* The two sides cannot take turns, because libgcc stays slower once it has had any table. */
static double throw_cost(size_t object, unsigned variant)
{
    (void)variant;
#ifdef HAVE_EXCEPTIONS
    if (engine_is_supported()) {
        const double without = fastest_throws();
        const crowd self = new_crowd(object, MANY, LOAD);
        load_all(&self);
        return fastest_throws() / without;
    }
#endif
    (void)object;
    return NO_FIGURE;
}

static const row rows[] = {
    {"Tiny object, load, call and free: times faster than dlopen", ">= 4", cycle, TINY, 0},
    {"Tiny object with data and an import", "", cycle, STATEFUL, 0},
    {"Tiny object against dlopen, own mapper", ">= 1.25", cycle, TINY, true},
    {"10,000 engines: mappings", "<= 100", memory, TINY, MAPPINGS},
    {"10,000 engines: KiB each", "<= 2", memory, TINY, COST},
    {"10,000 engines with data and an import: mappings", "<= 100", memory, STATEFUL, MAPPINGS},
    {"10,000 engines with data and an import: KiB each", "<= 2", memory, STATEFUL, COST},
    {"10,000 engines: time to load one, over that at 1,000", "about 1", growth, TINY, LOAD},
    {"10,000 engines: the same to free one, oldest first", "about 1", growth, TINY, FORWARD},
    {"10,000 engines: the same, in random order", "about 1", growth, TINY, RANDOM},
    {"10,000 engines: time of a C++ throw, over that with none", "", throw_cost, TINY, 0},
};

BENCH_MAIN(rows)
