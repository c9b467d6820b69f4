#pragma once

#include <cstddef>

#include "ir/thread/thread.h"

/// A kernel that starts while the one ahead of it still runs hides its launch, and waits only at
/// its first access. But no memory is then constant while it runs, so the assembler can no longer
/// lift loads over stores.
namespace gpucg::backends {

/// The start saves about one trip to memory, and each round of loads behind stores costs one.
/// A kernel that the copy engine feeds has a longer start, and so more to gain.
bool gainsFromEarlyStart(const thread::Kernel& kernel);

/// How many of the body's first instructions leave global memory alone.
std::size_t prologueLength(const thread::Kernel& kernel);

}  // namespace gpucg::backends
