# Stand-ins for systems that cannot run here; see t/lib/standin.h.

program_tests += t/0770-freebsd.t t/0771-early-noreplace.t t/0772-macos.t
EXTRA_DIST += t/lib/standin.h
