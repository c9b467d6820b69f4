#pragma once

#include <string>

#include "ir/loop/loop.h"
#include "ir/program/program.h"
#include "ir/target.h"

namespace gpucg::sched {

struct Scheduled {
  /// One nest per kernel. A buffer that is still stored keeps its id, name and meaning.
  loop::Module fused;
  /// What was chosen for each kernel, and why each refused fusion was refused.
  std::string explanation;
  program::Program program;
};

struct Options {
  /// Each kernel takes this candidate in the cost model's order, or its last.
  std::size_t rank = 0;
};

/// Fuses the module's nests, and makes kernels of them that suit its hints and serve all sizes.
Scheduled schedule(const loop::Module& module, const Target& target, const Options& options = {});

}  // namespace gpucg::sched
