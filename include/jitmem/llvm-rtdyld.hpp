// The part of <jitmem/llvm.hpp> for RuntimeDyld, under ORC and MCJIT.
//
// An object becomes an image, so small ones share pages. LLVM does not know an object's size until
// it has loaded it, so it writes the sections on the heap, and relocates them for the image.
#ifndef JITMEM_LLVM_RTDYLD_HPP
#define JITMEM_LLVM_RTDYLD_HPP

#include <jitmem/llvm-common.hpp>

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/ExecutionEngine/Orc/RTDyldObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/RTDyldMemoryManager.h>
#include <llvm/Object/SymbolSize.h>
#include <llvm/Support/StringSaver.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

namespace jitmem
{

namespace detail
{

struct FreeImage {
    void operator()(jitmem_image *image) const
    {
        jitmem_image_free(image);
    }
};
using OwnedImage = std::unique_ptr<jitmem_image, FreeImage>;

// An object from the time that it is loaded until its image is published.
class OpenImage
{
  public:
    // LLVM may resolve branches while it loads, so the code keeps the distances that it had then.
    void reserveCode(size_t size, llvm::Align alignment)
    {
        code_ = static_cast<uint8_t *>(heap_.Allocate(size, alignment));
        codeRoom_ = size;
    }

    // Where the section is written.
    uint8_t *addSection(jitmem_purpose purpose, size_t size, llvm::Align alignment, unsigned id)
    {
        jitmem_image_part &part = parts_[purpose];
        const auto offset = static_cast<size_t>(llvm::alignTo(part.size, alignment));
        part.size = offset + size;
        part.alignment = std::max(part.alignment, static_cast<size_t>(alignment.value()));
        const bool isReserved = purpose == JITMEM_CODE && part.size <= codeRoom_;
        uint8_t *bytes =
            isReserved ? code_ + offset : static_cast<uint8_t *>(heap_.Allocate(size, alignment));
        sections_.push_back({purpose, id, offset, size, bytes});
        std::fill_n(bytes, size, 0);
        return bytes;
    }

    // Gives the numbers and addresses of the sections of code.
    std::vector<std::pair<unsigned, uint64_t>> place(jitmem_mapper *mapper,
                                                     llvm::RuntimeDyld &linker)
    {
        jitmem_image *made = nullptr;
        if (jitmem_image_new(mapper, parts_, &made))
            llvm::report_fatal_error(jitmem_last_error(), false);
        image_.reset(made);
        std::vector<std::pair<unsigned, uint64_t>> code;
        for (const Section &section : sections_) {
            const uint64_t address =
                reinterpret_cast<uintptr_t>(parts_[section.purpose].address) + section.offset;
            linker.reassignSectionAddress(section.id, address);
            if (section.purpose == JITMEM_CODE)
                code.emplace_back(section.id, address);
        }
        return code;
    }

    void addFunctions(const llvm::RuntimeDyld &linker, const llvm::object::ObjectFile &object)
    {
        const auto lines = hasLines(object) ? llvm::DWARFContext::create(object) : nullptr;
        for (const auto &sized : llvm::object::computeSymbolSizes(object))
            llvm::consumeError(addFunction(linker, sized.first, sized.second, lines.get()));
    }

    void offerFrames(uint64_t address)
    {
        if (holds(JITMEM_RODATA, address) || holds(JITMEM_RWDATA, address))
            frames_ = reinterpret_cast<void *>(static_cast<uintptr_t>(address));
    }

    // Null on failure.
    OwnedImage publish()
    {
        for (const Section &section : sections_)
            std::copy_n(section.bytes, section.size,
                        static_cast<uint8_t *>(parts_[section.purpose].write) + section.offset);
        std::vector<jitmem_line> lines;
        lines.reserve(lines_.size());
        for (const auto &line : lines_)
            lines.push_back(line.second);
        functions_.insert(functions_.end(), locals_.begin(), locals_.end());
        jitmem_image_details details{};
        details.struct_size = sizeof details;
        details.functions = functions_.empty() ? nullptr : functions_.data();
        details.function_count = functions_.size();
        details.eh_frame = frames_;
        details.lines = lines.empty() ? nullptr : lines.data();
        details.line_count = lines.size();
        return jitmem_image_publish(image_.get(), &details) ? nullptr : std::move(image_);
    }

