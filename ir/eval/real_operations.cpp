// Float operations: the mathematical function, its range over the operands' bounds, and the error
// that a kernel may add.

#include <numbers>

#include "ir/error.h"
#include "ir/eval/operation.h"
#include "ir/eval/rounding.h"

namespace gpucg::eval {
namespace {

// Relative errors. All but the first are multiples of the compute type's epsilon.
constexpr double kRelaxedError = 0x1p-14;
constexpr double kDivisionError = 2;
constexpr double kFunctionError = 8;

double floorRemainder(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Not `floor(a / b)`, whose quotient may round up to a whole number.
double floorQuotient(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  const double quotient = std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, a / b) : quotient;
}

double sigmoid(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

/// An operation in `f64`.
struct Function {
  Scalar op;
  Type type;

  double operator()(double a, double b, double c = 0) const {
    // clang-format off
    switch (op) {
      case Scalar::Neg:      return -a;
      case Scalar::Abs:      return std::abs(a);
      case Scalar::Add:      return a + b;
      case Scalar::Sub:      return a - b;
      case Scalar::Mul:      return a * b;
      case Scalar::Min:      return std::isunordered(a, b) ? kNaN : lesser(a, b);
      case Scalar::Max:      return std::isunordered(a, b) ? kNaN : greater(a, b);
      case Scalar::FloorDiv: return floorQuotient(a, b);
      case Scalar::Mod:      return floorRemainder(a, b);
      case Scalar::Rem:      return std::fmod(a, b);
      case Scalar::Pow:      return std::pow(a, b);
      case Scalar::Div:      return a / b;
      case Scalar::Fma:      return std::fma(a, b, c);
      case Scalar::CopySign: return std::copysign(a, b);
      case Scalar::Floor:    return std::floor(a);
      case Scalar::Ceil:     return std::ceil(a);
      case Scalar::Trunc:    return std::trunc(a);
      case Scalar::Round:    return std::nearbyint(a);
      case Scalar::Sqrt:     return std::sqrt(a);
      case Scalar::Rsqrt:    return 1 / std::sqrt(a);
      case Scalar::Exp:      return std::exp(a);
      case Scalar::Exp2:     return std::exp2(a);
      case Scalar::Expm1:    return std::expm1(a);
      case Scalar::Log:      return std::log(a);
      case Scalar::Log2:     return std::log2(a);
      case Scalar::Log10:    return std::log10(a);
      case Scalar::Log1p:    return std::log1p(a);
      case Scalar::Sin:      return std::sin(a);
      case Scalar::Cos:      return std::cos(a);
      case Scalar::Tan:      return std::tan(a);
      case Scalar::Asin:     return std::asin(a);
      case Scalar::Acos:     return std::acos(a);
      case Scalar::Atan:     return std::atan(a);
      case Scalar::Atan2:    return std::atan2(a, b);
      case Scalar::Sinh:     return std::sinh(a);
      case Scalar::Cosh:     return std::cosh(a);
      case Scalar::Tanh:     return std::tanh(a);
      case Scalar::Asinh:    return std::asinh(a);
      case Scalar::Acosh:    return std::acosh(a);
      case Scalar::Atanh:    return std::atanh(a);
      case Scalar::Hypot:    return std::hypot(a, b);
      case Scalar::Erf:      return std::erf(a);
      case Scalar::Erfc:     return std::erfc(a);
      case Scalar::Sigmoid:  return sigmoid(a);
      case Scalar::NextAfter:
        if (type == Type::F64) return std::nextafter(a, b);
        return std::nextafter(static_cast<float>(a), static_cast<float>(b));
      default:
        internalError("the evaluator has no float {}", infoOf(op).name);
    }
    // clang-format on
  }
};

// In the ranges below the operands hold some number, and the reference value is left unset.

RealEstimate between(double a, double b) {
  if (std::isunordered(a, b)) return RealEstimate::anything(0);
  return {0, lesser(a, b), greater(a, b), false};
}

RealEstimate overEnds(const Function& f, const RealEstimate& a, double b = 0, double c = 0) {
  return between(f(a.low, b, c), f(a.high, b, c));
}

/// For a function that is monotonic in each operand while the others are fixed.
RealEstimate overCorners(const Function& f, const RealEstimate& a, const RealEstimate& b,
                         double c = 0) {
  RealEstimate range = overEnds(f, a, b.low, c);
  if (!b.isExact()) range.include(overEnds(f, a, b.high, c));
  return range;
}

/// For a monotonic function that gives NaN outside `from` to `to`.
RealEstimate overDomain(const Function& f, const RealEstimate& a, double from, double to) {
  if (a.high < from || a.low > to) return RealEstimate::exactly(kNaN);
  RealEstimate range = between(f(greater(a.low, from), 0), f(lesser(a.high, to), 0));
  range.mayBeNaN = a.low < from || a.high > to;
  return range;
}

RealEstimate magnitudes(const RealEstimate& a) {
  return between(a.allows(0) ? 0 : std::min(std::abs(a.low), std::abs(a.high)),
                 std::abs(a.magnitude()));
}

RealEstimate productRange(const Function& f, const RealEstimate& a, const RealEstimate& b,
                          double c = 0) {
  RealEstimate range = overCorners(f, a, b, c);
  const bool zeroTimesInfinity =
      (a.magnitude() == kInfinity && b.allows(0)) || (b.magnitude() == kInfinity && a.allows(0));
  range.mayBeNaN = range.mayBeNaN || zeroTimesInfinity;
  return range;
}

RealEstimate remainderRange(const Function& f, const RealEstimate& a, const RealEstimate& b) {
  if (b.allows(0) || a.magnitude() == kInfinity) return RealEstimate::anything(0);
  // It is monotonic while the quotient stays the same.
  const Function divide = {Scalar::FloorDiv, f.type};
  const RealEstimate steps = f.op == Scalar::Mod
                                 ? overCorners(divide, a, b)
                                 : overCorners(divide, magnitudes(a), magnitudes(b));
  if (steps.low == steps.high && steps.magnitude() < 0x1p48) return overCorners(f, a, b);
  return between(-b.magnitude(), b.magnitude());
}

RealEstimate powerRange(const Function& f, const RealEstimate& a, const RealEstimate& b) {
  if (!std::signbit(a.low)) return overCorners(f, a, b);
  if (!b.isExact()) return RealEstimate::anything(0);
  RealEstimate range = RealEstimate::exactly(f(a.low, b.low));
  range.include(RealEstimate::exactly(f(a.high, b.low)));
  if (a.allows(0)) range.include(between(f(-0.0, b.low), f(0.0, b.low)));
  // A fraction gives NaN for every negative base but the infinite one.
  range.mayBeNaN = range.mayBeNaN || (a.low < 0 && std::trunc(b.low) != b.low);
  return range;
}

/// Sine and cosine bend by at most 1, which limits how far they stray from a chord.
RealEstimate waveRange(const Function& f, const RealEstimate& a) {
  const RealEstimate chord = overEnds(f, a);
  if (chord.mayBeNaN) return chord;
  const double sag = (a.high - a.low) * (a.high - a.low) / 8;
  return between(std::max(-1.0, chord.low - sag), std::min(1.0, chord.high + sag));
}

RealEstimate rangeOf(const Function& f, const RealEstimate& a, const RealEstimate& b,
                     const RealEstimate& c) {
  switch (f.op) {
    case Scalar::Add:
    case Scalar::Sub:
    case Scalar::Min:
    case Scalar::Max:
    case Scalar::NextAfter:
      return overCorners(f, a, b);
    case Scalar::Mul:
      return productRange(f, a, b);
    case Scalar::Fma:
      return either(f.type, productRange(f, a, b, c.low), productRange(f, a, b, c.high)).real;
    case Scalar::Div:
    case Scalar::FloorDiv:
      return b.allows(0) ? RealEstimate::anything(0) : overCorners(f, a, b);
    case Scalar::Mod:
    case Scalar::Rem:
      return remainderRange(f, a, b);
    case Scalar::Pow:
      return powerRange(f, a, b);
    case Scalar::Abs:
    case Scalar::Cosh:
      return overEnds(f, magnitudes(a));
    case Scalar::Hypot:
      return overCorners(f, magnitudes(a), magnitudes(b));
    case Scalar::CopySign:
      return overCorners(f, magnitudes(a), b);
    case Scalar::Rsqrt:
      if (a.allows(0) && std::signbit(a.low)) return RealEstimate::anything(0);
      return overDomain(f, a, 0, kInfinity);
    case Scalar::Sqrt:
    case Scalar::Log:
    case Scalar::Log2:
    case Scalar::Log10:
      return overDomain(f, a, -0.0, kInfinity);
    case Scalar::Log1p:
      return overDomain(f, a, -1, kInfinity);
    case Scalar::Acosh:
      return overDomain(f, a, 1, kInfinity);
    case Scalar::Asin:
    case Scalar::Acos:
    case Scalar::Atanh:
      return overDomain(f, a, -1, 1);
    case Scalar::Sin:
    case Scalar::Cos:
      return waveRange(f, a);
    case Scalar::Tan: {
      const bool avoidsPoles = a.high - a.low < 3 && f(a.low, 0) <= f(a.high, 0);
      return avoidsPoles ? overEnds(f, a) : RealEstimate::anything(0);
    }
    case Scalar::Atan2:
      if (a.allows(0) && b.low <= 0) return between(-std::numbers::pi, std::numbers::pi);
      return overCorners(f, a, b);
    default:
      return overEnds(f, a);
  }
}

/// What the function makes of the operands, before any rounding.
RealEstimate unrounded(const Function& f, const RealEstimate& a, const RealEstimate& b,
                       const RealEstimate& c) {
  const double value = f(a.value, b.value, c.value);
  if (f.op == Scalar::CopySign && b.mayBeNaN) {
    // The sign of a NaN is unspecified.
    const RealEstimate sign = {b.value, -1, 1, false};
    return unrounded(f, a, sign, sign);
  }
  if (a.isExact() && b.isExact() && c.isExact()) return RealEstimate::exactly(value);
  const bool takesNaN = a.mayBeNaN || b.mayBeNaN || c.mayBeNaN;
  if (takesNaN) {
    // These two make a number of NaN at times.
    if (f.op == Scalar::Pow || f.op == Scalar::Hypot) return RealEstimate::anything(value);
    if (a.isOnlyNaN() || b.isOnlyNaN() || c.isOnlyNaN()) return RealEstimate::exactly(kNaN);
  }
  RealEstimate range = rangeOf(f, a, b, c);
  range.value = value;
  range.mayBeNaN = range.mayBeNaN || takesNaN;
  return range;
}

/// An approximation may also flush a subnormal result to zero.
RealEstimate approximated(Type type, const RealEstimate& x, double relative) {
  return outward(type, widened(x, relative, formatOf(type).leastNormal));
}

RealEstimate withError(Scalar op, Type type, bool relaxed, const RealEstimate& x) {
  const FloatFormat format = formatOf(type);
  switch (op) {
    case Scalar::Mul:
      // It is not rounded at all if it becomes part of a fused multiply-add.
      if (type == Type::F32) return outward(type, x);
      return widened(x, format.epsilon, std::numeric_limits<double>::denorm_min());
    case Scalar::Fma:
      return outward(type, x);
    case Scalar::FloorDiv: {
      RealEstimate whole = widened(x, kDivisionError * format.epsilon, 0);
      whole.low = std::ceil(whole.low);
      whole.high = std::floor(whole.high);
      return outward(type, whole);
    }
    case Scalar::Div:
    case Scalar::Sqrt:
      return approximated(type, x, relaxed ? kRelaxedError : kDivisionError * format.epsilon);
    default:
      if (op < Scalar::Rsqrt && op != Scalar::Pow) return nearest(type, x);
      return approximated(type, x, relaxed ? kRelaxedError : kFunctionError * format.epsilon);
  }
}

}  // namespace

RealEstimate applyToReals(Scalar op, Type type, bool relaxed, const RealEstimate& a,
                          const RealEstimate& b, const RealEstimate& c) {
  const Type wide = computeType(type);
  return perhapsRounded(type, withError(op, wide, relaxed, unrounded({op, wide}, a, b, c)));
}

}  // namespace gpucg::eval
