# The tests of the support for perf and GDB.
