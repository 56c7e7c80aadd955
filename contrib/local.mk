# Adapters for other projects' JITs. Their checks download sources, so "make check" leaves them out.

EXTRA_DIST += contrib
