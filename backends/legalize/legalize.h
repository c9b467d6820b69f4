#pragma once

#include "ir/thread/thread.h"

namespace gpucg::backends {

/// Rewrites every scalar operation that is not primitive (see `isPrimitive`) into ones that are,
/// and relaxed ones into their cheapest forms. The simulator and LLVM both get the result.
thread::Kernel legalize(const thread::Kernel& kernel);

}  // namespace gpucg::backends
