/* The memfd backend under a name of its own, so that one program can hold every backend. */
#define jm_backend_get test_backend_memfd
#include "linux/memfd.c" // NOLINT(bugprone-suspicious-include)
