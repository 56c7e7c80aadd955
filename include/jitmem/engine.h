/*
 * The engine: loads ELF relocatable objects and archives into a mapper's memory.
 * Loading an object runs its code with all the rights of the process: load only what you trust.
 */
#ifndef JITMEM_ENGINE_H
#define JITMEM_ENGINE_H

#include <jitmem/mapper.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct jitmem_engine jitmem_engine;

/* An object or an archive, at any alignment. name is for messages, and may be NULL. */
typedef struct jitmem_input {
    const char *name;
    const void *data;
    size_t size;
} jitmem_input;

typedef struct jitmem_binding {
    const char *name;
    void *address;
} jitmem_binding;

/* resolve returns the address of an import, or NULL. It is called only during the load. */
typedef struct jitmem_resolver {
    void *(*resolve)(void *context, const char *name);
    void *context;
} jitmem_resolver;

/* What XLA puts before the name of a packed function, and our default. */
#define JITMEM_EXPORT_PREFIX "__xla__"

/* args[i] points at argument i. */
typedef void (*jitmem_packed_fn)(void **args);

/* Flags of an engine; <jitmem/symbols.h> has more. */

/* Run none of the inputs' code, and register none of it. */
#define JITMEM_ENGINE_LINK_ONLY 0x100000U
/* Do not look for imports in the process. */
#define JITMEM_ENGINE_NO_PROCESS 0x200000U
/* Exceptions and backtraces need not pass through the code. */
#define JITMEM_ENGINE_NO_UNWIND 0x400000U
/* Keep a copy for jitmem_engine_input. */
#define JITMEM_ENGINE_KEEP_INPUTS 0x800000U
/* Load every member, needed or not. */
#define JITMEM_ENGINE_WHOLE_ARCHIVES 0x1000000U

/* Names are looked for in the inputs, bindings, links, resolvers and process, in that order. */
typedef struct jitmem_engine_options {
    size_t struct_size;
    unsigned flags;
    jitmem_mapper *mapper;          /* NULL: a mapper of its own, named after the first input */
    const jitmem_binding *bindings; /* the first of equal names wins */
    size_t binding_count;
    const char *const *exported; /* packed functions, by ordinal */
    size_t exported_count;
    const char *export_prefix;        /* of the exported symbols; NULL is "__xla__" */
    const jitmem_resolver *resolvers; /* asked in order */
    size_t resolver_count;
    const char *const *required; /* symbols that the inputs must define; they pull in members */
    size_t required_count;
    char **arguments; /* the argv that constructors get, ending in NULL; NULL is an empty one */
    jitmem_engine *const *links; /* their symbols serve imports, and replace weak definitions */
    size_t link_count;
} jitmem_engine_options;

/* Links the inputs and runs their constructors. */
JITMEM_API int jitmem_engine_load(const jitmem_input *inputs, size_t count,
                                  const jitmem_engine_options *options, jitmem_engine **engine);

/* Finds a global symbol. */
JITMEM_API int jitmem_engine_lookup(jitmem_engine *engine, const char *name, void **address);

/* A packed function, by its ordinal. */
JITMEM_API jitmem_packed_fn jitmem_engine_exported(const jitmem_engine *engine, size_t ordinal);

/* The copy of an input that was kept. */
JITMEM_API int jitmem_engine_input(const jitmem_engine *engine, size_t index, jitmem_input *input);

/* Runs the destructors and returns the memory. */
JITMEM_API void jitmem_engine_free(jitmem_engine *engine);

#ifdef __cplusplus
}
#endif

#endif
