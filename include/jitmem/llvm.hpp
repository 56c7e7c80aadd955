// jitmem's memory for a JIT that is built on LLVM 14 or later. Header-only: link libjitmem and
// LLVM. Include this file, and not its parts.
//
//   jitmem::newRuntimeDyldLayer   for ORC with RuntimeDyld: the whole layer, in one call
//   jitmem::RuntimeDyldManager    for MCJIT, and for a RuntimeDyld layer of your own
//   jitmem::MemoryMapper          for SectionMemoryManager, and so for MLIR and XLA
//
// From LLVM 19 on, where JITMEM_LLVM_HAS_JITLINK is 1, there are also:
//
//   jitmem::setUp                 for LLJITBuilder and LLLazyJITBuilder: all that they need
//   jitmem::MemoryManager         for JITLink
//
// A MemoryMapper or a MemoryManager is thread-safe, and must outlive whatever uses it.
#ifndef JITMEM_LLVM_HPP
#define JITMEM_LLVM_HPP

#include <llvm/Config/llvm-config.h>

#if LLVM_VERSION_MAJOR < 14
#error "<jitmem/llvm.hpp> needs LLVM 14 or later; <jitmem/rtdyld.h> serves older versions"
#else
#include <jitmem/llvm-mapper.hpp>
#include <jitmem/llvm-rtdyld.hpp>
#if JITMEM_LLVM_HAS_JITLINK
#include <jitmem/llvm-builder.hpp>
#include <jitmem/llvm-manager.hpp>
#endif
#endif

#endif
