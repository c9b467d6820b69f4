#pragma once

#include <vector>

#include "ir/loop/loop.h"
#include "ir/program/program.h"
#include "sched/variants.h"

namespace gpucg::sched {

/// The host's part of a call, given the variants of each of the module's nests. Each value that
/// kernels take from the host gets a name and is computed once. Buffers live from their kernel to
/// their last reader.
program::Program assembleProgram(const loop::Module& module, const Target& target,
                                 std::vector<std::vector<GeneratedVariant>> nests);

}  // namespace gpucg::sched
