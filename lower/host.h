#pragma once

#include "lower/site.h"

/// Python's numbers, computed on the host.
namespace gpucg::lower {

/// The value that a nest with no axes and no loads would store. Its checks become requirements.
Operand computeOnHost(const Site& site, const loop::Nest& nest);

/// A constant if the facts decide it.
Operand hostTruth(const Facts& facts, const Condition& condition);

/// One condition that says whether the number is not 0.
Condition conditionOf(const Site& site, const Operand& number);

/// Has every call check that a `bool` is true. As far as it has no alternatives, it becomes a fact.
void requireTrue(const Site& site, const Operand& truth, const Failure& failure);

/// The indices that a number is made of.
std::vector<Index> partsOf(const Operand& number);

}  // namespace gpucg::lower
