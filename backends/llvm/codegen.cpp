#include "backends/llvm/codegen.h"

#include <mutex>
#include <utility>

#include <llvm/ADT/SmallString.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Transforms/Utils/Local.h>

#include "backends/llvm/translate.h"
#include "ir/error.h"

namespace gpucg::backends {
namespace {

/// LLVM's own switches for passes are global, so the pipeline drops the skipped ones as they
/// arrive.
class Pipeline final : public llvm::legacy::PassManager {
 public:
  explicit Pipeline(llvm::ArrayRef<llvm::StringLiteral> skipped) : skipped_(skipped) {}

  void add(llvm::Pass* added) override {
    std::unique_ptr<llvm::Pass> pass(added);
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    const llvm::StringRef name = info == nullptr ? "" : info->getPassArgument();
    if (llvm::is_contained(skipped_, name)) return;
    // Its later runs are there to clean up after the skipped passes.
    if (name == "early-cse" && std::exchange(hasCse_, true)) return;
    PassManager::add(pass.release());
  }

 private:
  llvm::ArrayRef<llvm::StringLiteral> skipped_;
  bool hasCse_ = false;
};

/// LLVM's list of back ends has no lock, so they all enter it together.
void registerBackEnds() {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
  });
}

struct Diagnostics {
  std::string errors;
  bool usesStack = false;
};

/// Without a handler, an error ends the process.
void collect(const llvm::DiagnosticInfo* diagnostic, void* context) {
  Diagnostics& diagnostics = *static_cast<Diagnostics*>(context);
  if (diagnostic->getKind() == llvm::DK_StackSize) diagnostics.usesStack = true;
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(diagnostics.errors);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
}

/// Packing leaves single conversions and extractions unused.
void removeUnused(llvm::Function& function) {
  for (llvm::BasicBlock& block : llvm::reverse(function)) {
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::reverse(block))) {
      if (llvm::isInstructionTriviallyDead(&instruction)) instruction.eraseFromParent();
    }
  }
}

}  // namespace

std::unique_ptr<llvm::TargetMachine> makeMachine(llvm::StringRef triple, llvm::StringRef processor,
                                                 llvm::StringRef features,
                                                 llvm::CodeGenOptLevel level) {
  registerBackEnds();
  const llvm::Triple parsed(triple);
  std::string problem;
  const llvm::Target* backEnd = llvm::TargetRegistry::lookupTarget(parsed, problem);
  ensure(backEnd != nullptr, "LLVM: {}", problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      parsed, processor, features, options, std::nullopt, std::nullopt, level));
}

std::unique_ptr<llvm::Module> makeModule(llvm::LLVMContext& context,
                                         const llvm::TargetMachine& machine, const Dialect& dialect,
                                         const thread::Kernel& kernel, const Target& target) {
  auto module = std::make_unique<llvm::Module>(kernel.name, context);
  module->setTargetTriple(machine.getTargetTriple());
  module->setDataLayout(machine.createDataLayout());
  translate(kernel, target, dialect, *module);
  for (llvm::Function& function : *module) removeUnused(function);

  std::string problems;
  llvm::raw_string_ostream stream(problems);
  const bool broken = llvm::verifyModule(*module, &stream);
  ensure(!broken, "LLVM rejects the kernel {}: {}", kernel.name, problems);
  return module;
}

MachineCode generateCode(llvm::TargetMachine& machine, llvm::Module& module,
                         llvm::CodeGenFileType type, llvm::ArrayRef<llvm::StringLiteral> skipped) {
  Diagnostics diagnostics;
  module.getContext().setDiagnosticHandlerCallBack(collect, &diagnostics);
  for (llvm::Function& function : module) function.addFnAttr("warn-stack-size", "0");
  llvm::SmallString<0> code;
  {
    llvm::raw_svector_ostream stream(code);
    Pipeline pipeline(skipped);
    const bool failed = machine.addPassesToEmitFile(pipeline, stream, nullptr, type);
    ensure(!failed, "LLVM cannot emit code for {}", machine.getTargetTriple().str());
    pipeline.run(module);
  }
  module.getContext().setDiagnosticHandlerCallBack(nullptr);
  ensure(diagnostics.errors.empty(), "LLVM cannot compile {}: {}", module.getName().str(),
         diagnostics.errors);
  return {std::string(code), diagnostics.usesStack};
}

}  // namespace gpucg::backends
