#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/eval/interpreter.h"

namespace gpucg::eval {

/// Elements of a scan or a sort. Each row that they lie in is computed whole, once, and kept in the
/// source. Nothing has meaning if the attempt missed an element.
std::vector<Estimate> computeInRows(Source& source, const Plan& plan,
                                    std::span<const std::int64_t> elements, Attempt& attempt);

}  // namespace gpucg::eval
