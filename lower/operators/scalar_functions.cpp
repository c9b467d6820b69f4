#include <cmath>
#include <limits>
#include <numbers>

#include "lower/arithmetic.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using In = const Operands&;

Element castTo(In a) {
  if (a.call().name() == "to" && !a.has(1)) a.call().reject("dtype", "a type");
  const Type type = a.call().type("dtype", typeNamed(a.call().name()).value_or(a.type()));
  return a.body().cast(a.unconverted(0), type);
}

Element truth(In a, std::size_t i) { return a.body().cast(a.unconverted(i), Type::Bool); }

Element scaledOther(In a) { return a.constant(2) == 1 ? a[1] : a[2] * a[1]; }

Element subtract(In a) {
  for (const std::size_t i : {0, 1}) {
    const Operand& operand = a.operand(i);
    if (operand.type() == Type::Bool && operand.priority != Priority::Number) {
      a.call().fail("it is not defined for bool; cast it, or use '^' or 'not'");
    }
  }
  return a[0] - scaledOther(a);
}

/// A number that divides 16-bit floats is not rounded to their type.
Element steppedQuotient(In a, bool floors) {
  if (a.type() == Type::Bool) a.call().fail("it is not defined for bool");
  if (!isFloat(a.type()))
    return apply(floors ? Scalar::FloorDiv : Scalar::TruncDiv, a[0], a.divisor(1));
  const Element x = a.body().rounded(a[0]);
  const Element y = a.operand(1).priority == Priority::Number ? a[1] : a.body().rounded(a[1]);
  if (floors) return apply(Scalar::FloorDiv, x, y);
  return apply(Scalar::Trunc, a.body().rounded(x / y));
}

Element divide(In a) {
  if (!a.has(2)) return a.benign(Scalar::Div, {a[0], a[1]});
  return steppedQuotient(a, a.call().choice("rounding_mode", {"floor", "trunc"}) == "floor");
}

