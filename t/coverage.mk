# make coverage: runs the tests on a copy of the sources, since this tree may be configured already.

EXTRA_DIST += t/coverage.sh t/coverage-exit.c

# The other scripts test the build, build libraries of their own, or forbid gcov's files.
coverage_tests = $(program_tests) t/0907-perf.t t/0910-emulators.t t/0911-run.t t/0912-programs.t \
	t/0914-libraries.t t/0915-linking.t t/0916-brainfuck.t t/0917-crash.t \
	t/0918-default-objects.t t/0920-stacks-perf.t t/0921-stacks-gdb.t t/0922-symbols.t \
	t/0923-cores.t t/0925-record.t t/0926-tool-services.t t/0927-record-servers.t t/0928-stats.t \
	t/0930-tool-perf.t t/0931-tool-gdb.t t/0932-tool-contract.t t/0936-gdb-script.t \
	t/0937-engine-lines.t t/0938-like-ld.t t/0939-like-dlopen.t t/0943-full-pool.t \
	t/0966-frames-hosts.t

.PHONY: coverage clean-coverage
coverage: clean-coverage
	$(MAKE) $(AM_MAKEFLAGS) distdir distdir=_coverage
	cd _coverage && MAKE='$(MAKE_COMMAND_NAME)' $(SHELL) t/coverage.sh

clean-local: clean-coverage
clean-coverage:
	rm -rf _coverage
