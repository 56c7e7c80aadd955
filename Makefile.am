ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/include -I$(top_srcdir)/src
# Without -fPIC, copy relocations would move some of libc's data into the commands, and the objects
# that they run would reach that only through stubs.
AM_CFLAGS = -Wall -Wextra -fvisibility=hidden -fPIC

CLEANFILES =
EXTRA_DIST = .proverc CONTRIBUTING.md README.md bootstrap docs src/front/core_only.map src/jitmem.c \
	src/jitmem.map src/llvm/jitmem-llvm.map
check_LTLIBRARIES =
check_PROGRAMS =
noinst_PROGRAMS =
TEST_EXTENSIONS = .t

include_HEADERS = include/jitmem.h
pkginclude_HEADERS = \
	include/jitmem/asmjit.hpp \
	include/jitmem/base.h \
	include/jitmem/buffers.h \
	include/jitmem/engine.h \
	include/jitmem/image.h \
	include/jitmem/llvm-builder.hpp \
	include/jitmem/llvm-common.hpp \
	include/jitmem/llvm-lazy.hpp \
	include/jitmem/llvm-manager.hpp \
	include/jitmem/llvm-mapper.hpp \
	include/jitmem/llvm-rtdyld.hpp \
	include/jitmem/llvm-versions.hpp \
	include/jitmem/llvm.hpp \
	include/jitmem/mapper.h \
	include/jitmem/pool.h \
	include/jitmem/rtdyld.h \
	include/jitmem/symbols.h \
	include/jitmem/unwinder.h

# In the layout of the sources, so that their links to each other work.
nobase_doc_DATA = \
	README.md \
	docs/architecture.md \
	docs/building.md \
	docs/choosing.md \
	docs/engine.md \
	docs/guarantees.md \
	docs/hardening.md \
	docs/llvm.md \
	docs/packaging.md \
	docs/performance.md \
	docs/performance.svg \
	docs/portability.md \
	docs/porting.md \
	docs/profiling.md \
	docs/recipes.md \
	docs/records.md \
	docs/testing.md \
	docs/tutorial.md

# The directories that are ours alone. One stays if someone else has put a file there.
uninstall-hook:
	-rmdir '$(DESTDIR)$(pkgincludedir)' '$(DESTDIR)$(cmakedir)' '$(DESTDIR)$(pkgdatadir)' \
	    '$(DESTDIR)$(docdir)/docs' '$(DESTDIR)$(docdir)'

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = jitmem.pc

# src/jitmem.c includes the same files.
core_sources = \
	src/arch/aarch64.h \
	src/arch/arch.h \
	src/arch/arm.h \
	src/arch/instructions.c \
	src/arch/powerpc.h \
	src/arch/riscv.h \
	src/arch/s390x.h \
	src/arch/x86.h \
	src/backend.h \
	src/base/basics.h \
	src/base/bytes.c \
	src/base/bytes.h \
	src/base/elf.h \
	src/base/error.c \
	src/base/error.h \
	src/base/list.h \
	src/base/options.c \
	src/base/options.h \
	src/base/sort.c \
	src/base/sort.h \
	src/base/text.c \
	src/base/text.h \
	src/base/tree.c \
	src/base/tree.h \
	src/buffers/buffers.c \
	src/code/banks.c \
	src/code/banks.h \
	src/code/code.c \
	src/code/code.h \
	src/code/find.c \
	src/code/find.h \
	src/code/format.h \
	src/code/index.c \
	src/code/index.h \
	src/code/listener.h \
	src/code/readers.c \
	src/code/readers.h \
	src/code/root.c \
	src/code/root.h \
	src/code/slabs.c \
	src/code/slabs.h \
	src/code/tags.h \
	src/front/new_mapper.c \
	src/mapper/adopted.c \
	src/mapper/arenas.c \
	src/mapper/blocks.c \
	src/mapper/cache.c \
	src/mapper/descriptors.c \
	src/mapper/descriptors.h \
	src/mapper/discard.c \
	src/mapper/dual.c \
	src/mapper/dual.h \
	src/mapper/edit.c \
	src/mapper/errors.c \
	src/mapper/fork.c \
	src/mapper/internal.h \
	src/mapper/lookup.c \
	src/mapper/mapper.c \
	src/mapper/names.c \
	src/mapper/pagemap.c \
	src/mapper/place.c \
	src/mapper/private.h \
	src/mapper/protect.c \
	src/mapper/replace.c \
	src/mapper/sharers.c \
	src/mapper/source.h \
	src/mapper/sources.c \
	src/mapper/sparse.c \
	src/mapper/teardown.c \
	src/mapper/trial.c \
	src/mapper/zeros.c \
	src/os/diagnose.c \
	src/os/file.c \
	src/os/heap.c \
	src/os/layout.c \
	src/os/lock.c \
	src/os/memory.c \
	src/os/os.h \
	src/os/process.c \
	src/os/shared.c \
	src/os/signals.c \
	src/os/signing.c \
	src/os/unmap.c \
	src/pool/allocate.c \
	src/pool/cache.c \
	src/pool/chunks.c \
	src/pool/fork.c \
	src/pool/functions.c \
	src/pool/internal.h \
	src/pool/memory.c \
	src/pool/pool.c \
	src/pool/private.h \
	src/pool/purge.c \
	src/pool/room.c \
	src/pool/runs.c \
	src/pool/runs.h \
	src/pool/shards.c \
	src/pool/shards.h \
	src/pool/space.c \
	src/pool/spans.c \
	src/pool/storage/choose.c \
	src/pool/storage/dual.c \
	src/pool/storage/flip.c \
	src/pool/storage/jit.c \
	src/pool/storage/plain.c \
	src/pool/storage/replace.c \
	src/pool/storage/storage.h \
	src/tools/tools.h

