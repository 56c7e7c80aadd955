/* The library's calls on the system, with stand-ins. Linked first, it displaces the real ones. */
#ifdef __linux__
#include "redirect.h"
#endif

// NOLINTBEGIN(bugprone-suspicious-include)
#include "engine/runtime/crt.c"
#include "os/diagnose.c"
#include "os/file.c"
#include "os/heap.c"
#include "os/layout.c"
#include "os/memory.c"
#include "os/output.c"
#include "os/shared.c"
#include "os/unmap.c"

#define jm_backend_get test_backend_memfd
#ifdef CAN_BUILD_MEMFD
#include "linux/memfd.c"
#endif
#undef jm_backend_get

#define jm_backend_get test_backend_shm
#ifdef CAN_BUILD_SHM
#include "posix/shm.c"
#endif
// NOLINTEND(bugprone-suspicious-include)
