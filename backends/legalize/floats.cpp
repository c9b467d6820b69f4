#include "backends/legalize/floats.h"

#include <bit>
#include <cmath>
#include <span>

namespace gpucg::backends::math {
namespace {

/// The bits of `value` in the type of `model`.
std::int64_t literalBits(Value model, double value) {
  return isSingle(model) ? std::bit_cast<std::int32_t>(static_cast<float>(value))
                         : std::bit_cast<std::int64_t>(value);
}

}  // namespace

const Format& formatOf(Value x) {
  static constexpr Format kSingle = {
      .word = Type::I32, .width = 32, .fractionBits = 23, .bias = 127, .smallestNormal = 0x1p-126};
  static constexpr Format kDouble = {.word = Type::I64,
                                     .width = 64,
                                     .fractionBits = 52,
                                     .bias = 1023,
                                     .smallestNormal = 0x1p-1022};
  return byteSize(x.type()) == 4 ? kSingle : kDouble;
}

Value reciprocal(Value x) { return isSingle(x) ? approxRcp(x) : 1 / x; }

Value quotient(const Operand& a, Value b) {
  if (!isSingle(b)) return a / b;
  const Value inverse = approxRcp(b);
  const Value estimate = a * inverse;
  return fma(fma(-b, estimate, a), inverse, estimate);
}

Value powerOfTwo(Value exponent) {
  const Format& format = formatOf(exponent);
  return fromBits((exponent + format.bias) << format.fractionBits);
}

Value Scaled::value() const {
  const Value half = exponent >> 1;
  const Value partly = significand * powerOfTwo(half);
  return partly * powerOfTwo(exponent - half);
}

Scaled decompose(Value x, double lowest) {
  const Format& format = formatOf(x);
  const Value isSubnormal = x < format.smallestNormal;
  const Value bits = bitsOf(select(isSubnormal, x * std::ldexp(1.0, format.fractionBits), x));
  const Value exponent = (bits - literalBits(x, lowest)) >> format.fractionBits;
  return {.significand = fromBits(bits - (exponent << format.fractionBits)),
          .exponent = select(isSubnormal, exponent - format.fractionBits, exponent)};
}

Rounded nearestInteger(Value x, double factor) {
  const double shifter = std::ldexp(1.5, formatOf(x).fractionBits);
  const Value shifted = fma(x, factor, shifter);
  return {.real = shifted - shifter, .integer = bitsOf(shifted) - literalBits(x, shifter)};
}

Value Polynomial::operator()(Value x) const {
  const std::span<const double> coefficients = isSingle(x) ? f32 : f64;
  Value sum = like(x, coefficients.front());
  for (const double coefficient : coefficients.subspan(1)) sum = fma(sum, x, coefficient);
  return sum;
}

Value Polynomial::odd(Value x) const {
  const Value square = x * x;
  return fma((*this)(square)*square, x, x);
}

Wide widen(Value x) { return {.high = x, .low = like(x, -0.0)}; }

Wide exactProduct(Value a, Value b) {
  const Value high = a * b;
  return {.high = high, .low = fma(a, b, -high)};
}

Wide operator*(const Wide& a, Value b) {
  const Wide product = exactProduct(a.high, b);
  return {.high = product.high, .low = fma(a.low, b, product.low)};
}

Wide operator*(const Wide& a, const Wide& b) {
  const Wide product = a * b.high;
  return {.high = product.high, .low = fma(a.high, b.low, product.low)};
}

Wide orderedSum(const Wide& larger, const Wide& smaller) {
  const Value high = larger.high + smaller.high;
  const Value lost = (larger.high - high) + smaller.high;
  return {.high = high, .low = lost + (larger.low + smaller.low)};
}

Wide Constant::wideLike(Value model) const {
  const double rounded = roundTo(model.type(), high);
  return {.high = like(model, rounded), .low = like(model, (high - rounded) + low)};
}

}  // namespace gpucg::backends::math
