#include "backends/legalize/coefficients.h"
#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

/// Beyond this magnitude e^x is zero or infinite, even after a small factor.
double expLimit(Value x) { return isSingle(x) ? 110 : 750; }

/// e^(x - n log 2) - 1. The difference of the high parts is exact.
Value reducedExpm1(const Wide& x, Value n) {
  const Wide ln2 = kLn2.wideLike(n);
  const Wide rest = {.high = fma(-n, ln2.high, x.high), .low = fma(-n, ln2.low, x.low)};
  const Value r = rest.value();
  const Value square = r * r;
  return rest.high + fma(square, kExp(r), rest.low);
}

/// The hardware takes what is left after the largest power of two that `f32` holds as a normal
/// number. One multiplication then gives subnormal results and infinity too.
Value singleExp(Value x) {
  constexpr double kBiasedShifter = 0x1.8p23 + 127;
  const Wide log2e = kLog2E.wideLike(x);
  const Value shifted =
      clamp(fma(x, log2e.high, kBiasedShifter), kBiasedShifter - 126, kBiasedShifter + 127);
  const Value rest = fma(x, log2e.low, fma(x, log2e.high, kBiasedShifter - shifted));
  const Value scale = fromBits(bitsOf(shifted) << 23);
  return approxExp2(rest) * scale;
}

}  // namespace

Scaled scaledExp(const Wide& x) {
  const double limit = expLimit(x.high);
  const Value high = clamp(x.high, -limit, limit);
  const bool isNarrow = x.low.builder().constantOf(x.low).has_value();
  const Value low = isNarrow ? x.low : select(eq(high, x.high), x.low, 0);
  const Rounded n = nearestInteger(high, kLog2E.high);
  return {.significand = reducedExpm1({.high = high, .low = low}, n.real) + 1,
          .exponent = n.integer};
}

Value exp(Value x) { return isSingle(x) ? singleExp(x) : scaledExp(widen(x)).value(); }

Value exp2(Value x) {
  if (!isSingle(x)) return scaledExp(kLn2.wideLike(x) * x).value();
  const Value isSubnormal = x < -126;
  const Value power = approxExp2(select(isSubnormal, x + 32, x));
  return select(isSubnormal, power * 0x1p-32, power);
}

Value expm1(Value x) {
  const Value bounded = clamp(x, -64, isSingle(x) ? 89 : 710);
  const Value isSmall = abs(x) < 0.41;
  const Rounded n = nearestInteger(bounded, kLog2E.high);
  const Value reduced = reducedExpm1(widen(bounded), select(isSmall, 0, n.real));
  // 2^n itself may overflow where the result does not.
  const Value half = powerOfTwo(n.integer - 1);
  const Value scaled = fma(reduced, half, half - 0.5) * 2;
  return copySign(select(isSmall, reduced, scaled), x);
}

Value sigmoid(Value x) {
  const Value small = scaledExp(widen(-abs(x))).value();
  const Value numerator = select(x < 0, small, 1);
  return quotient(numerator, small + 1);
}

}  // namespace gpucg::backends::math
