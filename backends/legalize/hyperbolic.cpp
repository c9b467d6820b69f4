#include <cmath>

#include "backends/legalize/coefficients.h"
#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

/// (e^size + `sign` e^-size) / 2. It is finite a little further than e^size is.
Value meanOfExponentials(Value size, double sign) {
  const Scaled power = scaledExp(widen(size));
  const Value half =
      Scaled{.significand = power.significand, .exponent = power.exponent - 1}.value();
  return fma(reciprocal(half), sign / 4, half);
}

/// log1p(`excess`), or log(2x) where `x` is so large that they agree and `excess` may overflow.
Value inverseOf(Value x, Value excess) {
  const Value isHuge = x > std::ldexp(4.0, formatOf(x).fractionBits);
  const Value logarithm = log1p(select(isHuge, x, excess));
  return select(isHuge, logarithm + kLn2.high, logarithm);
}

}  // namespace

Value sinh(Value x) {
  const Value size = abs(x);
  const Value near = kSinh.odd(size);
  const Value far = meanOfExponentials(size, -1);
  return copySign(select(size < 1, near, far), x);
}

Value cosh(Value x) { return meanOfExponentials(abs(x), 1); }

Value tanh(Value x) {
  const Value size = abs(x);
  const Value near = kTanh.odd(size);
  const Value power = isSingle(x) ? approxExp2(size * (2 * kLog2E.high)) : exp(size + size);
  const Value far = fma(reciprocal(power + 1), -2, 1);
  return copySign(select(size < 0.625, near, far), x);
}

Value asinh(Value x) {
  const Value size = abs(x);
  const Value ratio = quotient(size, sqrt(fma(size, size, 1)) + 1);
  return copySign(inverseOf(size, fma(size, ratio, size)), x);
}

Value acosh(Value x) {
  const Value t = x - 1;
  const Value result = inverseOf(x, t + sqrt(fma(t, t, t + t)));
  return select(x < 1, kNan, result);
}

Value atanh(Value x) {
  const Value size = abs(x);
  const Value gap = 1 - size;
  return copySign(log1p((size + size) / gap) * 0.5, x);
}

}  // namespace gpucg::backends::math
