#include "backends/llvm/nvptx.h"

#include <array>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include "backends/llvm/codegen.h"
#include "ir/error.h"

namespace gpucg::backends {
namespace {

/// The scheduler has chosen the addresses, the widths and the order of the accesses. These passes
/// would undo its choices, or spend time looking for work that is not there.
constexpr auto kSkippedPasses = std::to_array<llvm::StringLiteral>({
    "branch-folder",
    "block-placement",
    "codegenprepare",
    "consthoist",
    "early-tailduplication",
    "expand-memcmp",
    "infer-address-spaces",
    "load-store-vectorizer",
    "loop-reduce",
    "canon-freeze",
    "machine-scheduler",
    "machine-sink",
    "mergeicmps",
    "nary-reassociate",
    "partially-inline-libcalls",
    "separate-const-offset-from-gep",
    "slsr",
    "speculative-execution",
    "sroa",
});

std::unique_ptr<llvm::TargetMachine> machineFor(const thread::Kernel& kernel,
                                                const Target& target) {
  ensure(target.vendor == Vendor::Nvidia, "{} does not run PTX", target.name);
  // PTX 8.0 is the first with sm_90a. Drivers have read it since CUDA 12.0.
  const bool needsNewer = kernel.uses(thread::Op::SendToPeer);
  return makeMachine("nvptx64-nvidia-cuda", target.name, needsNewer ? "+ptx81" : "+ptx80",
                     llvm::CodeGenOptLevel::Less);
}

/// LLVM brackets each predicated access with two comments, which make the listing hard to read.
std::string withoutAssemblyMarks(llvm::StringRef ptx) {
  std::string kept;
  kept.reserve(ptx.size());
  for (const llvm::StringRef line : llvm::split(ptx.rtrim(), '\n')) {
    if (line.ends_with("// begin inline asm") || line.ends_with("// end inline asm")) continue;
    kept.append(line.data(), line.size()).push_back('\n');
  }
  return kept;
}

}  // namespace

std::string emitLlvm(const thread::Kernel& kernel, const Target& target) {
  llvm::LLVMContext context;
  std::string text;
  llvm::raw_string_ostream(text) << *makeModule(context, *machineFor(kernel, target),
                                                nvptxDialect(), kernel, target);
  return text;
}

std::string emitPtx(const thread::Kernel& kernel, const Target& target) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  const std::unique_ptr<llvm::TargetMachine> machine = machineFor(kernel, target);
  const std::unique_ptr<llvm::Module> module =
      makeModule(context, *machine, nvptxDialect(), kernel, target);
  return withoutAssemblyMarks(
      generateCode(*machine, *module, llvm::CodeGenFileType::AssemblyFile, kSkippedPasses).bytes);
}

}  // namespace gpucg::backends
