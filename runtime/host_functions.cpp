#include "runtime/host_functions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>
#include <utility>

namespace gpucg::runtime {
namespace {

using Int = std::int64_t;
using Real = double;
using Checked = std::optional<Int>;

Checked narrowed(__int128_t exact) {
  const auto result = static_cast<Int>(exact);
  return result == exact ? Checked(result) : std::nullopt;
}

__int128_t wide(Int a) { return a; }

Checked truncated(Real a) {
  return a >= -0x1p63 && a < 0x1p63 ? Checked(static_cast<Int>(a)) : std::nullopt;
}

Checked quotient(Int a, Int b) { return b == 0 ? 0 : narrowed(wide(a) / b); }

Int remainderOf(Int a, Int b) { return b == 0 || b == -1 ? 0 : a % b; }

/// Whether flooring and truncating a quotient differ.
bool roundsDown(auto remainder, auto divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0);
}

Checked floorQuotient(Int a, Int b) {
  const Checked truncation = quotient(a, b);
  return truncation && roundsDown(remainderOf(a, b), b) ? *truncation - 1 : truncation;
}

Int floorRemainder(Int a, Int b) {
  const Int remainder = remainderOf(a, b);
  return roundsDown(remainder, b) ? remainder + b : remainder;
}

/// `floor(a / b)` would be wrong where the quotient rounds up to a whole number.
Real floorQuotient(Real a, Real b) {
  if (b == 0) return a / b;
  const Real remainder = std::fmod(a, b);
  const Real nearlyWhole = (a - remainder) / b - (roundsDown(remainder, b) ? 1 : 0);
  if (nearlyWhole == 0) return std::copysign(0.0, a / b);
  const Real below = std::floor(nearlyWhole);
  return nearlyWhole - below > 0.5 ? below + 1 : below;
}

Real floorRemainder(Real a, Real b) {
  const Real remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0.0, b);
  return roundsDown(remainder, b) ? remainder + b : remainder;
}

Checked power(Int base, Int exponent) {
  if (base == 1 || base == -1) return exponent % 2 == 0 ? 1 : base;
  if (exponent < 0 || (base == 0 && exponent > 0)) return 0;
  Checked result = 1;
  for (; result && exponent > 0; --exponent) result = narrowed(wide(*result) * base);
  return result;
}

Checked shiftedLeft(Int a, Int count) {
  if (a == 0 || count < 0) return 0;
  return count < 64 ? narrowed(wide(a) << count) : std::nullopt;
}

/// It passes NaN on, and puts -0 below 0.
Real minimum(Real a, Real b) {
  return a < b || std::isnan(a) || (a == b && std::signbit(a)) ? a : b;
}

Checked slotOf(Checked result) { return result; }
Checked slotOf(Int result) { return result; }
Checked slotOf(bool result) { return result ? 1 : 0; }
Checked slotOf(Real result) { return std::bit_cast<Int>(result); }

template <class Function, class Signature = decltype(&Function::operator())>
struct OnSlots;

template <class Function, class Result, class... Operands>
struct OnSlots<Function, Result (Function::*)(Operands...) const> {
  static constexpr bool kTakesReals = (std::is_same_v<Operands, Real> || ...);

  static Checked apply(const HostFunction::Operands& slots) {
    return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      return slotOf(Function()(std::bit_cast<Operands>(slots[kIndex])...));
    }(std::index_sequence_for<Operands...>());
  }
};

template <class Function>
constexpr HostFunction row(std::string_view name, Function /*function*/) {
  return {name, OnSlots<Function>::kTakesReals, OnSlots<Function>::apply};
}

