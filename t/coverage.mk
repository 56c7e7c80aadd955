# make coverage: runs the tests on a copy of the sources, since this tree may be configured already.

EXTRA_DIST += t/coverage.sh

# The other scripts test the build and the commands.
coverage_tests = $(program_tests) t/0911-run.t t/0912-programs.t t/0915-linking.t \
	t/0930-tool-perf.t t/0931-tool-gdb.t

.PHONY: coverage clean-coverage
coverage: clean-coverage
	$(MAKE) $(AM_MAKEFLAGS) distdir distdir=_coverage
	cd _coverage && MAKE='$(MAKE_COMMAND_NAME)' $(SHELL) t/coverage.sh

clean-local: clean-coverage
clean-coverage:
	rm -rf _coverage
