#pragma once

#include "backends/llvm/dialect.h"
#include "ir/scalar.h"

namespace gpucg::backends {

/// A primitive operation whose last operand has the type `operand`. The result is never poison.
llvm::Value* emitScalar(llvm::IRBuilder<>& ir, const Dialect& dialect, Scalar op, Type operand,
                        Type result, llvm::ArrayRef<llvm::Value*> operands);

}  // namespace gpucg::backends
