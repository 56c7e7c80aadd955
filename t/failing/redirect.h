/* Sends the calls of the sources that follow to the stand-ins. */
#ifndef FAILING_REDIRECT_H
#define FAILING_REDIRECT_H

#include "calls.h"

#define access(...) failing_access(__VA_ARGS__)
#define __cxa_atexit(...) failing___cxa_atexit(__VA_ARGS__)
#define calloc(...) failing_calloc(__VA_ARGS__)
#define close(...) failing_close(__VA_ARGS__)
#define fallocate(...) failing_fallocate(__VA_ARGS__)
#define fchmod(...) failing_fchmod(__VA_ARGS__)
#define fcntl(file, command, value) failing_fcntl(file, command, (intptr_t)(value))
#define free(...) failing_free(__VA_ARGS__)
#define fstat(...) failing_fstat(__VA_ARGS__)
#define ftruncate(...) failing_ftruncate(__VA_ARGS__)
#define getrlimit(...) failing_getrlimit(__VA_ARGS__)
#define lseek(...) failing_lseek(__VA_ARGS__)
#define madvise(...) failing_madvise(__VA_ARGS__)
#define memfd_create(...) failing_memfd_create(__VA_ARGS__)
#define mkdir(...) failing_mkdir(__VA_ARGS__)
#define mkdtemp(...) failing_mkdtemp(__VA_ARGS__)
#define mmap(...) failing_mmap(__VA_ARGS__)
#define mprotect(...) failing_mprotect(__VA_ARGS__)
#define mremap(...) failing_mremap(__VA_ARGS__)
#define msync(...) failing_msync(__VA_ARGS__)
#define munlock(...) failing_munlock(__VA_ARGS__)
#define munmap(...) failing_munmap(__VA_ARGS__)
#define open(...) failing_open(__VA_ARGS__)
#define posix_fallocate(...) failing_posix_fallocate(__VA_ARGS__)
#define posix_memalign(...) failing_posix_memalign(__VA_ARGS__)
#define pread(...) failing_pread(__VA_ARGS__)
#define pthread_key_create(...) failing_pthread_key_create(__VA_ARGS__)
#define pthread_setspecific(...) failing_pthread_setspecific(__VA_ARGS__)
#define pwrite(...) failing_pwrite(__VA_ARGS__)
#define realpath(...) failing_realpath(__VA_ARGS__)
#define shm_open(...) failing_shm_open(__VA_ARGS__)
#define shm_unlink(...) failing_shm_unlink(__VA_ARGS__)
#define statvfs(...) failing_statvfs(__VA_ARGS__)
#define unlink(...) failing_unlink(__VA_ARGS__)

#endif
