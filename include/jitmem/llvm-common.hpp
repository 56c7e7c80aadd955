// What the parts of <jitmem/llvm.hpp> share: a mapper's ownership, protections and errors.
#ifndef JITMEM_LLVM_COMMON_HPP
#define JITMEM_LLVM_COMMON_HPP

#include <jitmem.h>
#include <jitmem/llvm-versions.hpp>

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>
#include <llvm/Support/Memory.h>

#include <memory>
#include <system_error>

namespace jitmem // NOLINT(modernize-concat-nested-namespaces)
{
namespace detail
{

using SharedMapper = std::shared_ptr<jitmem_mapper>;

// Gives the result of jitmem_mapper_new.
inline int newMapper(llvm::StringRef name, unsigned flags, SharedMapper &made)
{
    jitmem_mapper_options options{};
    options.struct_size = sizeof options;
    options.flags = flags;
    jitmem_mapper *mapper = nullptr;
    const int result = jitmem_mapper_new(name.str().c_str(), &options, &mapper);
    made.reset(mapper, jitmem_mapper_free);
    return result;
}

inline unsigned protection(unsigned flags)
{
    using llvm::sys::Memory;
    return ((flags & Memory::MF_READ) ? unsigned{JITMEM_READ} : 0U) |
           ((flags & Memory::MF_WRITE) ? unsigned{JITMEM_WRITE} : 0U) |
           ((flags & Memory::MF_EXEC) ? unsigned{JITMEM_EXEC} : 0U);
}

inline std::error_code errorCode(int result)
{
    return result ? std::error_code(-result, std::generic_category()) : std::error_code();
}

inline llvm::Error error(int result)
{
    if (!result)
        return llvm::Error::success();
    return llvm::make_error<llvm::StringError>(jitmem_last_error(), errorCode(result));
}

} // namespace detail
} // namespace jitmem

#endif
