#pragma once

#include <memory>
#include <string>

#include <llvm/IR/Module.h>
#include <llvm/Support/CodeGen.h>
#include <llvm/Target/TargetMachine.h>

#include "backends/llvm/dialect.h"
#include "ir/thread/thread.h"

namespace gpucg::backends {

/// A machine that rounds every floating-point operation as written.
std::unique_ptr<llvm::TargetMachine> makeMachine(llvm::StringRef triple, llvm::StringRef processor,
                                                 llvm::StringRef features,
                                                 llvm::CodeGenOptLevel level);

/// A verified module that holds the kernel.
std::unique_ptr<llvm::Module> makeModule(llvm::LLVMContext& context,
                                         const llvm::TargetMachine& machine, const Dialect& dialect,
                                         const thread::Kernel& kernel, const Target& target);

struct MachineCode {
  std::string bytes;
  bool spills = false;
};

/// `skipped` names passes of LLVM's pipeline.
MachineCode generateCode(llvm::TargetMachine& machine, llvm::Module& module,
                         llvm::CodeGenFileType type, llvm::ArrayRef<llvm::StringLiteral> skipped);

}  // namespace gpucg::backends
