#pragma once

#include <span>

#include "measure/elementwise.h"

namespace gpucg::measure {

/// Every combination of the types' awkward values: limits, zeros, ties, subnormals and NaN.
Columns edgeCases(std::span<const Type> types);

/// Operands for a float function: its edge cases, then `count` rows that cover all magnitudes and
/// crowd where it is hard to compute. They are the same at each call.
Columns samplesFor(Scalar op, Type type, int count);

}  // namespace gpucg::measure
