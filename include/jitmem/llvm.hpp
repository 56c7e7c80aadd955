// jitmem's memory for a JIT that is built on LLVM 19 or later. Header-only: link libjitmem and
// LLVM. Include this file, and not its parts.
//
//   jitmem::setUp           for LLJITBuilder and LLLazyJITBuilder: all that they need, in one call
//   jitmem::MemoryManager   for JITLink
//   jitmem::MemoryMapper    for SectionMemoryManager, and so for RuntimeDyld, MCJIT and MLIR
//
// Both classes are thread-safe. Each must outlive the engine or linking layer that uses it.
#ifndef JITMEM_LLVM_HPP
#define JITMEM_LLVM_HPP

#include <jitmem/llvm-builder.hpp>
#include <jitmem/llvm-manager.hpp>
#include <jitmem/llvm-mapper.hpp>

#endif
