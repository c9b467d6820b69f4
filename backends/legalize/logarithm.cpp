#include <numbers>

#include "backends/legalize/coefficients.h"
#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

constexpr Constant kTwelfth = {0x1.5555555555555p-4, 0x1.5555555555555p-58};

/// log(x) = exponent log(2) + 2 atanh(u / 2), with |u| < 0.344.
struct Reduced {
  Value exponent;
  Wide u;
};

Reduced reduce(Value x) {
  const Scaled parts = decompose(x, std::numbers::sqrt2 / 2);
  const Value f = parts.significand - 1;
  // u = f / (1 + f/2), and the remainder of that division gives its low part.
  const Value half = f * 0.5;
  const Value inverse = reciprocal(half + 1);
  const Value u = f * inverse;
  const Value rest = f - u;
  return {.exponent = cast(cast(parts.exponent, Type::I32), x.type()),
          .u = {.high = u, .low = fma(-u, half, rest) * inverse}};
}

Value logOfSignificand(const Wide& u) {
  const Value square = u.high * u.high;
  const Value series = fma(kLog(square), square, kTwelfth.high);
  return u.high + fma(square * u.high, series, u.low);
}

/// log(x) + `extra`, for a positive finite `x`.
Value logPlus(Value x, Value extra) {
  const Reduced reduced = reduce(x);
  const Wide ln2 = kLn2.wideLike(x);
  const Value near = logOfSignificand(reduced.u) + extra;
  return fma(reduced.exponent, ln2.high, fma(reduced.exponent, ln2.low, near));
}

/// `logarithm` where `x` is positive and finite.
Value withSpecialValues(Value x, Value logarithm) {
  const Value ofPositive = select(x < kInfinity, logarithm, x);
  const Value isZero = eq(x, 0);
  const Value ofOthers = select(isZero, like(x, -kInfinity), kNan);
  return select(x > 0, ofPositive, ofOthers);
}

}  // namespace

Wide wideLog(Value x) {
  const auto [exponent, u] = reduce(x);
  const Wide square = u * u;
  const Wide cube = square * u;
  const Wide twelfth = kTwelfth.wideLike(x);
  const Wide series = orderedSum(twelfth, widen(kLog(square.high) * square.high));
  const Wide near = orderedSum(u, cube * series);
  const Wide whole = orderedSum(kLn2.wideLike(x) * exponent, near);
  return {.high = withSpecialValues(x, whole.high), .low = whole.low};
}

Value log(Value x) { return withSpecialValues(x, logPlus(x, like(x, -0.0))); }

Value log2(Value x) {
  const Reduced reduced = reduce(x);
  return withSpecialValues(x, fma(logOfSignificand(reduced.u), kLog2E.high, reduced.exponent));
}

/// The extra bits make powers of ten come out whole.
Value log10(Value x) {
  const Wide natural = wideLog(x);
  return withSpecialValues(x, (natural * kLog10E.wideLike(x)).value());
}

Value log1p(Value x) {
  const Value sum = x + 1;
  const Value lost = x - (sum - 1);
  const Value logarithm = logPlus(sum, lost * reciprocal(sum));
  return copySign(withSpecialValues(sum, logarithm), x);
}

}  // namespace gpucg::backends::math
