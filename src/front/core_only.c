/* Takes the place of the tools and the frames in a build without them, and refuses what they do. */
#include "base/options.h"
#include "base/text.h"
#include "pool/private.h"
#include "tools/tools.h"

static int fail_core_only(const char *wanted)
{
    return jm_fail(-ENOTSUP,
                   "%s, but this copy of jitmem has only the core; build it without "
                   "JITMEM_CORE_ONLY and --enable-core-only",
                   wanted);
}

int jm_tools_choose(unsigned *flags) /* NOLINT(readability-non-const-parameter) */
{
    const char *words = jm_environment("JITMEM_TOOLS");
    jm_word word;
    if (words && jm_text_next_word(&words, &word))
        return fail_core_only("JITMEM_TOOLS asks for a tool");
    return *flags & JM_TOOL_FLAGS ? fail_core_only("the mapper's flags ask for a tool") : 0;
}

jm_needs jm_tools_start(unsigned flags)
{
    (void)flags;
    return (jm_needs){0};
}

void jm_tools_begin(jitmem_mapper *mapper)
{
    (void)mapper;
}

static int read_only_name(const jitmem_code_details *details, const char **symbol)
{
    jitmem_code_details own;
    int error = jm_read_options(&own, sizeof own, details);
    *symbol = own.symbol;
    bool has_frame = own.cfi || own.cfi_size || own.steps || own.step_count;
    if (!error && (has_frame || own.lines || own.line_count))
        return fail_core_only("the details have a frame or lines");
    return error;
}

int jitmem_describe_code(jitmem_mapper *mapper, jitmem_block range,
                         const jitmem_code_details *details)
{
    const char *symbol;
    int error = read_only_name(details, &symbol);
    return error ? error : jitmem_name_code(mapper, range, symbol);
}

int jitmem_pool_commit_with(jitmem_pool *pool, jitmem_span *span, size_t used,
                            const jitmem_code_details *details)
{
    const char *symbol;
    int error = read_only_name(details, &symbol);
    return error ? error : jitmem_pool_commit(pool, span, used, symbol);
}

int jitmem_pool_add_with(jitmem_pool *pool, const void *code, size_t size,
                         const jitmem_code_details *details, void **exec)
{
    const char *symbol;
    int error = read_only_name(details, &symbol);
    if (error && exec)
        *exec = NULL;
    return error ? error : jitmem_pool_add(pool, code, size, symbol, exec);
}
