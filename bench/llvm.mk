# The rows that go through the adapters for LLVM.

if HAVE_LLVM_CXX
benchmarks += bench/llvm-graphs bench/llvm-sections
endif
bench_llvm_graphs_SOURCES = bench/llvm-graphs.cpp
bench_llvm_graphs_LDADD = bench/libtable.la $(LLVM_LIBS)
bench_llvm_sections_SOURCES = bench/llvm-sections.cpp
bench_llvm_sections_LDADD = bench/libtable.la $(LLVM_LIBS)

# Our manager is in the headers, and is compared with one that was optimised.
bench/llvm-graphs.$(OBJEXT): bench/llvm-graphs.cpp $(llvm_cxx_headers) t/fixtures/llvm/objects.hpp
	$(compile_llvm_cxx) -O2 $(srcdir)/bench/llvm-graphs.cpp
bench/llvm-sections.$(OBJEXT): bench/llvm-sections.cpp $(llvm_cxx_headers) bench/xla.h
	$(compile_llvm_cxx) -O2 $(srcdir)/bench/llvm-sections.cpp
