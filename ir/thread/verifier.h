#pragma once

#include "ir/target.h"
#include "ir/thread/thread.h"

namespace gpucg::thread {

/// Throws an internal error that names the instruction, unless the kernel keeps the rules of
/// thread.h and the limits of `target`. What depends on run-time values is the simulator's to
/// check.
void verify(const Kernel& kernel, const Target& target);

}  // namespace gpucg::thread