/// The exponents that PyTorch computes without `pow`, which differs at -0 and -inf.
Element power(In a) {
  const Element x = a[0];
  const std::optional<double> exponent = a.constant(1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (!isFloat(a.type())) {
    if (exponent.value_or(0) < 0)
      a.call().fail("an integer cannot be raised to a negative integer power");
    return apply(Scalar::Pow, x, a[1]);
  }
  if (exponent == 0.5) return a.benign(Scalar::Sqrt, {x});
  if (exponent == -0.5) return a.benign(Scalar::Rsqrt, {x});
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return 1 / (x * x);
  return a.benign(Scalar::Pow, {x, a[1]});
}

Element square(In a) {
  const Element x = a.type() == Type::Bool ? convert(a[0], Type::I64) : a[0];
  return x * x;
}

template <Scalar op>
Element toWhole(In a) {
  return isFloat(a.type()) ? apply(op, a[0]) : a[0];
}

Element roundToDecimals(In a) {
  const std::int64_t decimals = a.call().integer("decimals");
  if (decimals == 0 && !isFloat(a.type())) return a[0];
  if (!isFloat(a.type())) a.call().reject("decimals", "0 for integers");
  if (decimals == 0) return apply(Scalar::Round, a[0]);
  const Element x = widened(a[0]);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return convert(decimals > 0 ? apply(Scalar::Round, x * scale) / scale
                              : apply(Scalar::Round, x / scale) * scale,
                 a.type());
}

Element sign(In a) {
  if (a.type() == Type::Bool) return a[0];
  return convert(a[0] > 0, a.type()) - convert(a[0] < 0, a.type());
}

Element signBit(In a) { return (isFloat(a.type()) ? apply(Scalar::CopySign, 1, a[0]) : a[0]) < 0; }

/// A 16-bit float is computed in `f32`, whose steps are too small, so it steps its bits.
Element nextAfter(In a) {
  const Element x = a[0];
  const Element goal = a[1];
  if (!isHalf(a.type())) return apply(Scalar::NextAfter, x, goal);
  Body& body = a.body();
  const Element bits = body.bitcast(x, Type::I16);
  const Element stepped = body.bitcast(select(eq(x < goal, x > 0), bits + 1, bits - 1), a.type());
  const Element fromZero = apply(Scalar::CopySign, halfValue(a.type(), 1), goal);
  const Element moved = select(eq(x, goal), goal, select(eq(x, 0), fromZero, stepped));
  return select(isNan(x), x, select(isNan(goal), goal, moved));
}

Element clamp(In a) {
  if (!a.has(1) && !a.has(2)) a.call().fail("it needs 'min' or 'max'");
  const Element raised = a.has(1) ? maximum(a[0], a[1]) : a[0];
  return a.has(2) ? minimum(raised, a[2]) : raised;
}

template <Scalar op>
Element ignoringNan(In a) {
  const Element plain = apply(op, a[0], a[1]);
  return isFloat(a.type()) ? select(isNan(a[0]), a[1], select(isNan(a[1]), a[0], plain)) : plain;
}

/// A property that only floats can have.
template <Element (*test)(Element)>
Element floatIs(In a) {
  return isFloat(a.type()) ? test(a[0]) : a.body().constant(Type::Bool, 0);
}

Element infinite(Element x) { return eq(magnitude(x), kInfinity); }
Element positiveInfinity(Element x) { return eq(x, kInfinity); }
Element negativeInfinity(Element x) { return eq(x, -kInfinity); }
Element notFinite(Element x) { return ~(magnitude(x) < kInfinity); }

double largestOf(Type type) {
  if (type == Type::F64) return std::numeric_limits<double>::max();
  if (type == Type::F32) return std::numeric_limits<float>::max();
  return halfValue(type, halfBits(type, kInfinity) - 1);
}

Element nanToNum(In a) {
  const Element x = a[0];
  if (!isFloat(a.type())) return x;
  const auto given = [&](std::size_t i, double otherwise) {
    return a.has(i) ? a[i] : a.number(otherwise);
  };
  const double largest = largestOf(a.type());
  return select(isNan(x), given(1, 0),
                select(positiveInfinity(x), given(2, largest),
                       select(negativeInfinity(x), given(3, -largest), x)));
}

/// Starts from the nearer end, so that both ends are exact.
Element interpolate(In a) {
  const Element distance = a[1] - a[0];
  return select(magnitude(a[2]) < 0.5, a[0] + a[2] * distance, a[1] - distance * (1 - a[2]));
}

template <bool isBinary>
Element logOfSumOfPowers(In a) {
  const Element gap = -magnitude(a[0] - a[1]);
  const Element rest = apply(Scalar::Log1p, apply(isBinary ? Scalar::Exp2 : Scalar::Exp, gap));
  return select(infinite(a[0]) & eq(a[0], a[1]), a[0],
                maximum(a[0], a[1]) + (isBinary ? rest * std::numbers::log2e : rest));
}

Element logit(In a) {
  const Element x = a.has(1) ? minimum(maximum(a[0], a[1]), 1 - a[1]) : a[0];
  return apply(Scalar::Log, x / (1 - x));
}

Element sinc(In a) {
  const Element angle = a[0] * std::numbers::pi;
  return select(eq(a[0], 0), 1, apply(Scalar::Sin, angle) / angle);
}

Element xlogy(In a) {
  return select(eq(a[0], 0) & ~isNan(a[1]), 0, a[0] * a.benign(Scalar::Log, {a[1]}));
}

Element isClose(In a) {
  const Type type = isFloat(a.type()) ? computeType(a.type()) : Type::F32;
  const auto real = [&](std::size_t i) { return convert(i < 2 ? a[i] : a.unconverted(i), type); };
  const Element error = magnitude(real(0) - real(1));
  const Element isNear = (error < kInfinity) & (error <= real(3) + magnitude(real(2) * real(1)));
  const Element result = eq(a[0], a[1]) | isNear;
  return a.call().flag("equal_nan") ? result | (isNan(a[0]) & isNan(a[1])) : result;
}

Element floatPower(In a) {
  return apply(Scalar::Pow, convert(a.unconverted(0), Type::F64),
               convert(a.unconverted(1), Type::F64));
}

Element angle(In a) { return select(a[0] < 0, std::numbers::pi, select(isNan(a[0]), a[0], 0)); }

Element maskedFill(In a) { return select(a.unconverted(1), a.body().rounded(a[2]), a[0]); }

}  // namespace

