/* The shm backend under a name of its own, so that one program can hold every backend. */
#define jm_backend_get test_backend_shm
#include "posix/shm.c" // NOLINT(bugprone-suspicious-include)
