# The tests of <jitmem/llvm.hpp>, libjitmem-llvm and jitmem-llvm. Where a program cannot be built,
# the script for the same part skips and says why.

script_tests += \
	t/0950-llvm-examples.t \
	t/0951-llvm-command.t \
	t/0952-llvm-programs.t \
	t/0953-llvm-install.t
EXTRA_DIST += t/fixtures/llvm

program_tests += t/0840-images.t t/0841-rtdyld-callbacks.t t/0842-linker-details.t
t_0840_images_t_SOURCES = t/0840-images.c $(tool_helpers)
t_0841_rtdyld_callbacks_t_SOURCES = t/0841-rtdyld-callbacks.c $(tool_helpers)
if HAVE_LLJIT
program_tests += t/0860-llvm-rtdyld.t
endif
if HAVE_LLVM_CXX
program_tests += t/0850-llvm-memory.t t/0851-llvm-code.t t/0870-llvm-runtimedyld.t
check_PROGRAMS += examples/llvm/lljit-test
endif
if HAVE_MLIR
check_PROGRAMS += examples/llvm/mlir-test
endif
if WITH_LLVM
program_tests += t/0800-llvm-options.t t/0810-llvm-wrappers.t t/0820-llvm-errors.t
check_LTLIBRARIES += t/libir.la
endif

jit_headers = $(llvm_cxx_headers) \
	t/fixtures/llvm/jits.hpp t/fixtures/llvm/objects.hpp t/lib/harness.h t/lib/test.h
t_0850_llvm_memory_t_SOURCES = t/0850-llvm-memory.cpp
t_0850_llvm_memory_t_LDADD = t/libtest.la $(LLVM_LIBS)
t/0850-llvm-memory.$(OBJEXT): t/0850-llvm-memory.cpp $(jit_headers)
	$(compile_llvm_cxx) $(srcdir)/t/0850-llvm-memory.cpp
t_0851_llvm_code_t_SOURCES = t/0851-llvm-code.cpp
t_0851_llvm_code_t_LDADD = t/libtest.la $(LLVM_LIBS)
t/0851-llvm-code.$(OBJEXT): t/0851-llvm-code.cpp $(jit_headers)
	$(compile_llvm_cxx) $(srcdir)/t/0851-llvm-code.cpp

# .ci/matrix builds these two for versions of LLVM that are too old for the rest.
t_0870_llvm_runtimedyld_t_SOURCES = t/0870-llvm-runtimedyld.cpp
t_0870_llvm_runtimedyld_t_LDADD = t/libtest.la $(LLVM_LIBS)
t/0870-llvm-runtimedyld.$(OBJEXT): t/0870-llvm-runtimedyld.cpp $(jit_headers)
	$(compile_llvm_cxx) $(srcdir)/t/0870-llvm-runtimedyld.cpp
t_0860_llvm_rtdyld_t_CPPFLAGS = $(ir_cppflags)
t_0860_llvm_rtdyld_t_LDADD = t/libtest.la $(LLVM_LIBS)

# The examples' objects, with the library that takes its backend from JITMEM_TEST_BACKEND.
examples_llvm_lljit_test_SOURCES = $(examples_llvm_lljit_SOURCES)
examples_llvm_lljit_test_LDADD = t/libtest.la $(LLVM_LIBS)
examples_llvm_mlir_test_SOURCES = $(examples_llvm_mlir_SOURCES)
examples_llvm_mlir_test_LDADD = t/libtest.la $(MLIR_LIBS) $(LLVM_LIBS)

# libjitmem-llvm's code, to go on top of that library too.
t_libir_la_SOURCES = $(libjitmem_llvm_la_SOURCES) t/lib/ir.c t/lib/ir.h
t_libir_la_CPPFLAGS = $(ir_cppflags)
ir_cppflags = $(AM_CPPFLAGS) $(LLVM_CPPFLAGS)
ir_libraries = t/libir.la t/libtest.la $(LLVM_LIBS)

t_0800_llvm_options_t_CPPFLAGS = $(ir_cppflags)
t_0800_llvm_options_t_LDADD = $(ir_libraries)
t_0810_llvm_wrappers_t_CPPFLAGS = $(ir_cppflags)
t_0810_llvm_wrappers_t_LDADD = $(ir_libraries)
t_0820_llvm_errors_t_CPPFLAGS = $(ir_cppflags)
t_0820_llvm_errors_t_LDADD = $(ir_libraries)

check_DATA += t/llvm-settings.sh
CLEANFILES += t/llvm-settings.sh
t/llvm-settings.sh: Makefile
	$(AM_V_GEN)$(MKDIR_P) t && printf "%s='%s'\n" \
	    LLVM_CONFIG '$(LLVM_CONFIG)' \
	    LLVM_CPPFLAGS '$(LLVM_CPPFLAGS)' \
	    llvm_examples '$(llvm_examples)' \
	    commands '$(bin_PROGRAMS)' >$@
script_files += t/lib/llvm.sh
