# The tests of what lives where: names, jitmem_find_code, frames and the checks on details.

program_tests += \
	t/0760-code-find.t \
	t/0761-code-model.t \
	t/0762-code-signals.t \
	t/0763-code-frames.t \
	t/0764-code-unwinder.t \
	t/0765-code-details.t \
	t/0766-code-private.t \
	t/0767-frames-edits.t \
	t/0768-frames-late.t \
	t/0769-code-refusals.t
t_libtest_la_SOURCES += t/lib/details.c t/lib/details.h t/lib/symbols.c t/lib/symbols.h

script_tests += t/0966-frames-hosts.t
EXTRA_DIST += t/fixtures/hosts/thrower.cpp
