# The soak test, and the proof that each known fault has a test.

program_tests += t/0750-soak.t t/0751-dlclose.t t/0752-engine-scale.t
script_tests += t/0940-memcheck.t t/0941-unloading.t t/0942-faults.t
EXTRA_DIST += t/fixtures/soak/valgrind.sh
EXTRA_DIST += t/faults/check.t t/faults/rows.sh t/faults/rows.txt t/faults/sabotage.c

soak_helpers = \
	t/fixtures/soak/notes.c t/fixtures/soak/notes.h \
	t/fixtures/soak/usage.c t/fixtures/soak/usage.h \
	t/fixtures/tools/files.c t/fixtures/tools/files.h
t_0750_soak_t_SOURCES = t/0750-soak.c $(soak_helpers) \
	t/fixtures/soak/engines.c t/fixtures/soak/memory.c t/fixtures/soak/work.h
t_0751_dlclose_t_SOURCES = t/0751-dlclose.c $(soak_helpers)
t_0752_engine_scale_t_SOURCES = t/0752-engine-scale.c $(soak_helpers)

check_PROGRAMS += t/fixtures/soak/unload
t_fixtures_soak_unload_SOURCES = t/fixtures/soak/unload.c

.PHONY: soak
soak: t/0750-soak.t t/objects/stamp
	SOAK_SECONDS=$${SOAK_SECONDS:-600} $(T_LOG_COMPILER) t/0750-soak.t many_threads

# FAULT=12 tries only that one.
.PHONY: check-faults
check-faults: t/settings.sh t/objects/stamp jitmem$(EXEEXT) t/fixtures/tools/packed$(EXEEXT) \
		t/0531-pool-packing.t$(EXEEXT)
	$(SHELL) $(srcdir)/t/faults/check.t $(FAULT)