std::vector<Elementwise> basicFunctions() {
  return {
      {"bool(input)", kAnyType | kCasts, castTo},
      {"u8(input)", kAnyType | kCasts, castTo},
      {"i8(input)", kAnyType | kCasts, castTo},
      {"i16(input)", kAnyType | kCasts, castTo},
      {"i32(input)", kAnyType | kCasts, castTo},
      {"i64(input)", kAnyType | kCasts, castTo},
      {"f16(input)", kAnyType | kCasts, castTo},
      {"bf16(input)", kAnyType | kCasts, castTo},
      {"f32(input)", kAnyType | kCasts, castTo},
      {"f64(input)", kAnyType | kCasts, castTo},
      {"to(input, dtype)", kAnyType | kCasts, castTo},

      {"positive(input)", kNumbers, [](In a) { return a[0]; }},
      {"neg(input)", kNumbers, Scalar::Neg},
      {"abs(input)", kAnyType,
       [](In a) { return a.type() == Type::Bool ? a[0] : magnitude(a[0]); }},
      {"add(input, other, alpha=1)", kAnyType, [](In a) { return a[0] + scaledOther(a); }},
      {"sub(input, other, alpha=1)", kNumbers, subtract},
      {"rsub(input, other, alpha=1)", kNumbers,
       [](In a) { return a[1] - (a.constant(2) == 1 ? a[0] : a[2] * a[0]); }},
      {"mul(input, other)", kAnyType, Scalar::Mul},
      {"true_divide(input, other)", kReals, Scalar::Div},
      {"div(input, other, rounding_mode=none)", kReals, divide},
      {"floor_divide(input, other)", kNumbers, [](In a) { return steppedQuotient(a, true); }},
      {"remainder(input, other)", kNumbers | kJumps,
       [](In a) { return apply(Scalar::Mod, a[0], a.divisor(1)); }},
      {"fmod(input, other)", kNumbers | kJumps,
       [](In a) { return apply(Scalar::Rem, a[0], a.divisor(1)); }},
      {"pow(input, exponent)", kNumbers | kWide, power},
      {"float_power(input, exponent)", kAnyType, floatPower},
      {"square(input)", kAnyType, square},
      {"reciprocal(input)", kReals,
       [](In a) { return a.benign(Scalar::Div, {a.number(1), a[0]}); }},
      {"addcmul(input, tensor1, tensor2, value=1)", kNumbers | kWide,
       [](In a) { return a[0] + a[3] * a[1] * a[2]; }},
      {"addcdiv(input, tensor1, tensor2, value=1)", kFloats | kWide,
       [](In a) { return a[0] + a[3] * (a[1] / a[2]); }},
      {"lerp(input, end, weight)", kFloats | kWide, interpolate},

      {"eq(input, other)", kAnyType | kJumps, Scalar::Eq},
      {"ne(input, other)", kAnyType | kJumps, Scalar::Ne},
      {"lt(input, other)", kAnyType | kJumps, Scalar::Lt},
      {"le(input, other)", kAnyType | kJumps, Scalar::Le},
      {"gt(input, other)", kAnyType | kJumps, [](In a) { return a[0] > a[1]; }},
      {"ge(input, other)", kAnyType | kJumps, [](In a) { return a[0] >= a[1]; }},
      {"isclose(input, other, rtol=1e-5, atol=1e-8, equal_nan=false)", kAnyType | kJumps, isClose},
      {"isnan(input)", kAnyType, floatIs<isNan>},
      {"isinf(input)", kAnyType | kJumps, floatIs<infinite>},
      {"isposinf(input)", kAnyType | kJumps, floatIs<positiveInfinity>},
      {"isneginf(input)", kAnyType | kJumps, floatIs<negativeInfinity>},
      {"isfinite(input)", kAnyType | kJumps, [](In a) { return ~floatIs<notFinite>(a); }},
      {"signbit(input)", kAnyType, signBit},

      {"logical_not(input)", kAnyType, [](In a) { return ~truth(a, 0); }},
      {"logical_and(input, other)", kAnyType, [](In a) { return truth(a, 0) & truth(a, 1); }},
      {"logical_or(input, other)", kAnyType, [](In a) { return truth(a, 0) | truth(a, 1); }},
      {"logical_xor(input, other)", kAnyType, [](In a) { return ne(truth(a, 0), truth(a, 1)); }},
      {"bitwise_not(input)", kBits, Scalar::Not},
      {"bitwise_and(input, other)", kBits, Scalar::And},
      {"bitwise_or(input, other)", kBits, Scalar::Or},
      {"bitwise_xor(input, other)", kBits, Scalar::Xor},
      {"bitwise_left_shift(input, other)", kIntegers, Scalar::Shl},
      {"bitwise_right_shift(input, other)", kIntegers, Scalar::Shr},

      {"where(condition, input, other)", kAnyType | kStores,
       [](In a) { return select(a.unconverted(0), a[1], a[2]); }},
      {"masked_fill(input, mask, value)", kAnyType | kKeepsType | kStores, maskedFill},
      {"minimum(input, other)", kAnyType, Scalar::Min},
      {"maximum(input, other)", kAnyType, Scalar::Max},
      {"fmin(input, other)", kAnyType, ignoringNan<Scalar::Min>},
      {"fmax(input, other)", kAnyType, ignoringNan<Scalar::Max>},
      {"clamp(input, min=none, max=none)", kAnyType | kStores, clamp},
      {"clamp_min(input, min)", kAnyType | kStores, Scalar::Max},
      {"clamp_max(input, max)", kAnyType | kStores, Scalar::Min},
      {"nan_to_num(input, nan=none, posinf=none, neginf=none)", kAnyType | kKeepsType | kJumps,
       nanToNum},
      {"heaviside(input, values)", kAnyType | kJumps,
       [](In a) { return select(eq(a[0], 0), a[1], convert(a[0] > 0, a.type())); }},

      {"sign(input)", kAnyType | kJumps, sign},
      {"copysign(input, other)", kReals, Scalar::CopySign},
      {"nextafter(input, other)", kFloats | kJumps, nextAfter},
      {"floor(input)", kNumbers | kJumps, toWhole<Scalar::Floor>},
      {"ceil(input)", kNumbers | kJumps, toWhole<Scalar::Ceil>},
      {"trunc(input)", kNumbers | kJumps, toWhole<Scalar::Trunc>},
      {"round(input, decimals=0)", kNumbers | kJumps, roundToDecimals},
      {"frac(input)", kFloats | kJumps, [](In a) { return a[0] - apply(Scalar::Trunc, a[0]); }},

  };
}

