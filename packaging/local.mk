# The slow checks of a release, which "make check" leaves out; see docs/packaging.md.

EXTRA_DIST += packaging

release_checks = check-abi check-builds check-debian check-rpm
.PHONY: $(release_checks)
check-builds check-debian check-rpm: dist-gzip
$(release_checks): t/settings.sh
	prove --norc --verbose --exec '' $(srcdir)/packaging/$@.t
