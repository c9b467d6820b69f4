#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/eval/interpreter.h"

namespace gpucg::eval {

/// Elements of an update. Where each point writes is found once, and kept in the source. Nothing
/// has meaning if the attempt missed an element.
std::vector<Estimate> computeUpdated(Source& source, const Plan& plan,
                                     std::span<const std::int64_t> elements, Attempt& attempt);

/// For an element that was computed, and that may have been replaced by different values: each of
/// them. Otherwise nothing.
std::vector<Estimate> rivalsFor(const Source& source, const Plan& plan, std::int64_t element,
                                Attempt& attempt);

}  // namespace gpucg::eval
