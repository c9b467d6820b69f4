#include "runtime/tensor.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace gpucg::runtime {
namespace {

struct TypeInfo {
  std::string_view name;
  int bytes;
};

constexpr std::array<TypeInfo, 10> kTypes = {{
    {"bool", 1},
    {"u8", 1},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f64", 8},
}};

double halfValue(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) {
    magnitude = fraction == 0 ? std::numeric_limits<double>::infinity()
                              : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

std::int64_t bitsOf(double value) { return std::bit_cast<std::int64_t>(value); }

}  // namespace

bool isValid(ElementType type) { return static_cast<std::size_t>(type) < kTypes.size(); }

std::string_view nameOf(ElementType type) {
  return isValid(type) ? kTypes[static_cast<std::size_t>(type)].name : "an unknown type";
}

int byteSize(ElementType type) { return kTypes.at(static_cast<std::size_t>(type)).bytes; }

std::int64_t widen(ElementType type, std::span<const std::byte> element) {
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < element.size(); ++i) {
    bits |= static_cast<std::uint64_t>(element[i]) << (8 * i);
  }
  switch (type) {
    case ElementType::Bool:
      return bits != 0 ? 1 : 0;
    case ElementType::I8:
    case ElementType::I16:
    case ElementType::I32: {
      const int unused = 64 - 8 * byteSize(type);
      return static_cast<std::int64_t>(bits << unused) >> unused;
    }
    case ElementType::F16:
      return bitsOf(halfValue(static_cast<std::uint16_t>(bits)));
    case ElementType::BF16:
      return bitsOf(std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16)));
    case ElementType::F32:
      return bitsOf(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    default:
      return static_cast<std::int64_t>(bits);
  }
}

}  // namespace gpucg::runtime
