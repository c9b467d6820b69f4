#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "ir/type.h"

/// The conversions of ir/number.h between `f32` and 16-bit floats, in forms that vectorise.
namespace gpucg::backends::sim {

/// The value of the low 16 bits.
template <Type kHalf>
float widen(std::uint32_t bits) {
  if constexpr (kHalf == Type::BF16) {
    return std::bit_cast<float>(bits << 16);
  } else {
    // Moved into an `f32`'s fields, a normal value is too small by the difference of the biases.
    const std::uint32_t magnitude = bits & 0x7fff;
    const std::uint32_t bias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    const auto normal = std::bit_cast<float>((magnitude << 13) + (bias << 23));
    const float subnormal = static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F;
    const auto value = std::bit_cast<std::uint32_t>(magnitude < 0x400 ? subnormal : normal);
    return std::bit_cast<float>(value | (bits & 0x8000) << 16);
  }
}

/// Drops the low bits of `bits`, rounding to nearest even.
constexpr std::uint32_t roundAway(std::uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

/// The bits of the nearest value, as a register holds them.
template <Type kHalf>
std::int32_t narrow(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  std::uint32_t half = roundAway(bits, 16);
  if constexpr (kHalf == Type::F16) {
    const float magnitude = std::abs(value);
    const std::uint32_t rebiased = (bits & 0x7fff'ffff) - ((127U - 15) << 23);
    const std::uint32_t normal = std::min(roundAway(rebiased, 13), 0x7c00U);
    // An `f32` near 0.5 has the spacing of the subnormals, so the addition rounds to them.
    const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7ff;
    half = (magnitude < 0x1p-14F ? subnormal : normal) | ((bits >> 16) & 0x8000);
  }
  return std::isnan(value) ? 0x7fff : static_cast<std::int16_t>(half);
}

}  // namespace gpucg::backends::sim
