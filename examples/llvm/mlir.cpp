// Runs a function under mlir::ExecutionEngine, in named memory. Two lines are jitmem's.
#include "report.hpp"

#include <jitmem/llvm.hpp>

#include <llvm/Support/TargetSelect.h>
#include <mlir/ExecutionEngine/ExecutionEngine.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>

static const char *const sumInMLIR = R"(
llvm.func @sum(%count: i64) -> i64 {
  %zero = llvm.mlir.constant(0) : i64
  %one = llvm.mlir.constant(1) : i64
  %seven = llvm.mlir.constant(7) : i64
  llvm.br ^loop(%zero, %zero : i64, i64)
^loop(%index: i64, %before: i64):
  %term = llvm.urem %index, %seven : i64
  %after = llvm.add %before, %term : i64
  %next = llvm.add %index, %one : i64
  %more = llvm.icmp "slt" %next, %count : i64
  llvm.cond_br %more, ^loop(%next, %after : i64, i64), ^done
^done:
  llvm.return %after : i64
})";

int main()
{
    const llvm::ExitOnError check;
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    mlir::MLIRContext context;
    mlir::registerBuiltinDialectTranslation(context);
    mlir::registerLLVMDialectTranslation(context);
    const auto module = mlir::parseSourceString<mlir::ModuleOp>(sumInMLIR, &context);
    if (!module)
        return EXIT_FAILURE;

    mlir::ExecutionEngineOptions options;
    options.enablePerfNotificationListener = false; // it would write under ~/.debug
    const auto memory = jitmem::MemoryMapper::create("my-mlir");
    options.sectionMemoryMapper = memory.get();
    if (!memory)
        return reportFailure();

    auto engine = check(mlir::ExecutionEngine::create(module.get(), options));
    reportCall(reinterpret_cast<Sum *>(check(engine->lookup("sum"))));
    engine.reset();
    reportBlocks(memory->mapper());
    return EXIT_SUCCESS;
}
