#pragma once

#include "lower/interpreter.h"

namespace gpucg::lower {

/// Has every call check `assumption`, and makes it a fact as far as it has no alternatives.
void assume(TensorInterpreter& sizes, const graph::Expr& assumption);

}  // namespace gpucg::lower
