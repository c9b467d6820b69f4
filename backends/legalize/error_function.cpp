#include "backends/legalize/coefficients.h"
#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

Value erfcOfPositive(Value size) {
  const Value x = min(size, isSingle(size) ? 10.25 : 27.3);
  const Scaled gaussian = scaledExp(exactProduct(x, -x));
  const Value excess = kErfc(quotient(x, x + 3) - 0.5);
  // Dividing by 1 + 2x: the remainder is taken from the terms, since both sums round.
  const Value g = gaussian.significand;
  const Value twice = x + x;
  const Value inverse = reciprocal(twice + 1);
  const Value estimate = fma(g, excess, g) * inverse;
  const Value difference = g - estimate;
  const Value remainder = fma(g, excess, fma(-twice, estimate, difference));
  return Scaled{.significand = fma(remainder, inverse, estimate), .exponent = gaussian.exponent}
      .value();
}

}  // namespace

Value erf(Value x) {
  const Value size = abs(x);
  const Value near = fma(kErf(x * x), size, size);
  const Value tail = isSingle(x) ? approxExp2(kErfTail(size)) : erfcOfPositive(size);
  const Value far = 1 - tail;
  return copySign(select(size < 1, near, far), x);
}

Value erfc(Value x) {
  const Value tail = erfcOfPositive(abs(x));
  const Value mirrored = 2 - tail;
  return select(x < 0, mirrored, tail);
}

}  // namespace gpucg::backends::math
