#pragma once

#include <span>

#include "lower/interpreter.h"

namespace gpucg::lower {

/// The tensor whose element at the indices of `ranges` is `element`.
Tensor lowerLoops(TensorInterpreter& tensors, std::span<const graph::Expr> ranges,
                  const graph::Expr& element, Location where);

}  // namespace gpucg::lower
