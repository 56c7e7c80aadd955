/* The engine against LLVM and libtcc on whole libraries, from load to the first call's return. */
#include "loader.h"

#include <dlfcn.h>

enum { ZLIB, SQLITE };
enum { OWN_MAPPER = 1, FROM_FILE = 2, CALL_UNTIMED = 4 };

/* NULL where the static library is not installed. */
static const char *const paths[SQLITE + 1] = {
#ifdef HAVE_ZLIB_ARCHIVE
    "bench/zlib.o",
#else
    NULL,
#endif
#ifdef HAVE_SQLITE_ARCHIVE
    "bench/sqlite.o",
#endif
};

typedef struct job {
    loader loader;
    jitmem_input input;
    unsigned variant;
} job;

static double load_once(const job *self)
{
    const double start = seconds_now();
    const jitmem_input input =
        self->variant & FROM_FILE ? map_input(self->input.name) : self->input;
    const loaded code = self->loader.load(self->loader.shared, &input);
    if (self->variant & FROM_FILE)
        unmap_input(input);
    const double linked = seconds_now();
    call_and_check(code);
    const double end = self->variant & CALL_UNTIMED ? linked : seconds_now();
    self->loader.unload(code.handle);
    return end - start;
}

static double load_round(void *state)
{
    const job *self = state;
    double seconds = 0;
    for (size_t count = 4 * MIB / self->input.size + 4; count > 0; count--)
        seconds += load_once(self);
    return seconds;
}

static double against(loader (*new_peer)(jitmem_input), size_t library, unsigned variant)
{
    if (!new_peer || !paths[library] || !engine_is_supported())
        return NO_FIGURE;
    /* SQLite imports from it. Where there is no such file, libc has those functions. */
    (void)dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
    const jitmem_input input = map_input(paths[library]);
    job ours = {engine_loader(variant & OWN_MAPPER ? NULL : new_mapper()), input, variant};
    job peer = {new_peer(input), input, variant & CALL_UNTIMED};
    return times_faster((side){load_round, &ours}, (side){load_round, &peer});
}

#ifdef HAVE_LLJIT
/* The best of as many loads as fit in a moment: JITLink takes seconds for one of SQLite. */
static double trial(const job *self)
{
    const double end = seconds_now() + 0.1;
    double best = load_once(self);
    while (seconds_now() < end) {
        const double seconds = load_once(self);
        best = seconds < best ? seconds : best;
    }
    return best;
}

static loader faster_linker(jitmem_input input)
{
    const job jitlink = {jitlink_loader(), input, 0};
    const job runtimedyld = {runtimedyld_loader(), input, 0};
    return trial(&jitlink) < trial(&runtimedyld) ? jitlink.loader : runtimedyld.loader;
}
#else
#define faster_linker NULL
#endif

#ifdef HAVE_LIBTCC
static loader only_libtcc(jitmem_input input)
{
    (void)input;
    return libtcc_loader();
}
#else
#define only_libtcc NULL
#endif

static double llvm(size_t library, unsigned variant)
{
    return against(faster_linker, library, variant);
}

static double libtcc(size_t library, unsigned variant)
{
    return against(only_libtcc, library, variant);
}

static const row rows[] = {
    {"Load zlib and call: times faster than LLVM's faster linker", ">= 4", llvm, ZLIB, 0},
    {"Load zlib against LLVM, own mapper", ">= 4", llvm, ZLIB, OWN_MAPPER},
    {"Load zlib against LLVM, call not timed", "", llvm, ZLIB, CALL_UNTIMED},
    {"Load zlib and call: times faster than libtcc", ">= 1.5", libtcc, ZLIB, 0},
    {"Load zlib against libtcc, own mapper", ">= 1.5", libtcc, ZLIB, OWN_MAPPER},
    {"Load zlib against libtcc, both from a file", "", libtcc, ZLIB, FROM_FILE},
    {"Load SQLite and call: times faster than LLVM's faster linker", ">= 8", llvm, SQLITE, 0},
    {"Load SQLite against LLVM, own mapper", ">= 8", llvm, SQLITE, OWN_MAPPER},
    {"Load SQLite and call: times faster than libtcc", ">= 1.5", libtcc, SQLITE, 0},
    {"Load SQLite against libtcc, own mapper", ">= 1.5", libtcc, SQLITE, OWN_MAPPER},
    {"Load SQLite against libtcc, both from a file", "", libtcc, SQLITE, FROM_FILE},
};

BENCH_MAIN(rows)
