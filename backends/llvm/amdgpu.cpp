#include "backends/llvm/amdgpu.h"

#include <array>

#include <llvm/Support/raw_ostream.h>

#include "backends/llvm/amdgpu_dialect.h"
#include "backends/llvm/codegen.h"
#include "backends/llvm/linker.h"
#include "ir/error.h"

namespace gpucg::backends {
namespace {

/// Unlike PTX, this is machine code, so the passes that order instructions and registers all run.
/// These would redo what the scheduler has chosen, or look for work that is not there.
constexpr auto kSkippedPasses = std::to_array<llvm::StringLiteral>({
    "amdgpu-promote-alloca",
    "expand-memcmp",
    "infer-address-spaces",
    "load-store-vectorizer",
    "loop-reduce",
    "canon-freeze",
    "mergeicmps",
    "nary-reassociate",
    "partially-inline-libcalls",
    "separate-const-offset-from-gep",
    "slsr",
});

std::unique_ptr<llvm::TargetMachine> machineFor(const Target& target) {
  ensure(target.vendor == Vendor::Amd, "{} does not run code objects", target.name);
  // Halves of registers as operands are new to LLVM; whole ones have had years on hardware.
  return makeMachine("amdgcn-amd-amdhsa", target.name,
                     fmt::format("+wavefrontsize{},-real-true16", target.warpSize),
                     llvm::CodeGenOptLevel::Default);
}

std::string generate(const thread::Kernel& kernel, const Target& target,
                     llvm::CodeGenFileType type) {
  const std::unique_ptr<llvm::TargetMachine> machine = machineFor(target);
  const auto without = [&](llvm::ArrayRef<llvm::StringLiteral> skipped) {
    llvm::LLVMContext context;
    const std::unique_ptr<llvm::Module> module =
        makeModule(context, *machine, *amdgpuDialect(target), kernel, target);
    return generateCode(*machine, *module, type, skipped);
  };
  MachineCode code = without(kSkippedPasses);
  if (!code.spills) return std::move(code.bytes);
  // LLVM hoists loads until the registers are full, and sometimes beyond. Our own order needs
  // fewer.
  llvm::SmallVector<llvm::StringLiteral> skipped(kSkippedPasses.begin(), kSkippedPasses.end());
  skipped.push_back(llvm::StringLiteral("machine-scheduler"));
  MachineCode unscheduled = without(skipped);
  return std::move((unscheduled.spills ? code : unscheduled).bytes);
}

}  // namespace

std::string emitAmdgpuLlvm(const thread::Kernel& kernel, const Target& target) {
  llvm::LLVMContext context;
  std::string text;
  llvm::raw_string_ostream(text) << *makeModule(context, *machineFor(target),
                                                *amdgpuDialect(target), kernel, target);
  return text;
}

std::string emitAmdgcn(const thread::Kernel& kernel, const Target& target) {
  return generate(kernel, target, llvm::CodeGenFileType::AssemblyFile);
}

std::string emitCodeObject(const thread::Kernel& kernel, const Target& target) {
  return linkShared(generate(kernel, target, llvm::CodeGenFileType::ObjectFile));
}

}  // namespace gpucg::backends
