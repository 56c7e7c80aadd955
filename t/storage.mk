# The tests of how code is stored: packing, spans, fork, and hosts that are short of something.

program_tests += \
	t/0311-refused-exec.t \
	t/0312-probe.t \
	t/0531-pool-packing.t \
	t/0532-pool-mappings.t \
	t/0533-remapped-pages.t \
	t/0551-pool-fork-isolation.t \
	t/0552-pool-fork-costs.t \
	t/0553-pool-fork-release.t \
	t/0561-pool-spans.t \
	t/0562-pool-span-locks.t \
	t/0571-pool-no-populate.t \
	t/0572-pool-locked.t \
	t/0730-tool-pages.t \
	t/0731-tool-churn.t

storage_helpers = \
	t/fixtures/storage/filters.c t/fixtures/storage/filters.h \
	t/fixtures/storage/kinds.c t/fixtures/storage/kinds.h \
	t/fixtures/storage/peers.c t/fixtures/storage/peers.h \
	$(tool_helpers)
t_0311_refused_exec_t_SOURCES = t/0311-refused-exec.c $(storage_helpers)
t_0312_probe_t_SOURCES = t/0312-probe.c src/cli/trials.c
t_0531_pool_packing_t_SOURCES = t/0531-pool-packing.c $(storage_helpers)
t_0532_pool_mappings_t_SOURCES = t/0532-pool-mappings.c $(storage_helpers)
t_0533_remapped_pages_t_SOURCES = t/0533-remapped-pages.c $(storage_helpers)
t_0540_pool_model_t_SOURCES = t/0540-pool-model.c $(storage_helpers)
t_0551_pool_fork_isolation_t_SOURCES = t/0551-pool-fork-isolation.c $(storage_helpers)
t_0552_pool_fork_costs_t_SOURCES = t/0552-pool-fork-costs.c $(storage_helpers)
t_0553_pool_fork_release_t_SOURCES = t/0553-pool-fork-release.c $(storage_helpers)
t_0561_pool_spans_t_SOURCES = t/0561-pool-spans.c $(storage_helpers)
t_0562_pool_span_locks_t_SOURCES = t/0562-pool-span-locks.c $(storage_helpers)
t_0571_pool_no_populate_t_SOURCES = t/0571-pool-no-populate.c $(storage_helpers)
t_0572_pool_locked_t_SOURCES = t/0572-pool-locked.c $(storage_helpers)
t_0730_tool_pages_t_SOURCES = t/0730-tool-pages.c $(storage_helpers)
t_0731_tool_churn_t_SOURCES = t/0731-tool-churn.c $(storage_helpers)

script_tests += t/0933-jemalloc.t t/0934-thread-sanitizer.t t/0935-barriers.t t/0943-full-pool.t

# What those scripts compile themselves.
EXTRA_DIST += \
	t/fixtures/storage/barriers.c \
	t/fixtures/storage/forker.c \
	t/fixtures/storage/host.h \
	t/fixtures/storage/sharers.c

check_PROGRAMS += t/fixtures/storage/full-pool t/fixtures/tools/packed
t_fixtures_storage_full_pool_SOURCES = t/fixtures/storage/full-pool.c
t_fixtures_tools_packed_SOURCES = t/fixtures/tools/packed.c t/fixtures/tools/subject.h

# Built with the rest, but run only in a guest, by ".ci/matrix overcommit".
check_PROGRAMS += t/fixtures/limits/overcommit
t_fixtures_limits_overcommit_SOURCES = t/fixtures/limits/overcommit.c
