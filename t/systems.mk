# The rules of systems that cannot run here. Most are tested on stand-ins; see t/lib/standin.h.

program_tests += t/0770-freebsd.t t/0772-macos.t t/0773-landing-pads.t
EXTRA_DIST += t/lib/standin.h
