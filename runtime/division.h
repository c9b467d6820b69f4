#pragma once

#include <bit>
#include <cstdint>

/// The constants with which a kernel divides `0 <= n < 2^(w-1)` by `1 <= d < 2^(w-1)`, in `w` bits:
/// `n / d == (mulHighUnsigned(n, multiplier) + n) >> shift`. The sum fits, as both parts are under
/// `2^(w-1)`. Any other `d` gets the constants of 1.
namespace gpucg::runtime {

/// `ceil(log2(d))`, for either width.
constexpr int divisionShift(std::int64_t divisor) {
  return divisor < 1 ? 0 : 64 - std::countl_zero(static_cast<std::uint64_t>(divisor - 1));
}

/// `floor(2^w * (2^shift - d) / d) + 1`, which fits `w` bits.
constexpr std::uint64_t divisionMultiplier(std::int64_t divisor, int width) {
  const auto d = static_cast<std::uint64_t>(divisor);
  if (divisor < 1 || d >= std::uint64_t{1} << (width - 1)) return 1;
  const __uint128_t excess = (std::uint64_t{1} << divisionShift(divisor)) - d;
  return static_cast<std::uint64_t>((excess << width) / d) + 1;
}

}  // namespace gpucg::runtime