  private:
    using Symbol = llvm::object::SymbolRef;

    struct Section {
        jitmem_purpose purpose;
        unsigned id;
        size_t offset, size; // in its part
        const uint8_t *bytes;
    };

    static bool hasLines(const llvm::object::ObjectFile &object)
    {
        return llvm::any_of(object.sections(), [](const llvm::object::SectionRef &section) {
            return section.isDebugSection();
        });
    }

    uint64_t offsetIn(jitmem_purpose purpose, uint64_t address) const
    {
        return address - reinterpret_cast<uintptr_t>(parts_[purpose].address);
    }

    bool holds(jitmem_purpose purpose, uint64_t address) const
    {
        return offsetIn(purpose, address) < parts_[purpose].size;
    }

    // A weak function may have given way to another object's, and then lies elsewhere.
    llvm::Error addFunction(const llvm::RuntimeDyld &linker, const Symbol &symbol, uint64_t size,
                            llvm::DWARFContext *lines)
    {
        auto type = symbol.getType();
        if (!type || *type != Symbol::ST_Function)
            return type.takeError();
        auto name = symbol.getName();
        if (!name)
            return name.takeError();
        const uint64_t address = linker.getSymbol(*name).getAddress();
        if (!holds(JITMEM_CODE, address))
            return llvm::Error::success();
        auto flags = symbol.getFlags();
        if (!flags)
            return flags.takeError();
        const uint64_t offset = offsetIn(JITMEM_CODE, address);
        size = std::min<uint64_t>(size, parts_[JITMEM_CODE].size - offset);
        ((*flags & Symbol::SF_Global) ? functions_ : locals_)
            .push_back({static_cast<char *>(parts_[JITMEM_CODE].address) + offset,
                        static_cast<size_t>(size), texts_.save(*name).data()});
        return lines ? addLines(*lines, symbol, offset, size) : llvm::Error::success();
    }

    // The object's lines have the addresses that it had before it was loaded.
    llvm::Error addLines(llvm::DWARFContext &lines, const Symbol &symbol, uint64_t offset,
                         uint64_t size)
    {
        using Wanted = llvm::DILineInfoSpecifier;
        auto start = symbol.getAddress();
        if (!start)
            return start.takeError();
        auto section = symbol.getSection();
        if (!section)
            return section.takeError();
        const Wanted wanted(Wanted::FileLineInfoKind::AbsoluteFilePath);
        for (const auto &row :
             lines.getLineInfoForAddressRange({*start, (*section)->getIndex()}, size, wanted)) {
            const auto at = static_cast<uint32_t>(offset + row.first - *start);
            if (row.first - *start < size && row.second.Line > 0)
                lines_[at] = {at, row.second.Line, texts_.save(row.second.FileName).data()};
        }
        return llvm::Error::success();
    }

    OwnedImage image_;
    jitmem_image_part parts_[3] = {};
    uint8_t *code_ = nullptr;
    size_t codeRoom_ = 0;
    std::vector<Section> sections_;
    std::vector<jitmem_image_function> functions_, locals_;
    std::map<uint32_t, jitmem_line> lines_;
    const void *frames_ = nullptr;
    llvm::BumpPtrAllocator heap_;
    llvm::UniqueStringSaver texts_{heap_};
};

} // namespace detail

// Packs objects, and gives their names, frames and lines to the unwinder and the tools. It serves
// one MCJIT, or one object under ORC. Any number of them, on any threads, may share a mapper.
class RuntimeDyldManager final : public llvm::RTDyldMemoryManager
{
  public:
    // flags are a mapper's. Null on failure, with the cause in jitmem_last_error().
    static std::unique_ptr<RuntimeDyldManager> create(llvm::StringRef name, unsigned flags = 0)
    {
        detail::SharedMapper mapper;
        if (detail::newMapper(name, flags, mapper))
            return nullptr;
        return std::make_unique<RuntimeDyldManager>(std::move(mapper));
    }

    explicit RuntimeDyldManager(std::shared_ptr<jitmem_mapper> mapper) : mapper_(std::move(mapper))
    {
    }

    // For statistics and trimming. It stays ours.
    jitmem_mapper *mapper() const
    {
        return mapper_.get();
    }

