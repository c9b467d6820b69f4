#pragma once

#include <initializer_list>
#include <limits>

#include "ir/thread/builder.h"

/// The math library. Each function takes `f32` or `f64` values and appends primitive operations.
namespace gpucg::backends::math {

using thread::Operand;
using thread::Value;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Format {
  Type word;  ///< The integer type of the same size.
  int width;
  int fractionBits;
  int bias;
  double smallestNormal;
};

const Format& formatOf(Value x);
inline bool isSingle(Value x) { return x.type() == Type::F32; }

inline Value abs(Value x) { return thread::apply(Scalar::Abs, {x}); }
inline Value sqrt(Value x) { return thread::apply(Scalar::Sqrt, {x}); }
inline Value trunc(Value x) { return thread::apply(Scalar::Trunc, {x}); }
inline Value min(Value a, const Operand& b) { return thread::apply(Scalar::Min, {a, b}); }
inline Value max(Value a, const Operand& b) { return thread::apply(Scalar::Max, {a, b}); }
inline Value clamp(Value x, double low, double high) { return min(max(x, low), high); }
inline Value fma(const Operand& a, const Operand& b, const Operand& c) {
  return thread::apply(Scalar::Fma, {a, b, c});
}
inline Value copySign(const Operand& magnitude, Value sign) {
  return thread::apply(Scalar::CopySign, {magnitude, sign});
}
inline Value shiftRightUnsigned(Value x, const Operand& count) {
  return thread::apply(Scalar::ShrUnsigned, {x, count});
}
inline Value approxExp2(Value x) { return thread::apply(Scalar::ApproxExp2, {x}); }
inline Value approxRcp(Value x) { return thread::apply(Scalar::ApproxRcp, {x}); }

/// A literal with the type of `model`.
inline Value like(Value model, const Operand& literal) {
  return literal.as(model.builder(), model.type());
}
inline Value bitsOf(Value x) { return bitcast(x, formatOf(x).word); }
/// The float whose bits these are.
inline Value fromBits(Value word) {
  return bitcast(word, word.type() == Type::I32 ? Type::F32 : Type::F64);
}
inline Value hasSignBit(Value x) { return bitsOf(x) < 0; }

/// Within 1 ULP. In `f32`, subnormal operands and results count as zero.
Value reciprocal(Value x);
/// Within about half an ULP, with no branch in `f32`. Both `a` and `1 / b` must be finite.
Value quotient(const Operand& a, Value b);

/// 2^`exponent`, which must be a normal number.
Value powerOfTwo(Value exponent);

/// `significand` * 2^`exponent`, where the exponent may be twice as large as the type's.
struct Scaled {
  Value significand;
  Value exponent;

  /// Rounds once, also to a subnormal number, if the significand is not far from 1.
  Value value() const;
};

/// Splits a positive finite number so that `lowest` <= significand < 2 * `lowest`.
Scaled decompose(Value x, double lowest);

struct Rounded {
  Value real;
  Value integer;
};

/// The integer nearest to `x * factor`, which must be below 2^22 or 2^51. Adding a large number
/// rounds it at the full rate, where a conversion would run at a fraction of that.
Rounded nearestInteger(Value x, double factor);

/// Coefficients, from the highest power down.
struct Polynomial {
  std::initializer_list<double> f32;
  std::initializer_list<double> f64;

  Value operator()(Value x) const;
  /// x + x^3 P(x^2).
  Value odd(Value x) const;
};

/// The unrounded sum of two numbers, of which `low` is about as large as the error of `high`.
struct Wide {
  Value high;
  Value low;

  Value value() const { return high + low; }
};

Wide widen(Value x);
Wide exactProduct(Value a, Value b);
Wide operator*(const Wide& a, const Wide& b);
Wide operator*(const Wide& a, Value b);
/// `larger` must be zero, or at least as large in magnitude as `smaller`.
Wide orderedSum(const Wide& larger, const Wide& smaller);

struct Constant {
  double high;
  double low;

  Wide wideLike(Value model) const;
};

inline constexpr Constant kLn2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
inline constexpr Constant kLog2E = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};
inline constexpr Constant kLog10E = {0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57};
inline constexpr Constant kHalfPi = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54};
inline constexpr Constant kPi = {2 * kHalfPi.high, 2 * kHalfPi.low};

}  // namespace gpucg::backends::math
