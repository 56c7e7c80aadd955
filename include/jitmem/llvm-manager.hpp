// The part of <jitmem/llvm.hpp> for JITLink.
//
// A link graph becomes an image, so small ones share pages. The rare segments that an image cannot
// hold get blocks of their own, as close to it as there is room.
#ifndef JITMEM_LLVM_MANAGER_HPP
#define JITMEM_LLVM_MANAGER_HPP

#include <jitmem/llvm-common.hpp>

#include <llvm/ExecutionEngine/JITLink/JITLink.h>
#include <llvm/ExecutionEngine/JITLink/JITLinkMemoryManager.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace jitmem
{

// Who tells the unwinder of an ELF graph's frames. Only jitmem passes them on to the tools.
enum class Frames { LeftToLLVM, Registered };

namespace detail
{

// What is left of a graph once it is linked.
struct LinkedGraph {
    jitmem_image *image = nullptr;
    std::vector<jitmem_block> blocks;
    std::vector<llvm::orc::shared::WrapperFunctionCall> undoActions;
};

inline llvm::Error undo(jitmem_mapper *mapper, LinkedGraph &linked)
{
    llvm::Error errors = llvm::Error::success();
    for (; !linked.undoActions.empty(); linked.undoActions.pop_back())
        errors = llvm::joinErrors(std::move(errors),
                                  linked.undoActions.back().runWithSPSRetErrorMerged());
    for (jitmem_block &block : linked.blocks)
        errors = llvm::joinErrors(std::move(errors), error(jitmem_release(mapper, &block)));
    jitmem_image_free(std::exchange(linked.image, nullptr));
    return errors;
}

// A graph from the time that it gets its addresses until it can run.
class GraphAllocation final : public llvm::jitlink::JITLinkMemoryManager::InFlightAlloc
{
  public:
    GraphAllocation(jitmem_mapper *mapper, llvm::jitlink::LinkGraph &graph, Frames frames)
        : mapper_(mapper), graph_(graph),
          frames_(frames == Frames::Registered ? takeFrames(graph) : nullptr), layout_(graph)
    {
    }

    llvm::Error place()
    {
        int result = placeInImage();
        for (auto &[group, segment] : layout_.segments())
            if (!result && !fitsImage(group, segment))
                result = placeApart(group, segment);
        return undoIf(result ? error(result) : layout_.apply());
    }

    void finalize(OnFinalizedFunction done) override
    {
        using llvm::jitlink::JITLinkMemoryManager;
        if (llvm::Error failure = undoIf(publish()))
            done(std::move(failure));
        else
            done(JITLinkMemoryManager::FinalizedAlloc(Address::fromPtr(linked_.release())));
    }

    void abandon(OnAbandonedFunction done) override
    {
        done(undo(mapper_, *linked_));
    }

  private:
    using Address = llvm::orc::ExecutorAddr;
    using Group = llvm::orc::AllocGroup;
    using Segment = llvm::jitlink::BasicLayout::Segment;

    // LLVM's plugins find the frames by the section's name, and some versions of LLJIT add such a
    // plugin unasked. Under another name the frames are registered once, by us.
    static llvm::jitlink::Section *takeFrames(llvm::jitlink::LinkGraph &graph)
    {
        llvm::jitlink::Section *found = graph.findSectionByName(".eh_frame");
        if (!found || found->blocks_size() == 0)
            return nullptr;
        auto &taken = graph.createSection(".jitmem.eh_frame", found->getMemProt());
        graph.mergeSections(taken, *found);
        // Padding in the place of a discarded record would read as the end of the table.
        for (llvm::jitlink::Block *record : taken.blocks()) {
            record->setAlignmentOffset(0);
            record->setAlignment(sizeof(uint32_t));
        }
        return &taken;
    }

    static uint64_t sizeOf(const Segment &segment)
    {
        return segment.ContentSize + segment.ZeroFillSize;
    }

    // Too large a size stays so, for the library to refuse.
    static size_t narrow(uint64_t size)
    {
        return static_cast<size_t>(std::min<uint64_t>(size, SIZE_MAX));
    }

    static unsigned protectionOf(Group group)
    {
        return protection(llvm::orc::toSysMemoryProtectionFlags(group.getMemProt()));
    }

    static jitmem_purpose purposeOf(Group group)
    {
        return (protectionOf(group) & JITMEM_EXEC)    ? JITMEM_CODE
               : (protectionOf(group) & JITMEM_WRITE) ? JITMEM_RWDATA
                                                      : JITMEM_RODATA;
    }

    static bool isTemporary(Group group)
    {
        return group.getMemLifetime() == llvm::orc::MemLifetime::Finalize;
    }

    static bool fitsImage(Group group, const Segment &segment)
    {
        constexpr uint64_t largest = uint64_t{3} << 29;
        const bool isWritableCode =
            purposeOf(group) == JITMEM_CODE && (protectionOf(group) & JITMEM_WRITE);
        return !isTemporary(group) && !isWritableCode && sizeOf(segment) <= largest;
    }

    int placeInImage()
    {
        for (auto &[group, segment] : layout_.segments()) {
            if (!fitsImage(group, segment))
                continue;
            jitmem_image_part &part = parts_[purposeOf(group)];
            segment.Addr = Address(llvm::alignTo(part.size, segment.Alignment));
            part.size = narrow(segment.Addr.getValue() + sizeOf(segment));
            part.alignment = std::max(part.alignment, narrow(segment.Alignment.value()));
        }
        if (const int result = jitmem_image_new(mapper_, parts_, &linked_->image))
            return result;
        for (auto &[group, segment] : layout_.segments()) {
            if (!fitsImage(group, segment))
                continue;
            const jitmem_image_part &part = parts_[purposeOf(group)];
            segment.WorkingMem = static_cast<char *>(part.write) + segment.Addr.getValue();
            segment.Addr += Address::fromPtr(part.address).getValue();
        }
        return 0;
    }

    int placeApart(Group group, Segment &segment)
    {
        jitmem_block_options options{};
        options.struct_size = sizeof options;
        options.alignment = std::max(narrow(segment.Alignment.value()), jitmem_page_size());
        options.hint = parts_[JITMEM_CODE].address;
        jitmem_block block;
        if (const int result = jitmem_allocate_with(mapper_, purposeOf(group),
                                                    std::max<size_t>(narrow(sizeOf(segment)), 1),
                                                    JITMEM_READ | JITMEM_WRITE, &options, &block))
            return result;
        linked_->blocks.push_back(block);
        blockGroups_.push_back(group);
        segment.Addr = Address::fromPtr(block.base);
        segment.WorkingMem = static_cast<char *>(block.base);
        return 0;
    }

    llvm::Error undoIf(llvm::Error failure)
    {
        return failure ? llvm::joinErrors(std::move(failure), undo(mapper_, *linked_))
                       : std::move(failure);
    }

    // Lists those in the image, with the local ones last, and names any others at once.
    std::vector<jitmem_image_function> listFunctions()
    {
        const jitmem_image_part &code = parts_[JITMEM_CODE];
        std::vector<jitmem_image_function> functions, locals;
        for (const llvm::jitlink::Symbol *symbol : graph_.defined_symbols()) {
            if (!symbol->hasName() || !symbol->isCallable())
                continue;
            const char *name = graph_.allocateCString(nameOf(*symbol)).data();
            void *start = symbol->getAddress().toPtr<void *>();
            const size_t size = narrow(symbol->getSize());
            const uint64_t offset = symbol->getAddress() - Address::fromPtr(code.address);
            if (offset < code.size)
                (symbol->getScope() == llvm::jitlink::Scope::Local ? locals : functions)
                    .push_back({start, std::min(size, code.size - narrow(offset)), name});
            else if (!linked_->blocks.empty())
                jitmem_name_code(mapper_, {start, size}, name);
        }
        functions.insert(functions.end(), locals.begin(), locals.end());
        return functions;
    }

    int protect()
    {
        const std::vector<jitmem_image_function> functions = listFunctions();
        jitmem_image_details details{};
        details.struct_size = sizeof details;
        details.functions = functions.empty() ? nullptr : functions.data();
        details.function_count = functions.size();
        if (frames_)
            details.eh_frame = llvm::jitlink::SectionRange(*frames_).getStart().toPtr<void *>();
        int result = jitmem_image_publish(linked_->image, &details);
        for (size_t index = 0; index < blockGroups_.size() && !result; index++)
            result =
                jitmem_protect(mapper_, linked_->blocks[index], protectionOf(blockGroups_[index]));
        return result;
    }

    llvm::Error publish()
    {
        if (const int result = protect())
            return error(result);
        for (auto &action : graph_.allocActions()) {
            if (action.Finalize)
                if (llvm::Error failure = action.Finalize.runWithSPSRetErrorMerged())
                    return failure;
            if (action.Dealloc)
                linked_->undoActions.push_back(std::move(action.Dealloc));
        }
        graph_.allocActions().clear();
        // A release empties the block. One that fails is tried again with the others.
        for (size_t index = 0; index < blockGroups_.size(); index++)
            if (isTemporary(blockGroups_[index]))
                jitmem_release(mapper_, &linked_->blocks[index]);
        return llvm::Error::success();
    }

    jitmem_mapper *mapper_;
    llvm::jitlink::LinkGraph &graph_;
    llvm::jitlink::Section *frames_;
    llvm::jitlink::BasicLayout layout_;
    jitmem_image_part parts_[3] = {};
    std::vector<Group> blockGroups_; // one for each of the linked graph's blocks
    std::unique_ptr<LinkedGraph> linked_ = std::make_unique<LinkedGraph>();
};

} // namespace detail

// Packs link graphs, and tells profilers and debuggers the names of their functions.
class MemoryManager final : public llvm::jitlink::JITLinkMemoryManager
{
  public:
    // flags are a mapper's. Null on failure, with the cause in jitmem_last_error().
    static std::unique_ptr<MemoryManager> create(llvm::StringRef name, unsigned flags = 0)
    {
        detail::SharedMapper mapper;
        if (detail::newMapper(name, flags, mapper))
            return nullptr;
        return std::make_unique<MemoryManager>(std::move(mapper), Frames::LeftToLLVM);
    }

    // All that use one mapper must agree on frames, and an engine registers its own.
    MemoryManager(std::shared_ptr<jitmem_mapper> mapper, Frames frames)
        : mapper_(std::move(mapper)), frames_(frames)
    {
    }

    // For statistics and trimming. It stays ours.
    jitmem_mapper *mapper() const
    {
        return mapper_.get();
    }

    using JITLinkMemoryManager::allocate;
    using JITLinkMemoryManager::deallocate;

    void allocate(const llvm::jitlink::JITLinkDylib *, llvm::jitlink::LinkGraph &graph,
                  OnAllocatedFunction done) override
    {
        auto allocation = std::make_unique<detail::GraphAllocation>(mapper(), graph, frames_);
        if (llvm::Error error = allocation->place())
            done(std::move(error));
        else
            done(std::move(allocation));
    }

    void deallocate(std::vector<FinalizedAlloc> allocations, OnDeallocatedFunction done) override
    {
        llvm::Error errors = llvm::Error::success();
        for (; !allocations.empty(); allocations.pop_back()) {
            const std::unique_ptr<detail::LinkedGraph> linked(
                allocations.back().release().toPtr<detail::LinkedGraph *>());
            errors = llvm::joinErrors(std::move(errors), detail::undo(mapper(), *linked));
        }
        done(std::move(errors));
    }

  private:
    detail::SharedMapper mapper_;
    Frames frames_;
};

} // namespace jitmem

#endif
