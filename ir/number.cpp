#include "ir/number.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/error.h"

namespace gpucg {
namespace {

struct HalfFormat {
  int fractionBits;
  int bias;

  int infinity() const { return (2 * bias + 1) << fractionBits; }
};

HalfFormat formatOf(Type type) {
  return type == Type::F16 ? HalfFormat{.fractionBits = 10, .bias = 15}
                           : HalfFormat{.fractionBits = 7, .bias = 127};
}

constexpr int kHalfSign = 0x8000;

}  // namespace

std::int64_t wrapTo(Type type, std::int64_t value) {
  if (type == Type::Bool) return value != 0 ? 1 : 0;
  if (type == Type::U8) return value & 0xff;
  const int unused = 64 - 8 * byteSize(type);
  return (value << unused) >> unused;
}

std::uint16_t halfBits(Type type, double value) {
  const HalfFormat format = formatOf(type);
  const int sign = std::signbit(value) ? kHalfSign : 0;
  if (std::isnan(value)) return kHalfSign - 1;
  if (std::isinf(value)) return static_cast<std::uint16_t>(sign | format.infinity());
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  // The leading 1 of the significand carries into the exponent field, as rounding up does.
  const auto significand =
      static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), format.fractionBits - exponent)));
  const int magnitude = ((exponent + format.bias - 1) << format.fractionBits) + significand;
  return static_cast<std::uint16_t>(sign | std::min(magnitude, format.infinity()));
}

double halfValue(Type type, std::uint16_t bits) {
  if (type == Type::BF16) return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
  const std::uint32_t magnitude = bits & (kHalfSign - 1);
  const auto infinity = static_cast<std::uint32_t>(formatOf(type).infinity());
  if (magnitude > infinity) return std::numeric_limits<double>::quiet_NaN();
  // Moved into a double's fields, the value is too small by the difference of the biases.
  const double value = magnitude == infinity
                           ? std::numeric_limits<double>::infinity()
                           : std::bit_cast<double>(std::uint64_t{magnitude} << 42) * 0x1p1008;
  return (bits & kHalfSign) != 0 ? -value : value;
}

double roundTo(Type type, double value) {
  if (isHalf(type)) return halfValue(type, halfBits(type, value));
  return type == Type::F32 ? static_cast<float>(value) : value;
}

Number Number::ofInteger(Type type, std::int64_t value) {
  if (type == Type::F64) return ofReal(type, static_cast<double>(value));
  if (isFloat(type)) return ofReal(type, static_cast<float>(value));
  return {type, wrapTo(type, value)};
}

Number Number::ofReal(Type type, double value) {
  ensure(isFloat(type), "{} is not a value of {}", value, nameOf(type));
  return {type, std::bit_cast<std::int64_t>(roundTo(type, value))};
}

std::string toString(const Number& number) {
  if (number.type() == Type::Bool) return number.isZero() ? "false" : "true";
  if (!isFloat(number.type())) return std::to_string(number.integer());
  std::string text = number.type() == Type::F64
                         ? fmt::format("{}", number.real())
                         : fmt::format("{}", static_cast<float>(number.real()));
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

}  // namespace gpucg
