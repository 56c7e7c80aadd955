// The part of <jitmem/llvm.hpp> that knows how versions of LLVM differ. The parts that serve
// LLVM 14 keep to C++14, as it does.
#ifndef JITMEM_LLVM_VERSIONS_HPP
#define JITMEM_LLVM_VERSIONS_HPP

#include <llvm/ADT/StringRef.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/Alignment.h>

#define JITMEM_LLVM_HAS_JITLINK (LLVM_VERSION_MAJOR >= 19)

namespace jitmem // NOLINT(modernize-concat-nested-namespaces)
{
namespace detail
{

// As RuntimeDyld gives it when it reserves space.
#if LLVM_VERSION_MAJOR < 16
using Alignment = uint32_t;
#else
using Alignment = llvm::Align;
#endif

// Whether RuntimeDyld resolves aarch64's branches between sections before they have addresses.
constexpr bool resolvesBranchesEarly = LLVM_VERSION_MAJOR < 19;

// Of a symbol of JITLink's.
template <typename Symbol> llvm::StringRef nameOf(const Symbol &symbol)
{
#if LLVM_VERSION_MAJOR < 20
    return symbol.getName();
#else
    return *symbol.getName();
#endif
}

} // namespace detail
} // namespace jitmem

#endif
