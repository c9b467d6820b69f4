#pragma once

#include <cstdint>

namespace gpucg::backends::sim {

/// Scrambles bits, as SplitMix64 does. The standard library's shuffles differ between hosts.
constexpr std::uint64_t mix(std::uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace gpucg::backends::sim
