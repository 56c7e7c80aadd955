# The fuzzers, and the tests that keep what they found. For a long run of one:
#
#     make fuzz FUZZERS=objects FUZZ_SECONDS=900 FUZZ_SEED=0    (0 is a new seed each time)

program_tests += t/0681-engine-frames.t t/0682-engine-archives.t t/0690-engine-costs.t \
	t/0691-engine-no-heap.t
t_0691_engine_no_heap_t_SOURCES = t/0691-engine-no-heap.c $(failing_helpers)
t_libtest_la_SOURCES += t/lib/objects.c t/lib/objects.h

FUZZERS = objects archives calls details journal
FUZZ_CC = clang
FUZZ_CFLAGS =
FUZZ_SECONDS = 8
FUZZ_SEED = 1

fuzz_sources = \
	t/fuzz/archives.c \
	t/fuzz/build.sh \
	t/fuzz/calls/buffers.c \
	t/fuzz/calls/calls.h \
	t/fuzz/calls/engines.c \
	t/fuzz/calls/main.c \
	t/fuzz/calls/mappers.c \
	t/fuzz/calls/others.c \
	t/fuzz/calls/pools.c \
	t/fuzz/details.c \
	t/fuzz/failure.c \
	t/fuzz/journal.c \
	t/fuzz/linking.c \
	t/fuzz/linking.h \
	t/fuzz/objects.c \
	t/fuzz/processors.c \
	t/fuzz/riscv.c \
	t/fuzz/watch.c
EXTRA_DIST += $(fuzz_sources) t/fuzz/merging.cpp t/fuzz/run.sh t/fuzz/seeds.sh t/fuzz/words.dict

fuzzed_sources = $(libcore_la_SOURCES) $(test_backends)

fuzz_settings = FUZZ_CC='$(FUZZ_CC)' FUZZ_CFLAGS='$(FUZZ_CFLAGS)' LIBS='$(LIBS)' \
	FUZZ_SECONDS='$(FUZZ_SECONDS)' FUZZ_SEED='$(FUZZ_SEED)'

t/fuzzing/programs/stamp: $(fuzz_sources) $(libcore_la_SOURCES) $(t_libtest_la_SOURCES) \
	$(jitmem_SOURCES) Makefile
	$(AM_V_GEN)$(fuzz_settings) \
	    $(SHELL) $(srcdir)/t/fuzz/build.sh t/fuzzing/programs $(fuzzed_sources) && touch $@

t/fuzzing/seeds/stamp: t/fuzz/seeds.sh t/fuzz/merging.cpp $(api_fixtures)
	$(AM_V_GEN)$(fuzz_settings) $(SHELL) $(srcdir)/t/fuzz/seeds.sh t/fuzzing/seeds && touch $@

.PHONY: fuzz clean-fuzzing
fuzz: t/fuzzing/programs/stamp t/fuzzing/seeds/stamp t/objects/stamp
	@$(fuzz_settings) $(SHELL) $(srcdir)/t/fuzz/run.sh t/fuzzing $(FUZZERS)

clean-local: clean-fuzzing
clean-fuzzing:
	rm -rf t/fuzzing
