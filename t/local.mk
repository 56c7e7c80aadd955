# The tests. To add one in C, write t/NNNN-name.c (see t/lib/harness.h) and list it here.

program_tests = \
	t/0001-harness.t \
	t/0010-options.t \
	t/0100-allocate.t \
	t/0110-protect.t \
	t/0120-release.t \
	t/0130-statistics.t \
	t/0140-names.t \
	t/0150-placement.t \
	t/0160-descriptors.t \
	t/0170-scale.t \
	t/0200-model.t \
	t/0210-concurrency.t \
	t/0300-degrading.t \
	t/0310-hardening.t \
	t/0320-exhaustion.t \
	t/0400-buffers.t \
	t/0500-pool-functions.t \
	t/0510-pool-refusals.t \
	t/0520-pool-strategy.t \
	t/0530-pool-memory.t \
	t/0540-pool-model.t \
	t/0550-pool-fork.t \
	t/0560-pool-threads.t \
	t/0570-pool-hostile.t \
	t/0580-pool-descriptors.t

check_PROGRAMS += $(program_tests)

# The helpers, the core and every backend. The core is inside because each calls the other. With
# no shared library to find, libtool makes real programs and not wrapper scripts.
LDADD = t/libtest.la
check_LTLIBRARIES += t/libtest.la
t_libtest_la_LIBADD = libcore.la
t_libtest_la_SOURCES = \
	t/lib/backend-anon.c \
	t/lib/backends.c t/lib/backends.h \
	t/lib/check.c t/lib/check.h \
	t/lib/code.c t/lib/code.h \
	t/lib/harness.c t/lib/harness.h \
	t/lib/pools.c t/lib/pools.h \
	t/lib/process.c t/lib/process.h \
	t/lib/sandbox.c t/lib/sandbox.h \
	t/lib/test.c t/lib/test.h
if CAN_BUILD_MEMFD
t_libtest_la_SOURCES += t/lib/backend-memfd.c
endif
if CAN_BUILD_SHM
t_libtest_la_SOURCES += t/lib/backend-shm.c
endif

include t/scripts.mk

TESTS = $(program_tests) $(script_tests)
TEST_EXTENSIONS = .t
T_LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
T_LOG_DRIVER_FLAGS = --comments

# prove looks for its options in the current directory only.
EXTRA_DIST += .proverc
all-local:
	@test -f .proverc || cp $(srcdir)/.proverc .
distclean-local:
	test $(srcdir) -ef . || rm -f .proverc
