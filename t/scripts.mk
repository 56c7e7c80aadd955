# The tests that are shell scripts, and the settings through which they learn about the build.

script_tests = \
	t/0901-install.t \
	t/0902-headers.t \
	t/0903-exports.t \
	t/0904-configure.t \
	t/0905-bootstrap.t \
	t/0906-demo.t \
	t/0907-perf.t \
	t/0908-command.t \
	t/0909-probe.t \
	t/0910-emulators.t \
	t/0911-run.t \
	t/0912-programs.t \
	t/0913-programs-aarch64.t \
	t/0914-libraries.t \
	t/0915-linking.t \
	t/0916-brainfuck.t \
	t/0918-default-objects.t \
	t/0919-sanitized-hosts.t \
	t/0938-like-ld.t \
	t/0939-like-dlopen.t

script_files = $(script_tests) t/lib/tap.sh
EXTRA_DIST += $(script_files) t/fixtures/programs t/lib/defaults.sh t/lib/matrix.sh t/lib/oracle.sh

check_PROGRAMS += t/fixtures/hosts/default
t_fixtures_hosts_default_CFLAGS = -Wall -Wextra -fPIE
EXTRA_DIST += t/fixtures/hosts/first.cpp t/fixtures/hosts/second.cpp t/fixtures/hosts/shared.hpp

# The demo once more, with the library that takes its backend from JITMEM_TEST_BACKEND.
check_PROGRAMS += examples/expr-test
examples_expr_test_SOURCES = $(expr_sources)
examples_expr_test_LDADD = t/libtest.la

check_DATA = t/settings.sh
CLEANFILES += t/settings.sh

# Out of tree the scripts are linked into the build tree, so that prove finds them there.
t/settings.sh: Makefile
	$(AM_V_GEN)$(MKDIR_P) t/lib && for file in $(script_files); do \
	    test -f $$file || ln -sf '$(abs_srcdir)'/$$file $$file || exit; \
	done
	$(AM_V_at)setting() { \
	    name=$$1; shift; \
	    printf '%s\n' "$$*" | $(SED) -e "s/'/'\\\\''/g" -e "s/.*/$$name='&'/"; \
	}; { \
	    setting srcdir '$(abs_srcdir)'; \
	    setting bindir '$(bindir)'; \
	    setting docdir '$(docdir)'; \
	    setting includedir '$(includedir)'; \
	    setting libdir '$(libdir)'; \
	    setting mandir '$(mandir)'; \
	    setting build '$(build)'; \
	    setting host '$(host)'; \
	    setting command_sources $(jitmem_SOURCES) $(libcore_la_SOURCES) $(backend_source); \
	    setting BACKEND $(BACKEND); \
	    setting BACKENDS $(BACKENDS); \
	    setting VERSION $(VERSION); \
	    setting MAKE $(MAKE_COMMAND_NAME); \
	    setting AR $(AR); \
	    setting CC $(CC); \
	    setting CXX $(CXX); \
	    setting CPPFLAGS $(CPPFLAGS); \
	    setting CFLAGS $(CFLAGS); \
	    setting LDFLAGS $(LDFLAGS); \
	    setting LIBS $(LIBS); \
	    $(LIBTOOL) --config | $(SED) -n -e 's/^build_libtool_libs=/shared=/p' \
	        -e 's/^build_old_libs=/static=/p'; \
	    echo ': "$${EMULATOR=}"'; \
	} >$@

# Behind a name of its own, because make runs a recipe that mentions MAKE even under -n.
MAKE_COMMAND_NAME = $(MAKE)

.PHONY: clean-script-links
clean-local: clean-script-links
clean-script-links:
	for file in $(script_files); do test ! -h $$file || rm -f $$file; done

check_PROGRAMS += t/fixtures/hosts/plugins
t_fixtures_hosts_plugins_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
