/* Environment variables, which a set-uid program must not take from its caller. */
#include "os/os.h"

#include <stdlib.h>
#include <unistd.h>

const char *jm_environment(const char *variable)
{
#if defined HAVE_SECURE_GETENV
    return secure_getenv(variable);
#elif defined HAVE_ISSETUGID
    return issetugid() ? NULL : getenv(variable);
#else
    return getuid() != geteuid() || getgid() != getegid() ? NULL : getenv(variable);
#endif
}
