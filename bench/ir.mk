# The rows that compile IR, against LLJIT.

if WITH_LLVM
benchmarks += bench/ir
endif
bench_ir_CPPFLAGS = $(ir_cppflags)
bench_ir_LDADD = t/libir.la bench/libtable.la $(LLVM_LIBS)
