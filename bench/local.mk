# The benchmarks, built only by "make bench". Each prints rows of one table; see bench/table.h.

benchmarks = bench/blocks bench/pool
EXTRA_PROGRAMS = $(benchmarks)
EXTRA_LTLIBRARIES = bench/libtable.la
CLEANFILES += $(EXTRA_PROGRAMS) $(EXTRA_LTLIBRARIES)

bench_libtable_la_SOURCES = bench/table.c bench/table.h
bench_libtable_la_LIBADD = t/libtest.la

bench_blocks_LDADD = bench/libtable.la

bench_pool_SOURCES = bench/pool.c bench/asmjit.h
bench_pool_LDADD = bench/libtable.la
if HAVE_ASMJIT
bench_pool_SOURCES += bench/asmjit.cpp
bench_pool_LDADD += -lasmjit
endif

# ROWS=TEXT runs only the rows that contain the text.
.PHONY: bench bench-programs
bench-programs: $(benchmarks)
bench: bench-programs
	@bench/blocks --head
	@status=0; for program in $(benchmarks); do $$program "$(ROWS)" || status=1; done; exit $$status
