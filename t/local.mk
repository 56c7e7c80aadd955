# The tests. To add one in C, write t/NNNN-name.c (see t/lib/harness.h) and list it here.

program_tests = \
	t/0001-harness.t \
	t/0010-options.t \
	t/0011-flags.t \
	t/0012-fields.t \
	t/0013-results.t \
	t/0100-allocate.t \
	t/0110-protect.t \
	t/0120-release.t \
	t/0130-statistics.t \
	t/0140-names.t \
	t/0150-placement.t \
	t/0160-descriptors.t \
	t/0170-scale.t \
	t/0180-patterns.t \
	t/0200-model.t \
	t/0210-concurrency.t \
	t/0300-degrading.t \
	t/0310-hardening.t \
	t/0320-exhaustion.t \
	t/0321-exhaustion-above.t \
	t/0400-buffers.t \
	t/0500-pool-functions.t \
	t/0510-pool-refusals.t \
	t/0520-pool-strategy.t \
	t/0530-pool-memory.t \
	t/0540-pool-model.t \
	t/0550-pool-fork.t \
	t/0560-pool-threads.t \
	t/0570-pool-hostile.t \
	t/0580-pool-descriptors.t \
	t/0590-pool-ownership.t \
	t/0600-engine-symbols.t \
	t/0601-engine-links.t \
	t/0602-engine-floats.t \
	t/0603-engine-names.t \
	t/0610-engine-inputs.t \
	t/0620-engine-memory.t \
	t/0630-engine-placement.t \
	t/0631-engine-moves.t \
	t/0632-engine-instructions.t \
	t/0640-engine-lifetime.t \
	t/0641-engine-handlers.t \
	t/0650-engine-threads.t \
	t/0651-engine-static-tls.t \
	t/0660-engine-unwind.t \
	t/0670-engine-refusals.t \
	t/0680-engine-damage.t \
	t/0683-engine-lines.t \
	t/0684-engine-edges.t

check_PROGRAMS += $(program_tests)

# The helpers, the core and every backend. The core is inside because each calls the other. With
# no shared library to find, libtool makes real programs and not wrapper scripts.
LDADD = t/libtest.la
check_LTLIBRARIES += t/libtest.la
t_libtest_la_LIBADD = libcore.la
t_libtest_la_SOURCES = \
	$(test_backends) \
	t/lib/backends.c t/lib/backends.h \
	t/lib/check.c t/lib/check.h \
	t/lib/code.c t/lib/code.h \
	t/lib/engines.c t/lib/engines.h \
	t/lib/harness.c t/lib/harness.h \
	t/lib/pools.c t/lib/pools.h \
	t/lib/process.c t/lib/process.h \
	t/lib/relocations.c t/lib/relocations.h \
	t/lib/sandbox.c t/lib/sandbox.h \
	t/lib/system.c t/lib/system.h \
	t/lib/test.c t/lib/test.h
test_backends = t/lib/backend-anon.c
if CAN_BUILD_MEMFD
test_backends += t/lib/backend-memfd.c
endif
if CAN_BUILD_SHM
test_backends += t/lib/backend-shm.c
endif

include t/scripts.mk

# What the engine's tests load. It is compiled with flags of its own, and not with CFLAGS.
api_fixtures = \
	t/fixtures/api/anchored.c \
	t/fixtures/api/build.sh \
	t/fixtures/api/descriptor.c \
	t/fixtures/api/exceptions.cpp \
	t/fixtures/api/floats.c \
	t/fixtures/api/forms.c \
	t/fixtures/api/handlers.c \
	t/fixtures/api/hooks.c \
	t/fixtures/api/ifunc.c \
	t/fixtures/api/imports.c \
	t/fixtures/api/near.c \
	t/fixtures/api/note.h \
	t/fixtures/api/objects.cpp \
	t/fixtures/api/order.c \
	t/fixtures/api/paired.c \
	t/fixtures/api/packed.c \
	t/fixtures/api/parts.c \
	t/fixtures/api/provider.c \
	t/fixtures/api/registrar.c \
	t/fixtures/api/relay.c \
	t/fixtures/api/static-tls.c \
	t/fixtures/api/tiny.c \
	t/fixtures/api/tls-user.c \
	t/fixtures/api/tls.c \
	t/fixtures/api/unsure.c \
	t/fixtures/api/weak.c
EXTRA_DIST += $(api_fixtures)
check_DATA += t/objects/stamp

t/objects/stamp: $(api_fixtures) Makefile
	$(AM_V_GEN)CC='$(CC)' CXX='$(CXX)' AR='$(AR)' \
	    $(SHELL) $(srcdir)/t/fixtures/api/build.sh t/objects && touch $@

mostlyclean-local:
	rm -rf t/objects

TESTS = $(program_tests) $(script_tests)
T_LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
T_LOG_DRIVER_FLAGS = --comments
T_LOG_COMPILER = $(SHELL) $(srcdir)/t/lib/launch.sh
EXTRA_DIST += t/lib/launch.sh

# prove looks for its options in the current directory only.
EXTRA_DIST += .proverc
all-local:
	@test -f .proverc || cp $(srcdir)/.proverc .
distclean-local:
	test $(srcdir) -ef . || rm -f .proverc
