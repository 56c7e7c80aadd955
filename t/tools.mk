# The tests of the support for perf and GDB.

program_tests += t/0700-tool-switches.t t/0710-tool-files.t t/0720-tool-hosts.t \
	t/0711-tool-places.t t/0721-tool-costs.t t/0722-adopted.t
script_tests += \
	t/0917-crash.t \
	t/0920-stacks-perf.t \
	t/0921-stacks-gdb.t \
	t/0922-symbols.t \
	t/0923-cores.t \
	t/0924-stored-records.t \
	t/0925-record.t \
	t/0926-tool-services.t \
	t/0927-record-servers.t \
	t/0928-stats.t \
	t/0929-old-release.t \
	t/0930-tool-perf.t \
	t/0931-tool-gdb.t \
	t/0932-tool-contract.t \
	t/0936-gdb-script.t \
	t/0937-engine-lines.t
EXTRA_DIST += t/fixtures/tools/common.sh t/fixtures/tools/service.sh t/fixtures/tools/work.c

tool_helpers = t/fixtures/tools/files.c t/fixtures/tools/files.h
t_0700_tool_switches_t_SOURCES = t/0700-tool-switches.c $(tool_helpers)
t_0710_tool_files_t_SOURCES = t/0710-tool-files.c $(tool_helpers)
t_0711_tool_places_t_SOURCES = t/0711-tool-places.c $(tool_helpers)
t_0721_tool_costs_t_SOURCES = t/0721-tool-costs.c $(tool_helpers)
t_0722_adopted_t_SOURCES = t/0722-adopted.c $(tool_helpers)
t_0720_tool_hosts_t_SOURCES = t/0720-tool-hosts.c $(tool_helpers)

check_PROGRAMS += t/fixtures/tools/subject
t_fixtures_tools_subject_SOURCES = t/fixtures/tools/subject.c t/fixtures/tools/subject.h

check_PROGRAMS += t/fixtures/tools/other-jit t/fixtures/tools/service t/fixtures/tools/version-1
check_PROGRAMS += t/fixtures/tools/server
t_fixtures_tools_service_SOURCES = t/fixtures/tools/service.c t/fixtures/tools/frameless.h
t_fixtures_tools_version_1_LDADD =

if HAVE_LLJIT
check_PROGRAMS += t/fixtures/tools/beside-llvm-shared t/fixtures/tools/beside-llvm-static
endif
t_fixtures_tools_beside_llvm_shared_SOURCES = t/fixtures/tools/beside-llvm.c
t_fixtures_tools_beside_llvm_shared_CPPFLAGS = $(AM_CPPFLAGS) $(LLVM_CPPFLAGS)
t_fixtures_tools_beside_llvm_shared_LDADD = libjitmem.la $(LLVM_LIBS)
t_fixtures_tools_beside_llvm_shared_LDFLAGS = -no-install
t_fixtures_tools_beside_llvm_static_SOURCES = t/fixtures/tools/beside-llvm.c
t_fixtures_tools_beside_llvm_static_CPPFLAGS = $(AM_CPPFLAGS) $(LLVM_CPPFLAGS)
t_fixtures_tools_beside_llvm_static_LDADD = t/libtest.la $(LLVM_LIBS)

# The mapper's and the pool's own tests once more, to be run under each tool; see allowances.c.
check_PROGRAMS += \
	t/fixtures/tools/mapper-model \
	t/fixtures/tools/pool-model \
	t/fixtures/tools/pool-threads
allowances = t/fixtures/tools/allowances.c
t_fixtures_tools_mapper_model_SOURCES = t/0200-model.c $(allowances)
t_fixtures_tools_mapper_model_CPPFLAGS = $(AM_CPPFLAGS) -Dbackend_has_names=memory_has_names
pool_allowance = $(AM_CPPFLAGS) -Djitmem_pool_strategy=requested_strategy
t_fixtures_tools_pool_model_SOURCES = t/0540-pool-model.c t/fixtures/storage/peers.c t/lib/pools.c $(allowances)
t_fixtures_tools_pool_model_CPPFLAGS = $(pool_allowance)
t_fixtures_tools_pool_threads_SOURCES = t/0560-pool-threads.c t/lib/pools.c $(allowances)
t_fixtures_tools_pool_threads_CPPFLAGS = $(pool_allowance)
