# The tests that make each system call and allocation fail; see t/failing/sweep.h.

program_tests += t/0330-failing-mapper.t t/0340-failing-pool.t t/0350-failing-engine.t \
	t/0360-failing-linkers.t t/0361-failing-at-random.t t/0362-failing-frames.t t/0370-errno.t \
	t/0380-security-module.t t/0381-refused-calls.t t/0740-journal.t t/0741-tool-refusals.t
failing_helpers = \
	t/failing/calls.c t/failing/calls.h \
	t/failing/os.c t/failing/redirect.h \
	t/failing/sweep.c t/failing/sweep.h \
	t/fixtures/tools/files.c
t_0330_failing_mapper_t_SOURCES = t/0330-failing-mapper.c $(failing_helpers)
t_0340_failing_pool_t_SOURCES = t/0340-failing-pool.c $(failing_helpers)
t_0350_failing_engine_t_SOURCES = t/0350-failing-engine.c t/failing/scratch.c $(failing_helpers)
t_0360_failing_linkers_t_SOURCES = t/0360-failing-linkers.c $(failing_helpers)
t_0361_failing_at_random_t_SOURCES = t/0361-failing-at-random.c $(failing_helpers)
t_0362_failing_frames_t_SOURCES = t/0362-failing-frames.c $(failing_helpers)
t_0370_errno_t_SOURCES = t/0370-errno.c $(failing_helpers)
t_0380_security_module_t_SOURCES = t/0380-security-module.c $(failing_helpers)
t_0381_refused_calls_t_SOURCES = t/0381-refused-calls.c $(failing_helpers)
t_0740_journal_t_SOURCES = t/0740-journal.c $(failing_helpers)
t_0741_tool_refusals_t_SOURCES = t/0741-tool-refusals.c $(failing_helpers)

# These keep the stand-ins, and the published list of system calls, complete.
script_tests += t/0962-layers.t t/0963-system-calls.t
check_PROGRAMS += t/fixtures/calls/tour
