# The quick tests of packaging/ and man/. The slow ones are in packaging/.

script_tests += t/0960-packaging.t t/0961-manual.t
EXTRA_DIST += t/lib/interface.sh
