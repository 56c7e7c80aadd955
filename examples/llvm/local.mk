# <jitmem/llvm.hpp> under LLJIT and MLIR. Built by "make llvm-examples", and for the tests.

# LLVM's headers take long to optimise. Under AddressSanitizer their inline allocators poison
# memory that an LLVM built without it never unpoisons.
compile_llvm_cxx = $(AM_V_CXX)$(MKDIR_P) examples/llvm t && \
	$(CXXCOMPILE) $(LLVM_CPPFLAGS) $(LLVM_CXXFLAGS) -O0 -g0 -fno-sanitize=all -c -o $@
llvm_cxx_headers = $(pkginclude_HEADERS) examples/llvm/linkers.hpp examples/llvm/report.hpp

examples/llvm/lljit.$(OBJEXT): examples/llvm/lljit.cpp $(llvm_cxx_headers)
	$(compile_llvm_cxx) $(srcdir)/examples/llvm/lljit.cpp
examples/llvm/mlir.$(OBJEXT): examples/llvm/mlir.cpp $(llvm_cxx_headers)
	$(compile_llvm_cxx) $(srcdir)/examples/llvm/mlir.cpp

llvm_examples =
if HAVE_LLVM_CXX
llvm_examples += examples/llvm/lljit
endif
if HAVE_MLIR
llvm_examples += examples/llvm/mlir
endif
EXTRA_PROGRAMS += $(llvm_examples)

examples_llvm_lljit_SOURCES = examples/llvm/lljit.cpp examples/llvm/linkers.hpp examples/llvm/report.hpp
examples_llvm_lljit_LDADD = libjitmem.la $(LLVM_LIBS)
examples_llvm_lljit_LDFLAGS = -no-install

examples_llvm_mlir_SOURCES = examples/llvm/mlir.cpp examples/llvm/report.hpp
examples_llvm_mlir_LDADD = libjitmem.la $(MLIR_LIBS) $(LLVM_LIBS)
examples_llvm_mlir_LDFLAGS = -no-install

.PHONY: llvm-examples
llvm-examples: $(llvm_examples)
	@test -f examples/llvm/lljit$(EXEEXT) || { echo 'configure found no LLVM 19 with C++17' >&2; exit 1; }
