# The quick tests of packaging/ and man/. The slow ones are in packaging/.

script_tests += t/0960-packaging.t t/0961-manual.t t/0964-tutorial.t t/0965-single-file.t \
	t/0967-recipes.t
EXTRA_DIST += t/fixtures/single t/lib/interface.sh

# Installing relinks libjitmem-llvm in the build tree, which no other test may be using meanwhile.
# So the tests that install come last, one at a time.
logs_before_install = $(TEST_LOGS:t/0901-install.log=)
t/0953-llvm-install.log: $(logs_before_install:t/0953-llvm-install.log=)
t/0901-install.log: $(logs_before_install)
