/* The engine and its peers behind one interface, so that all do the same work on the same input. */
#ifndef BENCH_LOADER_H
#define BENCH_LOADER_H

#include "table.h"

/* Every input defines this function, which adds the numbers from 1 to its argument. */
#define ENTRY "sum_to"

typedef struct loaded {
    void *handle;
    void *entry;
} loaded;

/* shared is what all loads have in common. An input's name is its path. */
typedef struct loader {
    loaded (*load)(void *shared, const jitmem_input *input);
    void (*unload)(void *handle);
    void *shared;
} loader;

/* With NULL, each engine has a mapper of its own. */
loader engine_loader(jitmem_mapper *mapper);

/* The two linkers of LLVM, each in one LLJIT that serves all loads. */
loader jitlink_loader(void);
loader runtimedyld_loader(void);

/* These can read only files, which are in the page cache. */
loader dlopen_loader(void);
loader libtcc_loader(void);

bool engine_is_supported(void);

/* The path is relative to the top of the build tree. */
jitmem_input map_input(const char *path);
void unmap_input(jitmem_input input);

void call_and_check(loaded code);

#endif
