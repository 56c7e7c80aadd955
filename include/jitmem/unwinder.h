/*
 * Lets the shared library reach an unwinder that is linked into the program, as with
 * -static-libgcc. <jitmem.h> includes this, and there is nothing to call. See
 * jitmem-frames(7).
 */
#ifndef JITMEM_UNWINDER_H
#define JITMEM_UNWINDER_H

#include <jitmem/base.h>

#if defined __GNUC__ && defined __ELF__

#ifdef __cplusplus
extern "C" {
#endif

extern void (*jitmem_host_unwinder[5])(void) __attribute__((weak)) JITMEM_EXPORTED;

/* A shared library that defined the table could not be unloaded, so it does so only on request. */
#if (!defined __PIC__ || defined __PIE__ || defined JITMEM_SHARE_UNWINDER) &&                      \
    !defined JITMEM_CORE_ONLY
static void jitmem_add_table(void) __attribute__((weakref("__register_frame")));
static void jitmem_remove_table(void) __attribute__((weakref("__deregister_frame")));
static void jitmem_find_entry(void) __attribute__((weakref("_Unwind_Find_FDE")));
static void jitmem_add_object(void) __attribute__((weakref("__register_frame_info")));
static void jitmem_remove_object(void) __attribute__((weakref("__deregister_frame_info")));

/* NOLINTNEXTLINE(misc-definitions-in-headers) */
void (*jitmem_host_unwinder[5])(void) = {jitmem_add_table, jitmem_remove_table, jitmem_find_entry,
                                         jitmem_add_object, jitmem_remove_object};
#endif

#ifdef __cplusplus
}
#endif

#endif

#endif
