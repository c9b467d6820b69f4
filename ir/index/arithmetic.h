#pragma once

#include <bit>
#include <cstdint>

#include "ir/error.h"

namespace gpucg {

inline std::int64_t checkedAdd(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) badInput({}, "a size or an index overflows 64 bits");
  return sum;
}

inline std::int64_t checkedMul(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) badInput({}, "a size or an index overflows 64 bits");
  return result;
}

/// These three take a positive divisor.
constexpr std::int64_t floorQuotient(std::int64_t a, std::int64_t divisor) {
  return (a / divisor) - (a % divisor < 0 ? 1 : 0);
}
constexpr std::int64_t ceilQuotient(std::int64_t a, std::int64_t divisor) {
  return (a / divisor) + (a % divisor > 0 ? 1 : 0);
}
constexpr std::int64_t floorRemainder(std::int64_t a, std::int64_t divisor) {
  return (a % divisor) + (a % divisor < 0 ? divisor : 0);
}

constexpr int log2Of(std::int64_t powerOfTwo) {
  return std::countr_zero(static_cast<std::uint64_t>(powerOfTwo));
}

}  // namespace gpucg
