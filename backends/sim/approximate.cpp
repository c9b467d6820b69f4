// PTX `ex2`, `lg2`, `rcp` and `rsqrt` with `.approx.ftz.f32`. Each errs by as much as the manual
// allows, in a direction that depends on its operand alone. Where a power of two maps to a power of
// two or to its exponent, the result is exact.

#include <bit>
#include <cmath>

#include "backends/sim/handlers.h"
#include "backends/sim/lanewise.h"
#include "backends/sim/mix.h"
#include "ir/error.h"

namespace gpucg::backends::sim {
namespace {

constexpr int kExp2Ulps = 2;  // From the correctly rounded result.
constexpr double kLog2Error = 0x1p-22;
constexpr double kRsqrtError = 1.2776e-7;  // 2^-22.9

float flushed(float value) {
  return std::abs(value) < 0x1p-126F ? std::copysign(0.0F, value) : value;
}

bool isPowerOfTwo(float value) { return (std::bit_cast<std::uint32_t>(value) & 0x7f'ffff) == 0; }

/// 1 to err away from zero, -1 to err towards it.
int directionOf(float operand) {
  return (mix(std::bit_cast<std::uint32_t>(operand)) & 1) != 0 ? 1 : -1;
}

float stepped(float value, int ulps) {
  return std::bit_cast<float>(std::bit_cast<std::int32_t>(value) + ulps);
}

/// The float that is furthest from `exact` in the operand's direction, but within `bound`.
float erring(float operand, double exact, double bound) {
  const auto rounded = static_cast<float>(exact);
  if (!std::isnormal(rounded)) return flushed(rounded);
  const double error = directionOf(operand) * std::copysign(bound, exact);
  const auto furthest = static_cast<float>(exact + error);
  if (!std::isnormal(furthest)) return rounded;
  if (std::abs(furthest - exact) <= bound) return furthest;
  return std::nextafter(furthest, rounded);
}

float approximateExp2(float x) {
  const auto rounded = static_cast<float>(std::exp2(static_cast<double>(x)));
  if (!std::isnormal(rounded) || x == std::trunc(x)) return flushed(rounded);
  const float result = stepped(rounded, kExp2Ulps * directionOf(x));
  return std::isnormal(result) ? result : rounded;
}

float approximateLog2(float x) {
  const double exact = std::log2(static_cast<double>(x));
  if (isPowerOfTwo(x)) return static_cast<float>(exact);
  // The bound is absolute between 0.5 and 2, and relative elsewhere.
  return erring(x, exact, kLog2Error * std::max(1.0, std::abs(exact)));
}

float approximateRcp(float x) {
  if (isPowerOfTwo(x)) return flushed(1 / x);
  const double exact = 1 / static_cast<double>(x);
  const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(exact) & (0x7ffULL << 52));
  return erring(x, exact, binade * 0x1p-23);
}

float approximateRsqrt(float x) {
  const double exact = 1 / std::sqrt(static_cast<double>(x));
  const auto rounded = static_cast<float>(exact);
  if (isPowerOfTwo(x) && isPowerOfTwo(rounded)) return rounded;
  return erring(x, exact, kRsqrtError * exact);
}

}  // namespace

Handler approximation(Scalar op) {
  switch (op) {
    case Scalar::ApproxExp2:
      return lanewise([](float x) { return approximateExp2(flushed(x)); });
    case Scalar::ApproxLog2:
      return lanewise([](float x) { return approximateLog2(flushed(x)); });
    case Scalar::ApproxRcp:
      return lanewise([](float x) { return approximateRcp(flushed(x)); });
    case Scalar::ApproxRsqrt:
      return lanewise([](float x) { return approximateRsqrt(flushed(x)); });
    default:
      internalError("{} is no approximation", infoOf(op).name);
  }
}

}  // namespace gpucg::backends::sim
