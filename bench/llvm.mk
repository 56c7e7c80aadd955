# The rows that link under LLJIT, against LLVM's own memory manager.

if HAVE_LLVM_CXX
benchmarks += bench/llvm-graphs
endif
bench_llvm_graphs_SOURCES = bench/llvm-graphs.cpp
bench_llvm_graphs_LDADD = bench/libtable.la $(LLVM_LIBS)

# Our manager is in the headers, and is compared with one that was optimised.
bench/llvm-graphs.$(OBJEXT): bench/llvm-graphs.cpp $(llvm_cxx_headers) t/fixtures/llvm/objects.hpp
	$(compile_llvm_cxx) -O2 $(srcdir)/bench/llvm-graphs.cpp
