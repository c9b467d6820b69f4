#pragma once

#include <cmath>

namespace gpucg::backends::sim {

/// IEEE 754's `minimum`: it passes NaN on, and puts -0 below 0.
template <class Real>
Real minimum(Real a, Real b) {
  const Real ofEquals = std::signbit(a) ? a : b;
  const Real ofOthers = a < b || std::isnan(a) ? a : b;
  return a == b ? ofEquals : ofOthers;
}

}  // namespace gpucg::backends::sim
