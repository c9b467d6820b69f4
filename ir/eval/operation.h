#pragma once

#include "ir/eval/estimate.h"
#include "ir/loop/loop.h"
#include "ir/scalar.h"

namespace gpucg::eval {

/// What an `Apply` node does.
struct Operation {
  Scalar op = Scalar::Cast;
  Type operand = Type::I64;  ///< Of the last operand.
  Type result = Type::I64;
  bool rounds = false;
  bool relaxed = false;
};

Operation operationOf(const loop::Nest& nest, const loop::Node& node);

/// The reference result, with bounds on what a right kernel makes of any operands within theirs.
/// An operation that takes fewer than three operands gets its last one again.
Estimate apply(const Operation& operation, const Estimate& a, const Estimate& b, const Estimate& c);

/// The part of `apply` that takes floats to floats of the same type.
RealEstimate applyToReals(Scalar op, Type type, bool relaxed, const RealEstimate& a,
                          const RealEstimate& b, const RealEstimate& c);

/// The part that takes integers and bools. Comparisons give 0 or 1.
IntegerEstimate applyToIntegers(Scalar op, Type type, const IntegerEstimate& a,
                                const IntegerEstimate& b);

}  // namespace gpucg::eval
