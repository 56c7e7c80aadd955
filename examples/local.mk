# The demo: a small JIT for arithmetic, which uses only the public interface.

expr_sources = \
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

EXTRA_DIST += examples/demo.sh

.PHONY: demo
demo: examples/expr$(EXEEXT)
	@$(srcdir)/examples/demo.sh examples/expr$(EXEEXT)
