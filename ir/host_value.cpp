#include "ir/host_value.h"

#include <bit>

namespace gpucg {

std::int64_t evaluate(HostFunction function, std::int64_t operand) {
  if (function == HostFunction::Identity) return operand;
  const int width = function == HostFunction::Multiplier32 ? 32 : 64;
  const bool isDivisor = operand >= 1 && operand >> (width - 1) == 0;
  const std::uint64_t divisor = isDivisor ? operand : 1;
  const int shift = static_cast<int>(std::bit_width(divisor - 1));
  if (function == HostFunction::Shift) return shift;
  const __uint128_t excess = (std::uint64_t{1} << shift) - divisor;
  return static_cast<std::int64_t>((excess << width) / divisor + 1);
}

}  // namespace gpucg
