#pragma once

#include <optional>

#include "backends/llvm/dialect.h"
#include "ir/scalar.h"

namespace gpucg::backends {

/// `thread::Op::Atomic`. It may leave `ir` in a new block. `mask` may be null.
void emitAtomic(llvm::IRBuilder<>& ir, const Dialect& dialect, std::optional<Scalar> combines,
                Type type, const Place& place, llvm::Value* value, llvm::Value* mask);

}  // namespace gpucg::backends