constexpr std::array kFunctions = {
    row("cast", [](Int a) { return static_cast<Real>(a); }),
    row("select", [](Int condition, Int a, Int b) { return condition != 0 ? a : b; }),
    row("neg", [](Int a) { return narrowed(-wide(a)); }),
    row("abs", [](Int a) { return narrowed(a < 0 ? -wide(a) : a); }),
    row("add", [](Int a, Int b) { return narrowed(wide(a) + b); }),
    row("sub", [](Int a, Int b) { return narrowed(wide(a) - b); }),
    row("mul", [](Int a, Int b) { return narrowed(wide(a) * b); }),
    row("min", [](Int a, Int b) { return std::min(a, b); }),
    row("max", [](Int a, Int b) { return std::max(a, b); }),
    row("floor_div", [](Int a, Int b) { return floorQuotient(a, b); }),
    row("mod", [](Int a, Int b) { return floorRemainder(a, b); }),
    row("trunc_div", [](Int a, Int b) { return quotient(a, b); }),
    row("rem", [](Int a, Int b) { return remainderOf(a, b); }),
    row("pow", [](Int a, Int b) { return power(a, b); }),
    row("eq", [](Int a, Int b) { return a == b; }),
    row("ne", [](Int a, Int b) { return a != b; }),
    row("lt", [](Int a, Int b) { return a < b; }),
    row("le", [](Int a, Int b) { return a <= b; }),
    row("not", [](Int a) { return ~a; }),
    row("and", [](Int a, Int b) { return a & b; }),
    row("or", [](Int a, Int b) { return a | b; }),
    row("xor", [](Int a, Int b) { return a ^ b; }),
    row("shl", [](Int a, Int b) { return shiftedLeft(a, b); }),
    row("shr", [](Int a, Int b) { return a >> (b < 0 || b > 63 ? 63 : b); }),

    row("cast", [](Real a) { return truncated(a); }),
    row("select", [](Int condition, Real a, Real b) { return condition != 0 ? a : b; }),
    row("neg", [](Real a) { return -a; }),
    row("abs", [](Real a) { return std::abs(a); }),
    row("add", [](Real a, Real b) { return a + b; }),
    row("sub", [](Real a, Real b) { return a - b; }),
    row("mul", [](Real a, Real b) { return a * b; }),
    row("div", [](Real a, Real b) { return a / b; }),
    row("min", [](Real a, Real b) { return minimum(a, b); }),
    row("max", [](Real a, Real b) { return -minimum(-a, -b); }),
    row("floor_div", [](Real a, Real b) { return floorQuotient(a, b); }),
    row("mod", [](Real a, Real b) { return floorRemainder(a, b); }),
    row("rem", [](Real a, Real b) { return std::fmod(a, b); }),
    row("eq", [](Real a, Real b) { return a == b; }),
    row("ne", [](Real a, Real b) { return a != b; }),
    row("lt", [](Real a, Real b) { return a < b; }),
    row("le", [](Real a, Real b) { return a <= b; }),
    row("fma", [](Real a, Real b, Real c) { return std::fma(a, b, c); }),
    row("round", [](Real a) { return std::nearbyint(a); }),
    row("rsqrt", [](Real a) { return 1 / std::sqrt(a); }),
    row("sigmoid",
        [](Real a) { return std::exp(std::min(a, 0.0)) / (1 + std::exp(-std::abs(a))); }),
    row("pow", [](Real a, Real b) { return std::pow(a, b); }),
    row("copysign", [](Real a, Real b) { return std::copysign(a, b); }),
    row("nextafter", [](Real a, Real b) { return std::nextafter(a, b); }),
    row("atan2", [](Real a, Real b) { return std::atan2(a, b); }),
    row("hypot", [](Real a, Real b) { return std::hypot(a, b); }),
    row("floor", [](Real a) { return std::floor(a); }),
    row("ceil", [](Real a) { return std::ceil(a); }),
    row("trunc", [](Real a) { return std::trunc(a); }),
    row("sqrt", [](Real a) { return std::sqrt(a); }),
    row("exp", [](Real a) { return std::exp(a); }),
    row("exp2", [](Real a) { return std::exp2(a); }),
    row("expm1", [](Real a) { return std::expm1(a); }),
    row("log", [](Real a) { return std::log(a); }),
    row("log2", [](Real a) { return std::log2(a); }),
    row("log10", [](Real a) { return std::log10(a); }),
    row("log1p", [](Real a) { return std::log1p(a); }),
    row("sin", [](Real a) { return std::sin(a); }),
    row("cos", [](Real a) { return std::cos(a); }),
    row("tan", [](Real a) { return std::tan(a); }),
    row("asin", [](Real a) { return std::asin(a); }),
    row("acos", [](Real a) { return std::acos(a); }),
    row("atan", [](Real a) { return std::atan(a); }),
    row("sinh", [](Real a) { return std::sinh(a); }),
    row("cosh", [](Real a) { return std::cosh(a); }),
    row("tanh", [](Real a) { return std::tanh(a); }),
    row("asinh", [](Real a) { return std::asinh(a); }),
    row("acosh", [](Real a) { return std::acosh(a); }),
    row("atanh", [](Real a) { return std::atanh(a); }),
    row("erf", [](Real a) { return std::erf(a); }),
    row("erfc", [](Real a) { return std::erfc(a); }),
};

}  // namespace

std::span<const HostFunction> hostFunctions() { return kFunctions; }

}  // namespace gpucg::runtime
