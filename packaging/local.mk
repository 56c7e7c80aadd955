# The checks of a release; see docs/packaging.md.

EXTRA_DIST += packaging

# These are slow, so "make check" leaves them out.
release_checks = check-abi check-builds check-debian check-rpm
.PHONY: $(release_checks)
check-builds check-debian check-rpm: dist-gzip
$(release_checks): t/settings.sh
	prove --norc --verbose --exec '' $(srcdir)/packaging/$@.t
