/*
 * The whole library as one translation unit, for a project that takes it with it:
 *
 *     cc -c -Iinclude -Isrc src/jitmem.c
 *
 * JITMEM_CORE_ONLY leaves out the engine, the tools and the frames. JITMEM_BACKEND_MEMFD,
 * JITMEM_BACKEND_SHM and JITMEM_BACKEND_ANON choose a backend. docs/building.md says more.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1
#endif
#define _DARWIN_C_SOURCE 1
#define _NETBSD_SOURCE 1
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif

/* The copy belongs to the program or the library that holds it. */
#ifndef JITMEM_API
#define JITMEM_API __attribute__((visibility("hidden")))
#endif

#if (defined __x86_64__ || defined __i386__) && defined __ELF__
#define HAVE_CPU_MODEL 1
#endif

#if defined JITMEM_BACKEND_MEMFD + defined JITMEM_BACKEND_SHM + defined JITMEM_BACKEND_ANON > 1
#error "define only one of JITMEM_BACKEND_MEMFD, JITMEM_BACKEND_SHM and JITMEM_BACKEND_ANON"
#endif

#include <errno.h>
#include <jitmem.h>
#include <jitmem/image.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/types.h>

/* All that the internal headers declare is hidden too. They include no others than those above. */
#pragma GCC visibility push(hidden)
#include "base/bytes.h"
#include "base/elf.h"
#include "base/options.h"
#include "base/text.h"
#include "code/banks.h"
#include "code/find.h"
#include "mapper/internal.h"
#include "pool/shards.h"
#include "tools/tools.h"
#ifndef JITMEM_CORE_ONLY
#include "dwarf/programs.h"
#include "engine/arch/x86_64_decode.h"
#include "engine/link/link.h"
#include "engine/result.h"
#include "frames/chunks.h"
#include "frames/details.h"
#include "frames/groups.h"
#include "frames/libunwind.h"
#include "linkers/details.h"
#include "linkers/reserve.h"
#include "tools/journal/entry.h"
#include "tools/journal/file.h"
#include "tools/journal/journal.h"
#include "tools/object.h"
#include "tools/perf/owners.h"
#include "tools/perf/places.h"
#include "tools/perf/search.h"
#endif
#pragma GCC visibility pop

/* NOLINTBEGIN(bugprone-suspicious-include) */

/* Without a macro, this is the choice that configure makes. */
#if defined JITMEM_BACKEND_MEMFD
#include "linux/memfd.c"
#elif defined JITMEM_BACKEND_SHM
#include "posix/shm.c"
#elif defined JITMEM_BACKEND_ANON || defined __APPLE__
#include "fallback/anon.c"
#elif defined MFD_CLOEXEC && !defined __NetBSD__
#include "linux/memfd.c"
#else
#include "posix/shm.c"
#endif

#include "arch/instructions.c"
#include "base/bytes.c"
#include "base/error.c"
#include "base/options.c"
#include "base/sort.c"
#include "base/text.c"
#include "base/tree.c"
#include "buffers/buffers.c"
#include "code/banks.c"
#include "code/code.c"
#include "code/find.c"
#include "code/index.c"
#include "code/readers.c"
#include "code/root.c"
#include "code/slabs.c"
#include "front/new_mapper.c"
#include "mapper/adopted.c"
#include "mapper/arenas.c"
#include "mapper/blocks.c"
#include "mapper/cache.c"
#include "mapper/descriptors.c"
#include "mapper/discard.c"
#include "mapper/dual.c"
#include "mapper/edit.c"
#include "mapper/errors.c"
#include "mapper/fork.c"
#include "mapper/lookup.c"
#include "mapper/mapper.c"
#include "mapper/names.c"
#include "mapper/pagemap.c"
#include "mapper/place.c"
#include "mapper/protect.c"
#include "mapper/replace.c"
#include "mapper/sharers.c"
#include "mapper/sources.c"
#include "mapper/sparse.c"
#include "mapper/teardown.c"
#include "mapper/trial.c"
#include "mapper/zeros.c"
#include "os/diagnose.c"
#include "os/file.c"
#include "os/heap.c"
#include "os/layout.c"
#include "os/lock.c"
#include "os/memory.c"
#include "os/process.c"
#include "os/shared.c"
#include "os/signals.c"
#include "os/signing.c"
#include "os/unmap.c"
#include "pool/allocate.c"
#include "pool/cache.c"
#include "pool/chunks.c"
#include "pool/fork.c"
#include "pool/functions.c"
#include "pool/memory.c"
#include "pool/pool.c"
#include "pool/purge.c"
#include "pool/room.c"
#include "pool/runs.c"
#include "pool/shards.c"
#include "pool/space.c"
#include "pool/spans.c"
#include "pool/storage/choose.c"
#include "pool/storage/dual.c"
#include "pool/storage/flip.c"
#include "pool/storage/jit.c"
#include "pool/storage/plain.c"
#include "pool/storage/replace.c"

