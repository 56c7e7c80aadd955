# The tests of llvm.hpp, libjitmem-llvm and jitmem-llvm.
