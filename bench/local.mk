# The benchmarks, built only by "make bench". Each prints rows of one table; see bench/table.h.

benchmarks = \
	bench/blocks bench/executables bench/ranges bench/pool bench/functions bench/spans bench/limit bench/fork \
	bench/engines bench/defaults bench/libraries bench/code bench/tools bench/footprint bench/floors
EXTRA_PROGRAMS = $(benchmarks)
EXTRA_LTLIBRARIES = bench/libtable.la
CLEANFILES += $(EXTRA_PROGRAMS) $(EXTRA_LTLIBRARIES)

bench_libtable_la_SOURCES = bench/table.c bench/table.h bench/xla.h
bench_libtable_la_LIBADD = t/libtest.la

bench_blocks_LDADD = bench/libtable.la

bench_pool_SOURCES = bench/pool.c bench/asmjit.h
bench_pool_LDADD = bench/libtable.la
bench_functions_SOURCES = bench/functions.c bench/asmjit.h
bench_functions_LDADD = bench/libtable.la
bench_floors_SOURCES = bench/floors.c bench/asmjit.h
bench_floors_LDADD = bench/libtable.la
if HAVE_ASMJIT
bench_floors_SOURCES += bench/asmjit.cpp
bench_floors_LDADD += -lasmjit
bench_pool_SOURCES += bench/asmjit.cpp
bench_pool_LDADD += -lasmjit
bench_functions_SOURCES += bench/asmjit.cpp
bench_functions_LDADD += -lasmjit
endif

bench_executables_LDADD = bench/libtable.la
bench_defaults_LDADD = bench/libtable.la
bench_ranges_LDADD = bench/libtable.la
bench_spans_LDADD = bench/libtable.la
bench_limit_LDADD = bench/libtable.la

bench_fork_SOURCES = bench/fork.c $(storage_helpers)
bench_fork_LDADD = bench/libtable.la

named_sources = bench/named.c bench/named.h $(storage_helpers)
bench_tools_SOURCES = bench/tools.c $(named_sources)
bench_tools_LDADD = bench/libtable.la
bench_footprint_SOURCES = bench/footprint.c $(named_sources)
bench_footprint_LDADD = bench/libtable.la

loader_sources = bench/loader.c bench/loader.h

# Apart from LLVM, whose many libraries would slow dlopen and every throw.
bench_engines_SOURCES = bench/engines.c bench/throw.h $(loader_sources)
bench_engines_LDADD = bench/libtable.la
if HAVE_EXCEPTIONS
bench_engines_SOURCES += bench/throw.cpp
endif

bench_code_SOURCES = bench/code.c bench/throw.h
bench_code_LDADD = bench/libtable.la
if HAVE_EXCEPTIONS
bench_code_SOURCES += bench/throw.cpp
endif

bench_libraries_SOURCES = bench/libraries.c $(loader_sources)
bench_libraries_CPPFLAGS = $(AM_CPPFLAGS) $(LLVM_CPPFLAGS)
bench_libraries_LDADD = bench/libtable.la
if HAVE_LLJIT
bench_libraries_SOURCES += bench/lljit.c
bench_libraries_LDADD += $(LLVM_LIBS)
endif
if HAVE_LIBTCC
bench_libraries_SOURCES += bench/libtcc.c
bench_libraries_LDADD += -ltcc -ldl
endif

# What the loaders load. It has its own flags, so that CFLAGS cannot change the work.
bench_inputs = bench/tiny.o bench/tiny.so bench/stateful.o bench/stateful.so
if HAVE_ZLIB_ARCHIVE
bench_inputs += bench/zlib.o
endif
if HAVE_SQLITE_ARCHIVE
bench_inputs += bench/sqlite.o
endif
CLEANFILES += $(bench_inputs)
CLEANFILES += bench/failed bench/performance.svg
EXTRA_DIST += bench/inputs bench/plot.awk
compile_input = $(AM_V_GEN)$(MKDIR_P) bench && $(CC) -O2 -fPIC
join_input = $(AM_V_GEN)$(MKDIR_P) bench && CC='$(CC)' $(srcdir)/bench/inputs/join.sh $@

bench/tiny.o: bench/inputs/tiny.c
	$(compile_input) -c -o $@ $(srcdir)/bench/inputs/tiny.c
bench/stateful.o: bench/inputs/stateful.c
	$(compile_input) -c -o $@ $(srcdir)/bench/inputs/stateful.c
# Without start files, so that dlopen has no more to load and run than the engine has.
bench/tiny.so: bench/tiny.o
	$(compile_input) -shared -nostartfiles -o $@ bench/tiny.o
bench/stateful.so: bench/stateful.o
	$(compile_input) -shared -nostartfiles -o $@ bench/stateful.o
bench/zlib.o: bench/inputs/zlib.c bench/inputs/join.sh
	$(join_input) $(srcdir)/bench/inputs/zlib.c $(ZLIB_ARCHIVE)
bench/sqlite.o: bench/inputs/sqlite.c bench/inputs/join.sh
	$(join_input) $(srcdir)/bench/inputs/sqlite.c $(SQLITE_ARCHIVE)

# ROWS=TEXT runs only the rows that contain the text.
.PHONY: bench bench-programs
bench-programs: $(benchmarks) $(bench_inputs) jitmem$(EXEEXT) t/objects/stamp
bench: bench-programs
	@rm -f bench/failed; { bench/blocks --head; for program in $(benchmarks); do \
	    $$program "$(ROWS)" || touch bench/failed; \
	done; } | $(AWK) -v picture=bench/performance.svg -f $(srcdir)/bench/plot.awk; \
	test ! -f bench/failed
