/*
 * Shorthands for the tests of the engine. The fixtures come from t/fixtures/api, and whatever uses
 * one skips the case where there is no engine.
 */
#ifndef TEST_ENGINES_H
#define TEST_ENGINES_H

#include "test.h"

/* The variants of a suite whose engines get a block each, and then shared pages. */
extern const test_variant placements[2];

bool in_shared_pages(void);
bool engine_is_supported(void);

/* Whether this program is linked statically, so that dlsym finds nothing in it. */
bool host_is_static(void);

/* Skips the case, for this reason, where the file of the process's unwinder has this name. */
void skip_with_unwinder(const char *name, const char *reason);

/* Skips the case where the engine can get no static TLS. */
void need_static_tls(void);

/* The contents of a fixture, which last as long as the case. Skips if it could not be built. */
jitmem_input fixture(const char *name);

/* The same file through dlopen. */
void *open_fixture(const char *name);

/* A resolver whose context is a handle from dlopen. */
void *resolve_in_library(void *library, const char *name);

/* The mapper of engines whose options name none. To set it, call use_mapper before all else. */
jitmem_mapper *case_mapper(void);
void use_mapper(jitmem_mapper *mapper);

/* Frees engine, which is the last one or NULL, and checks that the mapper has everything back. */
void finish(jitmem_engine *engine);

/* Loads into the case's mapper, and checks that there is an engine exactly if that worked. */
int try_inputs(const jitmem_input *inputs, size_t count, jitmem_engine_options options,
               jitmem_engine **engine);

/* names are fixtures, with spaces between. The macros take fields of the options. */
#define OPTIONS(...) ((jitmem_engine_options){__VA_ARGS__})
#define LOAD(names, ...) load_with(names, OPTIONS(__VA_ARGS__))
#define LOAD_RESULT(names, ...) load_result(names, OPTIONS(__VA_ARGS__))
#define BINDINGS(table) .bindings = (table), .binding_count = COUNT(table)
#define RESOLVERS(table) .resolvers = (table), .resolver_count = COUNT(table)
#define EXPORTED(table) .exported = (table), .exported_count = COUNT(table)
#define REQUIRED(table) .required = (table), .required_count = COUNT(table)
jitmem_engine *load(const char *names);
jitmem_engine *load_with(const char *names, jitmem_engine_options options);
int load_result(const char *names, jitmem_engine_options options); /* keeps no engine */

bool defines(jitmem_engine *engine, const char *name);
void *address_of(jitmem_engine *engine, const char *name);

/* Calls int name(void). */
int call(jitmem_engine *engine, const char *name);

/* Checks that the latest failure's message has each of the parts. */
#define CHECK_MESSAGE(...)                                                                         \
    check_message(__FILE__, __LINE__, (const char *const[]){__VA_ARGS__, NULL})
void check_message(const char *file, int line, const char *const *parts);

/* Fixtures write notes to standard output. take_notes gives those since the last time. */
void capture_notes(void);
const char *take_notes(void);

/* Runs function on count threads at once, and waits. Each gets a pointer to its index. */
void run_threads(size_t count, void *(*function)(void *index));

#endif
