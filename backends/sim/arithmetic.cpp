#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backends/sim/handlers.h"
#include "backends/sim/lanewise.h"
#include "backends/sim/minimum.h"
#include "ir/error.h"

namespace gpucg::backends::sim {
namespace {

[[noreturn]] void unknown(Scalar op) { internalError("the simulator lacks {}", infoOf(op).name); }

template <class Number>
Handler comparison(Scalar op) {
  switch (op) {
    case Scalar::Eq:
      return lanewise([](Number a, Number b) { return a == b; });
    case Scalar::Ne:
      return lanewise([](Number a, Number b) { return a != b; });
    case Scalar::Lt:
      return lanewise([](Number a, Number b) { return a < b; });
    case Scalar::Le:
      return lanewise([](Number a, Number b) { return a <= b; });
    default:
      unknown(op);
  }
}

std::uint32_t highProduct(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32);
}

std::uint64_t highProduct(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
}

/// What wraps is computed as `Bits`, which are unsigned.
template <class Signed, class Bits = std::make_unsigned_t<Signed>>
Handler onIntegers(Scalar op) {
  static constexpr Bits kWidth = std::numeric_limits<Bits>::digits;
  // Stands for a result that is not defined. It is no fault, since a select may discard it.
  static constexpr Bits kNonsense = std::numeric_limits<Bits>::max() / 3;
  switch (op) {
    case Scalar::Neg:
      return lanewise([](Bits a) { return 0 - a; });
    case Scalar::Abs:
      return lanewise([](Bits a) { return static_cast<Signed>(a) < 0 ? 0 - a : a; });
    case Scalar::Add:
      return lanewise([](Bits a, Bits b) { return a + b; });
    case Scalar::Sub:
      return lanewise([](Bits a, Bits b) { return a - b; });
    case Scalar::Mul:
      return lanewise([](Bits a, Bits b) { return a * b; });
    case Scalar::Min:
      return lanewise([](Signed a, Signed b) { return std::min(a, b); });
    case Scalar::Max:
      return lanewise([](Signed a, Signed b) { return std::max(a, b); });
    case Scalar::TruncDiv:
      return lanewise([](Signed a, Signed b) {
        if (b == -1) return static_cast<Signed>(0 - static_cast<Bits>(a));
        return b == 0 ? 0 : a / b;
      });
    case Scalar::Rem:
      return lanewise([](Signed a, Signed b) { return b == 0 || b == -1 ? 0 : a % b; });
    case Scalar::Not:
      return lanewise([](Bits a) { return ~a; });
    case Scalar::And:
      return lanewise([](Bits a, Bits b) { return a & b; });
    case Scalar::Or:
      return lanewise([](Bits a, Bits b) { return a | b; });
    case Scalar::Xor:
      return lanewise([](Bits a, Bits b) { return a ^ b; });
    case Scalar::Shl:
      return lanewise([](Bits a, Bits count) { return count < kWidth ? a << count : 0; });
    case Scalar::Shr:
      return lanewise([](Signed a, Bits count) { return a >> std::min(count, kWidth - 1); });
    case Scalar::ShrUnsigned:
      return lanewise([](Bits a, Bits count) { return count < kWidth ? a >> count : kNonsense; });
    case Scalar::MulHighUnsigned:
      return lanewise([](Bits a, Bits b) { return highProduct(a, b); });
    case Scalar::LtUnsigned:
      return lanewise([](Bits a, Bits b) { return a < b; });
    case Scalar::LeadingZeros:
      return lanewise([](Bits a) { return static_cast<Bits>(std::countl_zero(a)); });
    default:
      return comparison<Signed>(op);
  }
}

template <class Real>
Handler onFloats(Scalar op) {
  switch (op) {
    case Scalar::Neg:
      return lanewise([](Real a) { return -a; });
    case Scalar::Abs:
      return lanewise([](Real a) { return std::abs(a); });
    case Scalar::Add:
      return lanewise([](Real a, Real b) { return a + b; });
    case Scalar::Sub:
      return lanewise([](Real a, Real b) { return a - b; });
    case Scalar::Mul:
      return lanewise([](Real a, Real b) { return a * b; });
    case Scalar::Div:
      return lanewise([](Real a, Real b) { return a / b; });
    case Scalar::Min:
      return lanewise([](Real a, Real b) { return minimum(a, b); });
    case Scalar::Max:
      return lanewise([](Real a, Real b) { return -minimum(-a, -b); });
    case Scalar::Fma:
      return lanewise([](Real a, Real b, Real c) { return std::fma(a, b, c); });
    case Scalar::CopySign:
      return lanewise([](Real a, Real b) { return std::copysign(a, b); });
    case Scalar::Floor:
      return lanewise([](Real a) { return std::floor(a); });
    case Scalar::Ceil:
      return lanewise([](Real a) { return std::ceil(a); });
    case Scalar::Trunc:
      return lanewise([](Real a) { return std::trunc(a); });
    case Scalar::Round:
      return lanewise([](Real a) { return std::nearbyint(a); });
    case Scalar::Sqrt:
      return lanewise([](Real a) { return std::sqrt(a); });
    default:
      return comparison<Real>(op);
  }
}

template <class Bits>
Handler select() {
  return lanewise([](bool condition, Bits a, Bits b) { return condition ? a : b; });
}

}  // namespace

Handler copy(Type type) {
  if (laneBytes(type) == 8) return lanewise([](std::int64_t a) { return a; });
  return lanewise([](std::int32_t a) { return a; });
}

Handler arithmetic(Scalar op, Type operand) {
  const bool wide = laneBytes(operand) == 8;
  if (op == Scalar::Bitcast) return copy(operand);
  if (op == Scalar::Select) return wide ? select<std::int64_t>() : select<std::int32_t>();
  if (op == Scalar::Not && operand == Type::Bool) return lanewise([](bool a) { return !a; });
  if (isFloat(operand)) return wide ? onFloats<double>(op) : onFloats<float>(op);
  return wide ? onIntegers<std::int64_t>(op) : onIntegers<std::int32_t>(op);
}

}  // namespace gpucg::backends::sim