# What --enable-core-only leaves out.
upper_sources = \
	src/dwarf/frames.c \
	src/dwarf/frames.h \
	src/dwarf/lines.c \
	src/dwarf/lines.h \
	src/dwarf/programs.c \
	src/dwarf/programs.h \
	src/dwarf/rules.c \
	src/engine/arch/aarch64.c \
	src/engine/arch/aarch64_atomics.c \
	src/engine/arch/aarch64_tls.c \
	src/engine/arch/arch.c \
	src/engine/arch/arch.h \
	src/engine/arch/riscv64.c \
	src/engine/arch/riscv64.h \
	src/engine/arch/riscv64_millicode.c \
	src/engine/arch/riscv64_prepare.c \
	src/engine/arch/x86_64.c \
	src/engine/arch/x86_64_decode.c \
	src/engine/arch/x86_64_decode.h \
	src/engine/arch/x86_64_move.c \
	src/engine/arch/x86_64_tls.c \
	src/engine/engine.c \
	src/engine/engine.h \
	src/engine/image.c \
	src/engine/link/archive.c \
	src/engine/link/debugger.c \
	src/engine/link/exports.c \
	src/engine/link/frames.c \
	src/engine/link/got.c \
	src/engine/link/imports.c \
	src/engine/link/inputs.c \
	src/engine/link/lines.c \
	src/engine/link/link.h \
	src/engine/link/moves.c \
	src/engine/link/names.c \
	src/engine/link/object.c \
	src/engine/link/pieces.c \
	src/engine/link/reach.c \
	src/engine/link/rela.c \
	src/engine/link/relocate.c \
	src/engine/link/scratch.c \
	src/engine/link/sections.c \
	src/engine/link/startup.c \
	src/engine/link/symbols.c \
	src/engine/link/table.c \
	src/engine/link/versions.c \
	src/engine/links.c \
	src/engine/result.h \
	src/engine/runtime/crt.c \
	src/engine/runtime/dynamic.c \
	src/engine/runtime/exits.c \
	src/engine/runtime/features.c \
	src/engine/runtime/floats.c \
	src/engine/runtime/forks.c \
	src/engine/runtime/lifetime.c \
	src/engine/runtime/lifetime.h \
	src/engine/runtime/rooms.c \
	src/engine/runtime/runtime.h \
	src/engine/runtime/shim.c \
	src/engine/runtime/symbols.c \
	src/engine/runtime/threads.c \
	src/engine/runtime/tls.c \
	src/engine/runtime/tls.h \
	src/frames/chunks.c \
	src/frames/chunks.h \
	src/frames/describe.c \
	src/frames/details.c \
	src/frames/details.h \
	src/frames/groups.c \
	src/frames/groups.h \
	src/frames/libgcc.c \
	src/frames/libgcc.h \
	src/frames/libunwind.c \
	src/frames/libunwind.h \
	src/frames/listener.c \
	src/frames/unwind.c \
	src/frames/unwind.h \
	src/frames/unwinder.c \
	src/linkers/details.c \
	src/linkers/details.h \
	src/linkers/image.c \
	src/linkers/reserve.c \
	src/linkers/reserve.h \
	src/linkers/rtdyld.c \
	src/os/dynamic.c \
	src/os/dynamic.h \
	src/os/hardware.c \
	src/os/hardware.h \
	src/os/libraries.c \
	src/os/output.c \
	src/os/output.h \
	src/tools/directory.c \
	src/tools/elf.c \
	src/tools/elf.h \
	src/tools/gdb.c \
	src/tools/jitdump.c \
	src/tools/journal/entry.c \
	src/tools/journal/entry.h \
	src/tools/journal/file.c \
	src/tools/journal/file.h \
	src/tools/journal/journal.c \
	src/tools/journal/journal.h \
	src/tools/object.c \
	src/tools/object.h \
	src/tools/output.c \
	src/tools/output.h \
	src/tools/perf/file.c \
	src/tools/perf/file.h \
	src/tools/perf/owners.c \
	src/tools/perf/owners.h \
	src/tools/perf/pages.c \
	src/tools/perf/perf.c \
	src/tools/perf/places.c \
	src/tools/perf/places.h \
	src/tools/perf/search.c \
	src/tools/perf/search.h \
	src/tools/perf/window.c \
	src/tools/perf/window.h \
	src/tools/perfmap.c \
	src/tools/tool.h \
	src/tools/tools.c

