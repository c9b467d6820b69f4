#pragma once

#include <cstdint>
#include <vector>

#include "ir/loop/loop.h"

namespace gpucg::eval {

/// Both ends are included.
struct ValueRange {
  std::int64_t low;
  std::int64_t high;
};

/// Ranges for the elements of an integer input, in which they pass the checks that they reach.
///
/// It runs the module on ranges rather than values, so it sees through views, casts and arithmetic.
/// A check that no single value is proved to pass is left out.
std::vector<ValueRange> legalValues(const loop::Module& module, const SizeValues& sizes,
                                    BufferId input);

}  // namespace gpucg::eval
