#pragma once

#include "ir/eval/estimate.h"
#include "ir/loop/loop.h"

/// The host's part of a module: symbols, formulas and requirements.
namespace gpucg::eval {

/// What a symbol holds for a value of `type`: an integer as it is, a float as the bits of an `f64`.
IntegerEstimate symbolFor(Type type, const Estimate& value);

/// What the formula's symbol holds, given what its operands do.
IntegerEstimate applyFormula(const Formula& formula, std::span<const IntegerEstimate> operands);

/// Adds the formulas' symbols to `sizes`. A broken requirement is bad input.
void runPreamble(const loop::Preamble& preamble, SizeValues& sizes);

}  // namespace gpucg::eval
