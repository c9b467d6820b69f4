#include <cmath>

#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

Value powerOfConstant(Value base, std::int64_t exponent) {
  Value product = like(base, 1);
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) product = product * base;
    base = base * base;
  }
  return product;
}

/// For `i32` and `i64`.
Value integerPower(Value base, Value exponent) {
  thread::Builder& builder = base.builder();
  if (const auto known = builder.constantOf(exponent); known && known->integer() >= 0) {
    return powerOfConstant(base, known->integer());
  }
  // Of a negative exponent only the parity matters, and only to a base of 1 or -1.
  const Value isNegative = exponent < 0;
  const Value bits = select(isNegative, exponent & 1, exponent);
  const Value length = 8 * byteSize(base.type()) - thread::apply(Scalar::LeadingZeros, {bits});
  const Value product = builder.declare(like(base, 1));
  const Value square = builder.declare(base);
  builder.loop(0, length, 1, [&](Value bit) {
    const Value isSet = ne(shiftRightUnsigned(bits, bit) & 1, 0);
    builder.assign(product, select(isSet, product * square, product));
    builder.assign(square, square * square);
  });
  return select(isNegative & ne(abs(base), 1), 0, product);
}

Value floatPower(Value x, Value y) {
  const Value size = abs(x);
  const Value power = scaledExp(wideLog(size) * y).value();
  const Value magnitude = select(eq(size, 1), 1, power);

  const Value isWhole = eq(trunc(y), y);
  const Value half = y * 0.5;
  const Value isOdd = isWhole & ne(trunc(half), half);
  const Value withSign = select(isOdd, copySign(magnitude, x), magnitude);
  const Value isUndefined = ~isWhole & (x < 0) & (x > -kInfinity);
  return select(eq(y, 0), 1, select(isUndefined, kNan, withSign));
}

}  // namespace

Value pow(Value x, Value y) {
  if (isFloat(x.type())) return floatPower(x, y);
  const Type wide = x.type() == Type::I64 ? Type::I64 : Type::I32;
  const Value base = cast(x, wide);
  return cast(integerPower(base, cast(y, wide)), x.type());
}

Value rsqrt(Value x) {
  if (!isSingle(x)) return 1 / sqrt(x);
  const Value isSubnormal = abs(x) < formatOf(x).smallestNormal;
  const Value root = thread::apply(Scalar::ApproxRsqrt, {select(isSubnormal, x * 0x1p24, x)});
  return select(isSubnormal, root * 0x1p12, root);
}

Value hypot(Value x, Value y) {
  const Value a = abs(x);
  const Value b = abs(y);
  const Value larger = max(a, b);
  // Scaling keeps the larger square from overflowing, and from losing bits as a subnormal number.
  const int bias = formatOf(x).bias;
  const double limit = std::ldexp(1.0, bias * 4 / 10);
  const double factor = std::ldexp(1.0, bias * 7 / 10);
  const Value isHuge = larger > limit;
  const Value isTiny = larger < 1 / limit;
  const Value scale = select(isHuge, 1 / factor, select(isTiny, like(x, factor), 1));
  const Value unscale = select(isHuge, factor, select(isTiny, like(x, 1 / factor), 1));
  const Value p = larger * scale;
  const Value q = min(a, b) * scale;
  const Value length = sqrt(fma(p, p, q * q)) * unscale;
  return select(eq(a, kInfinity) | eq(b, kInfinity), kInfinity, length);
}

}  // namespace gpucg::backends::math
