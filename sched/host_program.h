#pragma once

#include <map>
#include <vector>

#include "ir/loop/loop.h"
#include "ir/program/program.h"
#include "sched/variants.h"

namespace gpucg::sched {

using VariantsByNest = std::map<const loop::Nest*, std::vector<GeneratedVariant>>;

/// The host's part of a call, for a module whose storage is assigned. Each value that kernels take
/// from the host gets a name and is computed once. Buffers live from their kernel to their last
/// use.
program::Program assembleProgram(const loop::Module& module, const Target& target,
                                 VariantsByNest variants);

}  // namespace gpucg::sched
