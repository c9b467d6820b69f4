#pragma once

#include <cstdint>

namespace gpucg::eval {

/// The number at `position` in the SplitMix64 sequence of `seed`. Any thread can compute any of
/// them.
constexpr std::uint64_t randomBits(std::uint64_t seed, std::uint64_t position) {
  std::uint64_t bits = seed + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace gpucg::eval