if BACKEND_MEMFD
backend_source = src/linux/memfd.c
endif
if BACKEND_SHM
backend_source = src/posix/shm.c
endif
if BACKEND_ANON
backend_source = src/fallback/anon.c
endif

lib_LTLIBRARIES = libjitmem.la
libjitmem_la_SOURCES = $(core_sources) $(backend_source)
libjitmem_la_CPPFLAGS = $(AM_CPPFLAGS) -DJM_INSTALLED_LIBRARY
libjitmem_la_LDFLAGS = -version-info 1:0:0 -no-undefined
EXTRA_libjitmem_la_DEPENDENCIES = $(version_script) src/interposable.list
EXTRA_DIST += src/interposable.list
if HAVE_DYNAMIC_LIST
libjitmem_la_LDFLAGS += -Wl,--dynamic-list=$(srcdir)/src/interposable.list
endif
if HAVE_VERSION_SCRIPT
libjitmem_la_LDFLAGS += -Wl,--version-script=$(srcdir)/$(version_script)
endif

include packaging/cmake/local.mk

if CORE_ONLY

libjitmem_la_SOURCES += src/front/core_only.c
version_script = src/front/core_only.map

check_PROGRAMS += t/fixtures/single/core
t_fixtures_single_core_LDADD = libjitmem.la
check-local: t/fixtures/single/core$(EXEEXT)
	t/fixtures/single/core$(EXEEXT)

dist-hook:
	@echo 'a tarball needs a build without --enable-core-only' >&2; exit 1

else !CORE_ONLY

libjitmem_la_SOURCES += $(upper_sources)
version_script = src/jitmem.map
if HAVE_VERSION_SCRIPT
# See src/tools/gdb.c.
if HAVE_DEFSYM
libjitmem_la_LDFLAGS += -Wl,--defsym=__jit_debug_descriptor=jm_gdb_list
endif
endif

# Everything but the backend, so that the tests can pair it with each of them.
noinst_LTLIBRARIES = libcore.la libbackend.la
libcore_la_SOURCES = $(core_sources) $(upper_sources)
libcore_la_LIBTOOLFLAGS = --tag=disable-static
libbackend_la_SOURCES = $(backend_source)

