#pragma once

#include <cstddef>

namespace gpucg {

constexpr std::size_t mixHash(std::size_t seed, std::size_t value) {
  const std::size_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15U;
  return mixed ^ (mixed >> 29U);
}

}  // namespace gpucg
