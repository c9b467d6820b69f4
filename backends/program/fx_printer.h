#pragma once

#include <string>

#include "ir/program/program.h"

namespace gpucg::backends {

/// The program as one Python function, whose operations are the nodes of the FX wrapper.
///
/// `kernels.name(number, grid, tensors, scalars)` launches, and `host` has the other steps. Each
/// assignment of a tensor is annotated. Floats travel as their bits, and `//` and `%` give 0 for a
/// divisor that is not positive.
std::string printFx(const program::Program& program);

}  // namespace gpucg::backends
