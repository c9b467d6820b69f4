#include <bit>
#include <cmath>

#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

/// Where a truncating division must step down to floor.
Value hasWrongSign(Value remainder, Value divisor) {
  const Value isNegative = remainder < 0;
  const Value differs = isNegative ^ (divisor < 0);
  return differs & ne(remainder, 0);
}

struct Division {
  Value quotient;
  Value remainder;
};

Division divideIntegers(Value a, Value b) {
  if (const auto known = b.builder().constantOf(b); known && known->integer() > 0) {
    const auto divisor = static_cast<std::uint64_t>(known->integer());
    if (std::has_single_bit(divisor)) {
      return {.quotient = a >> std::countr_zero(divisor), .remainder = a & (divisor - 1)};
    }
  }
  const Value quotient = thread::apply(Scalar::TruncDiv, {a, b});
  const Value product = quotient * b;
  const Value left = a - product;
  const Value remainder = select(eq(b, 0), 0, left);
  const Value isOver = hasWrongSign(remainder, b);
  return {.quotient = quotient - cast(isOver, a.type()),
          .remainder = select(isOver, remainder + b, remainder)};
}

/// Long division of finite positive numbers, with digits of half a word. Every step is exact.
Value longRemainder(Value dividend, Value divisor) {
  thread::Builder& builder = dividend.builder();
  const int digitBits = formatOf(dividend).width / 2;
  const Scaled parts = decompose(divisor, 1);
  const Value gap = max(decompose(dividend, 1).exponent - parts.exponent, 0) & -digitBits;
  const Value remainder = builder.declare(dividend);
  const Value unit = builder.declare(
      Scaled{.significand = parts.significand, .exponent = parts.exponent + gap}.value());
  builder.loop(0, gap + 1, digitBits, [&](Value) {
    // Rounding can make the digit one too large.
    const Value left = fma(-trunc(remainder / unit), unit, remainder);
    const Value restored = left + unit;
    builder.assign(remainder, select(left < 0, restored, left));
    builder.assign(unit, unit * std::ldexp(1.0, -digitBits));
  });
  return remainder;
}

}  // namespace

Value fmod(Value a, Value b) {
  const Value dividend = abs(a);
  const Value divisor = abs(b);
  const Value remainder = copySign(longRemainder(dividend, divisor), a);
  const Value defined = select(dividend < divisor, a, remainder);
  const Value isFinite = dividend < kInfinity;
  return select(isFinite & (divisor > 0), defined, kNan);
}

Value mod(Value a, Value b) {
  if (!isFloat(a.type())) return divideIntegers(a, b).remainder;
  const Value remainder = fmod(a, b);
  const Value wrapped = remainder + b;
  return copySign(select(hasWrongSign(remainder, b), wrapped, remainder), b);
}

/// `floor(a / b)` would be one too large where the quotient rounds up to an integer.
Value floorDiv(Value a, Value b) {
  if (!isFloat(a.type())) return divideIntegers(a, b).quotient;
  const Value remainder = fmod(a, b);
  const Value truncated = (a - remainder) / b;
  const Value nearlyWhole = truncated - cast(hasWrongSign(remainder, b), a.type());
  const Value below = thread::apply(Scalar::Floor, {nearlyWhole});
  const Value whole = below + cast(nearlyWhole - below > 0.5, a.type());
  const Value plain = a / b;
  const Value withSign = copySign(whole, plain);
  return select(eq(b, 0), plain, withSign);
}

}  // namespace gpucg::backends::math
