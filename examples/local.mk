# A small JIT for arithmetic, a host for a compiled kernel, a crash handler, and a lazy JIT for
# Brainfuck. All use only the public interface.

expr_sources = \
	examples/code.h \
	examples/emit-aarch64.c \
	examples/emit-x86-64.c \
	examples/emit.c \
	examples/emit.h \
	examples/main.c \
	examples/parse.c \
	examples/parse.h

noinst_PROGRAMS += examples/expr
examples_expr_SOURCES = $(expr_sources)
examples_expr_LDADD = libjitmem.la
# A real program instead of libtool's wrapper script, so that perf and emulators can run it.
examples_expr_LDFLAGS = -no-install

noinst_PROGRAMS += examples/host
examples_host_SOURCES = examples/host.c examples/kernel.h
examples_host_LDADD = libjitmem.la
examples_host_LDFLAGS = -no-install

noinst_PROGRAMS += examples/crash
examples_crash_SOURCES = examples/crash.c
examples_crash_LDADD = libjitmem.la
examples_crash_LDFLAGS = -no-install

noinst_PROGRAMS += examples/brainfuck/brainfuck
examples_brainfuck_brainfuck_SOURCES = \
	examples/brainfuck/aarch64.c \
	examples/brainfuck/machine.h \
	examples/brainfuck/main.c \
	examples/brainfuck/x86-64.c \
	examples/code.h
examples_brainfuck_brainfuck_LDADD = libjitmem.la
examples_brainfuck_brainfuck_LDFLAGS = -no-install

# Not with CFLAGS, which may ask for LTO bitcode or for a sanitizer's runtime.
noinst_DATA = examples/kernel.o
CLEANFILES += examples/kernel.o
examples/kernel.o: examples/kernel.c examples/kernel.h
	$(AM_V_CC)$(MKDIR_P) examples && $(CC) -O2 -fPIC -c -o $@ $(srcdir)/examples/kernel.c

EXTRA_DIST += examples/demo.sh examples/hello.c examples/kernel.c

.PHONY: demo
demo: all
	@CC='$(CC)' $(srcdir)/examples/demo.sh examples/expr$(EXEEXT)