    bool needsToReserveAllocationSpace() override
    {
        return true;
    }

    void reserveAllocationSpace(uintptr_t codeSize, detail::Alignment codeAlignment, uintptr_t,
                                detail::Alignment, uintptr_t, detail::Alignment) override
    {
        loading_ = std::make_unique<detail::OpenImage>();
        loading_->reserveCode(codeSize, llvm::Align(codeAlignment));
        moveEarlierCode(uint64_t{1} << 62);
    }

    uint8_t *allocateCodeSection(uintptr_t size, unsigned alignment, unsigned id,
                                 llvm::StringRef) override
    {
        return addSection(JITMEM_CODE, size, alignment, id);
    }

    uint8_t *allocateDataSection(uintptr_t size, unsigned alignment, unsigned id, llvm::StringRef,
                                 bool isReadOnly) override
    {
        return addSection(isReadOnly ? JITMEM_RODATA : JITMEM_RWDATA, size, alignment, id);
    }

    using RTDyldMemoryManager::notifyObjectLoaded;

    void notifyObjectLoaded(llvm::RuntimeDyld &linker,
                            const llvm::object::ObjectFile &object) override
    {
        moveEarlierCode(0);
        const auto code = loading_->place(mapper(), linker);
        if (detail::resolvesBranchesEarly && object.getArch() == llvm::Triple::aarch64)
            earlierCode_.insert(earlierCode_.end(), code.begin(), code.end());
        linker_ = &linker;
        loading_->addFunctions(linker, object);
        open_.push_back(std::move(loading_));
    }

    // The frames come and go with their image.
    void registerEHFrames(uint8_t *, uint64_t address, size_t) override
    {
        for (const auto &image : open_)
            image->offerFrames(address);
    }

    void deregisterEHFrames() override
    {
    }

    // True on failure.
    bool finalizeMemory(std::string *message = nullptr) override
    {
        bool hasFailed = false;
        for (const auto &image : open_) {
            published_.push_back(image->publish());
            if (!published_.back() && message)
                *message = jitmem_last_error();
            hasFailed |= !published_.back();
        }
        open_.clear();
        return hasFailed;
    }

  private:
    // A branch to an earlier object must get a stub, though that may seem near to the heap.
    void moveEarlierCode(uint64_t distance)
    {
        for (const auto &section : earlierCode_)
            linker_->reassignSectionAddress(section.first, section.second + distance);
    }

    uint8_t *addSection(jitmem_purpose purpose, size_t size, unsigned alignment, unsigned id)
    {
        const llvm::Align aligned(alignment ? alignment : alignof(std::max_align_t));
        return loading_->addSection(purpose, std::max<size_t>(size, 1), aligned, id);
    }

    detail::SharedMapper mapper_;
    std::vector<std::unique_ptr<detail::OpenImage>> open_;
    std::unique_ptr<detail::OpenImage> loading_;
    llvm::RuntimeDyld *linker_ = nullptr;
    std::vector<std::pair<unsigned, uint64_t>> earlierCode_;
    std::vector<detail::OwnedImage> published_;
};

// A linking layer for ORC, whose objects share this mapper.
inline std::unique_ptr<llvm::orc::RTDyldObjectLinkingLayer>
newRuntimeDyldLayer(llvm::orc::ExecutionSession &session, std::shared_ptr<jitmem_mapper> mapper)
{
    // The arguments vary with LLVM's version.
    auto layer = std::make_unique<llvm::orc::RTDyldObjectLinkingLayer>(
        session, [mapper = std::move(mapper)](auto &&...) {
            return std::make_unique<RuntimeDyldManager>(mapper);
        });
    // Code that handles exceptions defines a symbol that is not in its IR.
    layer->setAutoClaimResponsibilityForObjectSymbols(true);
    return layer;
}

// The same with a mapper of its own, which has this name and these flags.
inline llvm::Expected<std::unique_ptr<llvm::orc::RTDyldObjectLinkingLayer>>
newRuntimeDyldLayer(llvm::orc::ExecutionSession &session, llvm::StringRef name, unsigned flags = 0)
{
    detail::SharedMapper mapper;
    if (const int result = detail::newMapper(name, flags, mapper))
        return detail::error(result);
    return newRuntimeDyldLayer(session, std::move(mapper));
}

} // namespace jitmem

#endif
