ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/include -I$(top_srcdir)/src
# Without -fPIC, copy relocations would move some of libc's data into the commands, and no image could
# reach both that and the rest with the 32-bit references that compilers emit by default.
AM_CFLAGS = -Wall -Wextra -fvisibility=hidden -fPIC

CLEANFILES =
EXTRA_DIST = .proverc README.md bootstrap docs src/jitmem.map src/llvm/jitmem-llvm.map
check_LTLIBRARIES =
check_PROGRAMS =
noinst_PROGRAMS =

include_HEADERS = include/jitmem.h
pkginclude_HEADERS = \
	include/jitmem/base.h \
	include/jitmem/buffers.h \
	include/jitmem/engine.h \
	include/jitmem/llvm.hpp \
	include/jitmem/mapper.h \
	include/jitmem/pool.h \
	include/jitmem/symbols.h

# The one directory that is ours alone. It stays if someone else has put a file there.
uninstall-hook:
	-rmdir '$(DESTDIR)$(pkgincludedir)'

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = jitmem.pc

# Everything but the backend, so that the tests can pair it with each of them.
noinst_LTLIBRARIES = libcore.la
libcore_la_SOURCES = \
	src/backend.h \
	src/buffers/buffers.c \
	src/engine/aarch64.c \
	src/engine/arch.c \
	src/engine/arch.h \
	src/engine/archive.c \
	src/engine/engine.c \
	src/engine/engine.h \
	src/engine/exports.c \
	src/engine/frames.c \
	src/engine/got.c \
	src/engine/image.c \
	src/engine/imports.c \
	src/engine/inputs.c \
	src/engine/lifetime.c \
	src/engine/link.h \
	src/engine/names.c \
	src/engine/object.c \
	src/engine/relocate.c \
	src/engine/scratch.c \
	src/engine/sections.c \
	src/engine/startup.c \
	src/engine/symbols.c \
	src/engine/table.c \
	src/engine/tls.c \
	src/engine/unwind.c \
	src/engine/x86_64.c \
	src/mapper/blocks.c \
	src/mapper/cache.c \
	src/mapper/edit.c \
	src/mapper/filing.c \
	src/mapper/internal.h \
	src/mapper/lanes.c \
	src/mapper/mapper.c \
	src/mapper/pages.c \
	src/mapper/place.c \
	src/mapper/protect.c \
	src/mapper/seal.c \
	src/mapper/service.c \
	src/mapper/service.h \
	src/mapper/tools.c \
	src/mapper/twin.c \
	src/mapper/twin.h \
	src/os/cpu.c \
	src/os/diagnose.c \
	src/os/dynamic.c \
	src/os/dynamic.h \
	src/os/elf.h \
	src/os/environment.c \
	src/os/error.c \
	src/os/error.h \
	src/os/file.c \
	src/os/heap.c \
	src/os/held.c \
	src/os/held.h \
	src/os/leftovers.c \
	src/os/list.h \
	src/os/lock.c \
	src/os/memory.c \
	src/os/options.c \
	src/os/options.h \
	src/os/os.h \
	src/os/output.c \
	src/os/output.h \
	src/os/process.c \
	src/os/runtime.c \
	src/os/shared.c \
	src/os/text.c \
	src/os/text.h \
	src/os/tree.c \
	src/os/tree.h \
	src/pool/chunks.c \
	src/pool/functions.c \
	src/pool/internal.h \
	src/pool/pool.c \
	src/pool/runs.c \
	src/pool/runs.h \
	src/pool/service.h \
	src/pool/shards.c \
	src/pool/space.c \
	src/pool/storage.c \
	src/symbols/codefile.c \
	src/symbols/directory.c \
	src/symbols/gdb.c \
	src/symbols/headers.c \
	src/symbols/jitdump.c \
	src/symbols/labels.c \
	src/symbols/perfmap.c \
	src/symbols/symbols.h

if BACKEND_MEMFD
backend_source = src/linux/memfd.c
endif
if BACKEND_SHM
backend_source = src/posix/shm.c
endif
if BACKEND_ANON
backend_source = src/fallback/anon.c
endif
noinst_LTLIBRARIES += libbackend.la
libbackend_la_SOURCES = $(backend_source)

lib_LTLIBRARIES = libjitmem.la
libjitmem_la_SOURCES =
libjitmem_la_LIBADD = libcore.la libbackend.la
libjitmem_la_LDFLAGS = -version-info 0:0:0 -no-undefined
EXTRA_libjitmem_la_DEPENDENCIES = src/jitmem.map
if HAVE_VERSION_SCRIPT
libjitmem_la_LDFLAGS += -Wl,--version-script=$(srcdir)/src/jitmem.map
endif

# The command holds its own copy of the library, because probe works below the public interface.
bin_PROGRAMS = jitmem
jitmem_SOURCES = \
	src/cli/cli.h \
	src/cli/common.c \
	src/cli/main.c \
	src/cli/probe.c \
	src/cli/run.c \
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
	src/os/options.c
libjitmem_llvm_la_CPPFLAGS = $(AM_CPPFLAGS) $(LLVM_CPPFLAGS)
libjitmem_llvm_la_LIBADD = libjitmem.la $(LLVM_LIBS)
libjitmem_llvm_la_LDFLAGS = -version-info 0:0:0 -no-undefined
EXTRA_libjitmem_llvm_la_DEPENDENCIES = src/llvm/jitmem-llvm.map
if HAVE_VERSION_SCRIPT
libjitmem_llvm_la_LDFLAGS += -Wl,--version-script=$(srcdir)/src/llvm/jitmem-llvm.map
endif

bin_PROGRAMS += jitmem-llvm
jitmem_llvm_SOURCES = src/cli/cli.h src/cli/common.c src/cli/llvm.c src/cli/run.c
jitmem_llvm_CPPFLAGS = $(AM_CPPFLAGS) $(LLVM_CPPFLAGS)
jitmem_llvm_LDADD = libjitmem-llvm.la libjitmem.la $(LLVM_LIBS)
endif

include bench/local.mk
include bench/ir.mk
include examples/local.mk
include examples/llvm/local.mk
include man/local.mk
include packaging/local.mk
include t/local.mk
include t/coverage.mk
include t/failing.mk
include t/fuzz.mk
include t/llvm.mk
include t/packaging.mk
include t/soak.mk
include t/tools.mk
