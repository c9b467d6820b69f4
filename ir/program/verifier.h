#pragma once

#include "ir/program/program.h"

namespace gpucg::program {

/// Throws an internal error if any path through the program breaks a rule of `program.h`, or uses
/// a symbol or a buffer that does not exist at that point. It does not verify the kernels' bodies.
void verify(const Program& program);

}  // namespace gpucg::program
