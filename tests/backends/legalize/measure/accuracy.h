#pragma once

#include <span>
#include <string>

#include "measure/elementwise.h"

namespace gpucg::measure {

inline constexpr double kRelaxedBound = 0x1p-14;

struct Function {
  Scalar op;
  double allowedUlps;
  /// Results of `f32` or `f64` operands, in a wider type. Unary functions ignore the second.
  long double (*exact)(Type, long double, long double);
};

/// Every float operation that is not primitive, and those with a relaxed form.
std::span<const Function> allFunctions();

struct WorstError {
  /// In ULPs of the correctly rounded result, or relative to it for a relaxed form. It is infinite
  /// for a wrong sign, and where an exact NaN, infinity or zero is missed.
  double error = 0;
  std::string where;
};

WorstError worstError(const Runner& runner, const Function& function, Type type, bool relaxed,
                      int samples);

}  // namespace gpucg::measure
