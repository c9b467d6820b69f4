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

/// Fuses the module's nests, and makes kernels of them that suit its hints and serve all sizes.
Scheduled schedule(const loop::Module& module, const Target& target);

}  // namespace gpucg::sched
