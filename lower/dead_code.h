#pragma once

#include "ir/loop/loop.h"

namespace gpucg::lower {

/// Removes the tensors, formulas and controls that no output, mutation or requirement needs.
void removeDeadCode(loop::Module& module);

}  // namespace gpucg::lower
