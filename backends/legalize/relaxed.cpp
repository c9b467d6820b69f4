#include <cmath>
#include <numbers>

#include "backends/legalize/coefficients.h"
#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

/// `series` near zero, where `formula` has lost too many bits by cancellation.
Value nearZero(Value x, double limit, Value series, Value formula) {
  return select(abs(x) < limit, series, formula);
}

Value relaxedExp(Value x, double factor = 1) { return approxExp2(x * (factor * kLog2E.high)); }

Value relaxedExpm1(Value x) {
  const Value series = fma(x, 0.5, 1) * x;
  return nearZero(x, 0x1.8p-7, series, relaxedExp(x) - 1);
}

Value relaxedTanh(Value x) {
  return nearZero(x, 0.011, x, fma(approxRcp(relaxedExp(x, 2) + 1), -2, 1));
}

/// `bf16` has the whole range of `f32`, so a divisor whose reciprocal the hardware would flush is
/// scaled first. Divisions by one value share all but the two multiplications.
Value relaxedDivide(Value a, Value b) {
  const std::optional<Number> known = b.builder().constantOf(b);
  if (known && std::isnormal(static_cast<float>(1 / known->real()))) return a * (1 / known->real());
  const Value size = abs(b);
  const Value isHuge = size > 0x1p125;
  const Value ofNormal = select(isHuge, like(b, 0.125), 1);
  const Value scale = select(size < 0x1p-126, 0x1p24, ofNormal);
  const Value inverse = approxRcp(b * scale);
  return a * scale * inverse;
}

/// `factor` log(1 + `excess`), where `log2` is the hardware's result, whose error is absolute.
Value relaxedLogarithm(Value excess, Value log2, double factor) {
  const Value series = fma(excess, -factor / 2, factor) * excess;
  return nearZero(excess, 0x1p-7, series, log2 * (factor * kLn2.high));
}

Value relaxedLog(Value x, double factor) {
  const Value isSubnormal = x < 0x1p-126;
  const Value scaled = thread::apply(Scalar::ApproxLog2, {select(isSubnormal, x * 0x1p24, x)});
  const Value log2 = select(isSubnormal, scaled - 24, scaled);
  return relaxedLogarithm(x - 1, log2, factor);
}

Value relaxedTail(Value x) {
  const Value size = abs(x);
  return approxExp2(kRelaxedErfc(size) * size);
}

Value relaxedErf(Value x) {
  const Value series = x * (2 * std::numbers::inv_sqrtpi);
  return nearZero(x, 0x1p-7, series, copySign(1 - relaxedTail(x), x));
}

Value relaxedErfc(Value x) {
  const Value tail = relaxedTail(x);
  const Value mirrored = 2 - tail;
  return select(x < 0, mirrored, tail);
}

}  // namespace

std::optional<Value> relaxed(Scalar op, std::span<const Value> operands) {
  const Value x = operands.front();
  switch (op) {
    case Scalar::Div:
      return relaxedDivide(x, operands.back());
    case Scalar::Sqrt:
      return approxRcp(rsqrt(x));
    case Scalar::Exp:
      return relaxedExp(x);
    case Scalar::Exp2:
      return approxExp2(x);
    case Scalar::Expm1:
      return relaxedExpm1(x);
    case Scalar::Sigmoid:
      return approxRcp(relaxedExp(x, -1) + 1);
    case Scalar::Tanh:
      return relaxedTanh(x);
    case Scalar::Log:
      return relaxedLog(x, 1);
    case Scalar::Log2:
      return relaxedLog(x, kLog2E.high);
    case Scalar::Log1p:
      return relaxedLogarithm(x, thread::apply(Scalar::ApproxLog2, {x + 1}), 1);
    case Scalar::Erf:
      return relaxedErf(x);
    case Scalar::Erfc:
      return relaxedErfc(x);
    default:
      return std::nullopt;
  }
}

}  // namespace gpucg::backends::math
