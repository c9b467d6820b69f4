#include "measure/accuracy.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "measure/samples.h"

namespace gpucg::measure {
namespace {

using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64, "the reference needs more bits than f64");

constexpr double kWrong = std::numeric_limits<double>::infinity();

/// Python defines `//` and `%` by steps that round in the operands' type.
template <class T>
std::pair<Real, Real> pythonDivMod(T a, T b) {
  T remainder = std::fmod(a, b);
  if (b == 0) return {a / b, remainder};
  T quotient = (a - remainder) / b;
  if (remainder == 0) {
    remainder = std::copysign(remainder, b);
  } else if ((remainder < 0) != (b < 0)) {
    remainder += b;
    quotient -= 1;
  }
  if (quotient == 0) return {std::copysign(quotient, a / b), remainder};
  const T whole = std::floor(quotient);
  return {quotient - whole > 0.5 ? whole + 1 : whole, remainder};
}

std::pair<Real, Real> divMod(Type type, Real a, Real b) {
  return type == Type::F32 ? pythonDivMod<float>(a, b) : pythonDivMod<double>(a, b);
}

Real nextAfter(Type type, Real a, Real b) {
  return type == Type::F32 ? std::nextafterf(a, b)
                           : std::nextafter(static_cast<double>(a), static_cast<double>(b));
}

/// On x86, glibc's `powl(-inf, -2^63)` is infinite instead of zero.
Real power(Real x, Real y) {
  return std::isinf(x) ? std::pow(static_cast<double>(x), static_cast<double>(y)) : std::pow(x, y);
}

template <Real (*kFunction)(Real)>
Real unary(Type /*type*/, Real x, Real /*unused*/) {
  return kFunction(x);
}

template <Real (*kFunction)(Real, Real)>
Real binary(Type /*type*/, Real x, Real y) {
  return kFunction(x, y);
}

constexpr auto kFunctions = std::to_array<Function>({
    {Scalar::Div, 0.501, [](Type, Real x, Real y) { return x / y; }},
    {Scalar::FloorDiv, 0, [](Type type, Real x, Real y) { return divMod(type, x, y).first; }},
    {Scalar::Mod, 0, [](Type type, Real x, Real y) { return divMod(type, x, y).second; }},
    {Scalar::Rem, 0, binary<fmodl>},
    {Scalar::NextAfter, 0, nextAfter},
    {Scalar::Sqrt, 0.501, unary<sqrtl>},
    {Scalar::Rsqrt, 4, [](Type, Real x, Real) { return 1 / std::sqrt(x); }},
    {Scalar::Hypot, 4, binary<hypotl>},
    {Scalar::Pow, 4, binary<power>},
    {Scalar::Exp, 4, unary<expl>},
    {Scalar::Exp2, 4, unary<exp2l>},
    {Scalar::Expm1, 4, unary<expm1l>},
    {Scalar::Sigmoid, 4, [](Type, Real x, Real) { return 1 / (1 + std::exp(-x)); }},
    {Scalar::Log, 4, unary<logl>},
    {Scalar::Log2, 4, unary<log2l>},
    {Scalar::Log10, 4, unary<log10l>},
    {Scalar::Log1p, 4, unary<log1pl>},
    {Scalar::Sin, 4, unary<sinl>},
    {Scalar::Cos, 4, unary<cosl>},
    {Scalar::Tan, 4, unary<tanl>},
    {Scalar::Asin, 4, unary<asinl>},
    {Scalar::Acos, 4, unary<acosl>},
    {Scalar::Atan, 4, unary<atanl>},
    {Scalar::Atan2, 4, binary<atan2l>},
    {Scalar::Sinh, 4, unary<sinhl>},
    {Scalar::Cosh, 4, unary<coshl>},
    {Scalar::Tanh, 4, unary<tanhl>},
    {Scalar::Asinh, 4, unary<asinhl>},
    {Scalar::Acosh, 4, unary<acoshl>},
    {Scalar::Atanh, 4, unary<atanhl>},
    {Scalar::Erf, 4, unary<erfl>},
    {Scalar::Erfc, 4, unary<erfcl>},
});

template <class T>
double errorOf(Real got, Real exact, bool relaxed) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(got) || std::isnan(exact))
    return std::isnan(got) == std::isnan(exact) ? 0 : kWrong;
  if (std::signbit(got) != std::signbit(exact)) return kWrong;
  if (exact == 0 || std::isinf(exact)) return got == exact ? 0 : kWrong;

  // Infinity stands for the power of two after the largest number.
  const Real overflow = std::ldexp(1.0L, Limits::max_exponent);
  const Real size = std::min(std::abs(exact), overflow);
  const Real distance = std::abs(std::min(std::abs(got), overflow) - size);
  const Real normal = static_cast<T>(std::clamp<Real>(size, Limits::min(), Limits::max()));
  if (!relaxed) return distance / std::ldexp(1.0L, std::ilogb(normal) + 1 - Limits::digits);
  const bool isFlushed = got == 0 && size < Limits::min() * (1 + kRelaxedBound);
  return isFlushed ? 0 : distance / normal;
}

}  // namespace

std::span<const Function> allFunctions() { return kFunctions; }

WorstError worstError(const Runner& runner, const Function& function, Type type, bool relaxed,
                      int samples) {
  const Columns operands = samplesFor(function.op, type, samples);
  const Column results =
      applyToRows(runner, {.op = function.op, .type = type, .relaxed = relaxed}, operands);
  WorstError worst;
  for (std::size_t row = 0; row < results.size(); ++row) {
    const Number x = operands.front()[row];
    const Number y = operands.back()[row];
    const Real exact = function.exact(type, x.real(), y.real());
    const double error = type == Type::F32 ? errorOf<float>(results[row].real(), exact, relaxed)
                                           : errorOf<double>(results[row].real(), exact, relaxed);
    if (error <= worst.error) continue;
    worst = {.error = error,
             .where = fmt::format(
                 "{} {}({}{}) gives {} for {}", nameOf(type), infoOf(function.op).name, toString(x),
                 operands.size() > 1 ? ", " + toString(y) : "", toString(results[row]), exact)};
  }
  return worst;
}

}  // namespace gpucg::measure
