#pragma once

#include <array>
#include <cstdint>

namespace gpucg::eval {

using PhiloxWords = std::array<std::uint32_t, 4>;

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
constexpr PhiloxWords philox(std::array<std::uint32_t, 2> key, PhiloxWords words) {
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xd2511f53} * words[0];
    const std::uint64_t second = std::uint64_t{0xcd9e8d57} * words[2];
    words = {low(second >> 32) ^ words[1] ^ key[0], low(second),
             low(first >> 32) ^ words[3] ^ key[1], low(first)};
    key = {key[0] + 0x9e3779b9, key[1] + 0xbb67ae85};
  }
  return words;
}

}  // namespace gpucg::eval