#ifdef JITMEM_CORE_ONLY
#include "front/core_only.c"
#else
#include "dwarf/frames.c"
#include "dwarf/lines.c"
#include "dwarf/programs.c"
#include "dwarf/rules.c"
#include "engine/arch/aarch64.c"
#include "engine/arch/aarch64_atomics.c"
#include "engine/arch/aarch64_tls.c"
#include "engine/arch/arch.c"
#include "engine/arch/riscv64.c"
#include "engine/arch/riscv64_millicode.c"
#include "engine/arch/riscv64_prepare.c"
#include "engine/arch/x86_64.c"
#include "engine/arch/x86_64_decode.c"
#include "engine/arch/x86_64_move.c"
#include "engine/arch/x86_64_tls.c"
#include "engine/engine.c"
#include "engine/image.c"
#include "engine/link/archive.c"
#include "engine/link/debugger.c"
#include "engine/link/exports.c"
#include "engine/link/frames.c"
#include "engine/link/got.c"
#include "engine/link/imports.c"
#include "engine/link/inputs.c"
#include "engine/link/lines.c"
#include "engine/link/moves.c"
#include "engine/link/names.c"
#include "engine/link/object.c"
#include "engine/link/pieces.c"
#include "engine/link/reach.c"
#include "engine/link/rela.c"
#include "engine/link/relocate.c"
#include "engine/link/scratch.c"
#include "engine/link/sections.c"
#include "engine/link/startup.c"
#include "engine/link/symbols.c"
#include "engine/link/table.c"
#include "engine/link/versions.c"
#include "engine/links.c"
#include "engine/runtime/crt.c"
#include "engine/runtime/dynamic.c"
#include "engine/runtime/exits.c"
#include "engine/runtime/features.c"
#include "engine/runtime/floats.c"
#include "engine/runtime/forks.c"
#include "engine/runtime/lifetime.c"
#include "engine/runtime/rooms.c"
#include "engine/runtime/shim.c"
#include "engine/runtime/symbols.c"
#include "engine/runtime/threads.c"
#include "engine/runtime/tls.c"
#include "frames/chunks.c"
#include "frames/describe.c"
#include "frames/details.c"
#include "frames/groups.c"
#include "frames/libgcc.c"
#include "frames/libunwind.c"
#include "frames/listener.c"
#include "frames/unwind.c"
#include "frames/unwinder.c"
#include "linkers/details.c"
#include "linkers/image.c"
#include "linkers/reserve.c"
#include "linkers/rtdyld.c"
#include "os/dynamic.c"
#include "os/hardware.c"
#include "os/libraries.c"
#include "os/output.c"
#include "tools/directory.c"
#include "tools/elf.c"
#include "tools/gdb.c"
#include "tools/jitdump.c"
#include "tools/journal/entry.c"
#include "tools/journal/file.c"
#include "tools/journal/journal.c"
#include "tools/object.c"
#include "tools/output.c"
#include "tools/perf/file.c"
#include "tools/perf/owners.c"
#include "tools/perf/pages.c"
#include "tools/perf/perf.c"
#include "tools/perf/places.c"
#include "tools/perf/search.c"
#include "tools/perf/window.c"
#include "tools/perfmap.c"
#include "tools/tools.c"
#endif

/* NOLINTEND(bugprone-suspicious-include) */