std::vector<Elementwise> mathFunctions() {
  constexpr double kDegree = std::numbers::pi / 180;
  return {
      {"sqrt(input)", kReals, Scalar::Sqrt},
      {"rsqrt(input)", kReals, Scalar::Rsqrt},
      {"hypot(input, other)", kFloats, Scalar::Hypot},
      {"exp(input)", kReals, Scalar::Exp},
      {"exp2(input)", kReals, Scalar::Exp2},
      {"expm1(input)", kReals, Scalar::Expm1},
      {"log(input)", kReals, Scalar::Log},
      {"log2(input)", kReals, Scalar::Log2},
      {"log10(input)", kReals, Scalar::Log10},
      {"log1p(input)", kReals, Scalar::Log1p},
      {"logaddexp(input, other)", kFloats | kWide, logOfSumOfPowers<false>},
      {"logaddexp2(input, other)", kFloats | kWide, logOfSumOfPowers<true>},
      {"logit(input, eps=none)", kReals | kWide | kKeepsType, logit},
      {"xlogy(input, other)", kReals | kWide, xlogy},
      {"sin(input)", kReals, Scalar::Sin},
      {"cos(input)", kReals, Scalar::Cos},
      {"tan(input)", kReals, Scalar::Tan},
      {"asin(input)", kReals, Scalar::Asin},
      {"acos(input)", kReals, Scalar::Acos},
      {"atan(input)", kReals, Scalar::Atan},
      {"atan2(input, other)", kReals, Scalar::Atan2},
      {"angle(input)", kReals | kJumps, angle},
      {"sinc(input)", kReals | kWide, sinc},
      {"deg2rad(input)", kReals, [](In a) { return a[0] * kDegree; }},
      {"rad2deg(input)", kReals, [](In a) { return a[0] * (1 / kDegree); }},
      {"sinh(input)", kReals, Scalar::Sinh},
      {"cosh(input)", kReals, Scalar::Cosh},
      {"tanh(input)", kReals, Scalar::Tanh},
      {"asinh(input)", kReals, Scalar::Asinh},
      {"acosh(input)", kReals, Scalar::Acosh},
      {"atanh(input)", kReals, Scalar::Atanh},
      {"erf(input)", kReals, Scalar::Erf},
      {"erfc(input)", kReals, Scalar::Erfc},
      {"sigmoid(input)", kReals, Scalar::Sigmoid},
  };
}

}  // namespace gpucg::lower