# The command holds its own copy of the library, because probe works below the public interface.
bin_PROGRAMS = jitmem
jitmem_SOURCES = \
	src/cli/accounts.c \
	src/cli/accounts.h \
	src/cli/cli.h \
	src/cli/common.c \
	src/cli/details.c \
	src/cli/details.h \
	src/cli/files.c \
	src/cli/files.h \
	src/cli/input.c \
	src/cli/main.c \
	src/cli/probe.c \
	src/cli/processes.c \
	src/cli/processes.h \
	src/cli/record/children.c \
	src/cli/record/children.h \
	src/cli/record/family.c \
	src/cli/record/family.h \
	src/cli/record/journals.c \
	src/cli/record/journals.h \
	src/cli/record/libraries.c \
	src/cli/record/libraries.h \
	src/cli/record/naming.c \
	src/cli/record/naming.h \
	src/cli/record/output.c \
	src/cli/record/output.h \
	src/cli/record/perfdata.c \
	src/cli/record/perfdata.h \
	src/cli/record/ranges.c \
	src/cli/record/ranges.h \
	src/cli/record/record.c \
	src/cli/record/request.c \
	src/cli/record/request.h \
	src/cli/record/snapshot.c \
	src/cli/record/snapshot.h \
	src/cli/record/spool.c \
	src/cli/record/spool.h \
	src/cli/record/timeline.c \
	src/cli/record/timeline.h \
	src/cli/record/watch.c \
	src/cli/record/watch.h \
	src/cli/records.c \
	src/cli/records.h \
	src/cli/restart.c \
	src/cli/roots.c \
	src/cli/run.c \
	src/cli/script.c \
	src/cli/script.h \
	src/cli/segments.c \
	src/cli/segments.h \
	src/cli/stats.c \
	src/cli/symbols.c \
	src/cli/target.c \
	src/cli/target.h \
	src/cli/thin.c \
	src/cli/trials.c \
	src/cli/trials.h
jitmem_LDADD = libcore.la libbackend.la

if WITH_LLVM
pkginclude_HEADERS += include/jitmem/llvm.h
pkgconfig_DATA += jitmem-llvm.pc

lib_LTLIBRARIES += libjitmem-llvm.la
libjitmem_llvm_la_SOURCES = \
	src/llvm/adapt.c \
	src/llvm/compile.c \
	src/llvm/internal.h \
	src/llvm/machine.c \
	src/llvm/messages.c \
	src/llvm/parse.c \
	src/llvm/wrap.c \
	src/base/options.c
libjitmem_llvm_la_CPPFLAGS = $(AM_CPPFLAGS) $(LLVM_CPPFLAGS)
libjitmem_llvm_la_LIBADD = libjitmem.la $(LLVM_LIBS)
libjitmem_llvm_la_LDFLAGS = -version-info 1:0:0 -no-undefined
EXTRA_libjitmem_llvm_la_DEPENDENCIES = src/llvm/jitmem-llvm.map
if HAVE_VERSION_SCRIPT
libjitmem_llvm_la_LDFLAGS += -Wl,--version-script=$(srcdir)/src/llvm/jitmem-llvm.map
endif

bin_PROGRAMS += jitmem-llvm
jitmem_llvm_SOURCES = \
	src/cli/cli.h src/cli/common.c src/cli/files.c src/cli/files.h src/cli/input.c \
	src/cli/llvm.c src/cli/restart.c src/cli/run.c src/cli/script.c src/cli/script.h src/cli/thin.c
jitmem_llvm_CPPFLAGS = $(AM_CPPFLAGS) $(LLVM_CPPFLAGS)
jitmem_llvm_LDADD = libjitmem-llvm.la libjitmem.la $(LLVM_LIBS)
endif

include bench/local.mk
include bench/ir.mk
include contrib/local.mk
include examples/local.mk
include examples/llvm/local.mk
include bench/llvm.mk
include man/local.mk
include src/gdb/local.mk
include packaging/local.mk
include t/local.mk
include t/code.mk
include t/coverage.mk
include t/failing.mk
include t/fuzz.mk
include t/llvm.mk
include t/packaging.mk
include t/soak.mk
include t/storage.mk
include t/views.mk
include t/systems.mk
include t/tools.mk

endif !CORE_ONLY
