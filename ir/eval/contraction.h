#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/eval/interpreter.h"
#include "ir/eval/reduction.h"

namespace gpucg::eval {

/// The totals of each element's sum, for a plan that has factors. A factor is computed once for all
/// the elements that share it. The magnitude is not finite if any factor might not be, and nothing
/// has meaning if the attempt missed an element.
std::vector<SumTotals> sumProducts(const Plan& plan, std::span<const std::int64_t> elements,
                                   Attempt& attempt);

}  // namespace gpucg::eval
