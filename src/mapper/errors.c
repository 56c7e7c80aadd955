/* The words for each of the mapper's failures. */
#include "mapper/internal.h"

#include <inttypes.h>

const char *jm_why_no_name(const jitmem_mapper *mapper, int error)
{
    const char *policy = error == -EACCES ? jm_why_no_code_in_files() : NULL;
    switch (-error) {
    case EACCES:
        return policy ? policy : mapper->backend->why_refused;
    case ENOENT:
    case ENOSYS:
    case ENOTSUP:
    case EPERM:
    case EROFS:
        return mapper->backend->why_refused;
    default:
        return jm_why_no_file(error);
    }
}

const char *jm_why_no_dual(const jitmem_mapper *mapper, int error)
{
    if (error == -ESTALE)
        return "there is no second view, or old code goes on running after a write through it, as "
               "in valgrind and qemu-user; change code through a pool's own calls, or "
               "jitmem_protect";
    if (jm_is_refusal(error) && !mapper->backend->open)
        return jm_why_no_exec();
    return jm_why_no_name(mapper, error);
}

int jm_fail_shared_pages(const jitmem_mapper *mapper, int error)
{
    return jm_fail(error, "cannot get shared pages for the pool of \"%s\": %s", mapper->name,
                   jm_why_no_dual(mapper, error));
}

int jm_fail_mapping(const jitmem_mapper *mapper, int error, const char *verb, size_t size,
                    int copy_error)
{
    const char *why = jm_is_refusal(error) ? jm_why_no_exec()
                      : error == -ENOMEM   ? jm_why_no_memory()
                                           : strerror(-error);
    /* With room, the copy would have got round the policy. */
    return jm_fail(copy_error == -ENOMEM ? copy_error : error,
                   "cannot %s %zu bytes of \"%s\": %s%s%s", verb, size, mapper->name, why,
                   copy_error ? "; running a copy from a file would avoid that, but " : "",
                   copy_error ? jm_why_no_name(mapper, copy_error) : "");
}

int jm_fail_allocation(const jitmem_mapper *mapper, const jm_request *request, int error)
{
    if (error == JM_OVER_LIMIT)
        return jm_fail(-ENOMEM,
                       "%zu more bytes would pass the limit of %zu bytes of mapper \"%s\"; release "
                       "some or raise the limit",
                       request->size, mapper->limit, mapper->name);
    if (error == request->name_error && request->has_view)
        return jm_fail(error, "cannot give %zu bytes of \"%s\" a write view: %s", request->size,
                       mapper->name, jm_why_no_name(mapper, error));
    if (error == request->name_error && request->is_dual)
        return jm_fail_shared_pages(mapper, error);
    if (error == request->name_error && (mapper->flags & JITMEM_REQUIRE_NAME))
        return jm_fail(error, "cannot give memory the name \"%s\": %s", mapper->name,
                       jm_why_no_name(mapper, error));
    if (error == JM_OUT_OF_REACH)
        return jm_fail(-ENOMEM,
                       "no %zu free bytes lie within reach (%zu bytes) of anchor 0x%" PRIxPTR
                       "; release blocks or widen the reach",
                       request->size, mapper->reach, mapper->anchor);
    return jm_fail_mapping(mapper, error, "allocate", request->size, 0);
}
