// Integer operations, on values and on ranges of values.

#include <optional>

#include "ir/error.h"
#include "ir/eval/operation.h"
#include "ir/eval/philox.h"

namespace gpucg::eval {
namespace {

/// Holds any sum, product or quotient of two `i64`.
using Wide = __int128_t;

/// Two ranges with no more pairs of values than this are tried pair by pair.
constexpr int kMostPairs = 16;

Wide floorQuotient(Wide a, Wide b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

std::int64_t power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto rest = static_cast<std::uint64_t>(exponent); rest != 0; rest /= 2) {
    if (rest % 2 != 0) result *= square;
    square *= square;
  }
  return static_cast<std::int64_t>(result);
}

Wide divide(Scalar op, Wide a, Wide b) {
  if (b == 0) return 0;
  if (op == Scalar::FloorDiv) return floorQuotient(a, b);
  if (op == Scalar::Mod) return a - floorQuotient(a, b) * b;
  return op == Scalar::TruncDiv ? a / b : a % b;
}

Wide shift(Scalar op, Type type, Wide a, Wide count) {
  if (count < 0 || count / 8 >= byteSize(type)) return op == Scalar::Shr && a < 0 ? -1 : 0;
  return op == Scalar::Shl ? a << count : a >> count;
}

std::uint64_t philoxOf(std::uint64_t key, std::uint64_t counter) {
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  const PhiloxWords words = philox({low(key), low(key >> 32)}, {low(counter), low(counter >> 32)});
  return std::uint64_t{words[1]} << 32 | words[0];
}

Wide unwrapped(Scalar op, Type type, Wide a, Wide b) {
  switch (op) {
    case Scalar::Neg:
      return -a;
    case Scalar::Abs:
      return std::max(a, -a);
    case Scalar::Add:
      return a + b;
    case Scalar::Sub:
      return a - b;
    case Scalar::Mul:
      return a * b;
    case Scalar::Min:
      return std::min(a, b);
    case Scalar::Max:
      return std::max(a, b);
    case Scalar::FloorDiv:
    case Scalar::Mod:
    case Scalar::TruncDiv:
    case Scalar::Rem:
      return divide(op, a, b);
    case Scalar::Pow:
      return power(static_cast<std::int64_t>(a), static_cast<std::int64_t>(b));
    case Scalar::Eq:
      return static_cast<Wide>(a == b);
    case Scalar::Ne:
      return static_cast<Wide>(a != b);
    case Scalar::Lt:
      return static_cast<Wide>(a < b);
    case Scalar::Le:
      return static_cast<Wide>(a <= b);
    case Scalar::Not:
      return type == Type::Bool ? a ^ 1 : ~a;
    case Scalar::And:
      return a & b;
    case Scalar::Or:
      return a | b;
    case Scalar::Xor:
      return a ^ b;
    case Scalar::Shl:
    case Scalar::Shr:
      return shift(op, type, a, b);
    case Scalar::Philox:
      return philoxOf(static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b));
    default:
      internalError("the evaluator has no integer {}", infoOf(op).name);
  }
}

std::int64_t valueOf(Scalar op, Type type, Wide a, Wide b) {
  return wrapTo(type, static_cast<std::int64_t>(unwrapped(op, type, a, b)));
}

struct Range {
  Wide low;
  Wide high;
};

Range overCorners(Scalar op, Type type, const IntegerEstimate& a, const IntegerEstimate& b) {
  const auto [low, high] =
      std::minmax({unwrapped(op, type, a.low, b.low), unwrapped(op, type, a.low, b.high),
                   unwrapped(op, type, a.high, b.low), unwrapped(op, type, a.high, b.high)});
  return {low, high};
}

Range remainderRange(Scalar op, Type type, const IntegerEstimate& a, const IntegerEstimate& b) {
  if (!b.allows(0)) {
    const Range quotient =
        overCorners(op == Scalar::Mod ? Scalar::FloorDiv : Scalar::TruncDiv, type, a, b);
    if (quotient.low == quotient.high) return overCorners(op, type, a, b);
  }
  const Wide most = std::max<Wide>({-Wide{b.low}, b.high, 1}) - 1;
  const IntegerEstimate& sign = op == Scalar::Mod ? b : a;
  return {sign.low < 0 ? -most : 0, sign.high > 0 ? most : 0};
}

/// Bounds before wrapping, if the operation has any simple ones.
std::optional<Range> rangeOf(Scalar op, Type type, const IntegerEstimate& a,
                             const IntegerEstimate& b) {
  switch (op) {
    case Scalar::Abs: {
      const Range ends = overCorners(op, type, a, a);
      return Range{a.allows(0) ? 0 : ends.low, ends.high};
    }
    case Scalar::Eq:
    case Scalar::Ne:
      return a.high < b.low || b.high < a.low ? overCorners(op, type, a, b) : Range{0, 1};
    case Scalar::FloorDiv:
    case Scalar::TruncDiv:
      return b.allows(0) ? std::nullopt : std::optional(overCorners(op, type, a, b));
    case Scalar::Mod:
    case Scalar::Rem:
      return remainderRange(op, type, a, b);
    case Scalar::Shl:
    case Scalar::Shr:
      return b.isExact() ? std::optional(overCorners(op, type, a, b)) : std::nullopt;
    case Scalar::And:
      if (a.low < 0 && b.low < 0) return std::nullopt;
      return Range{0, std::min(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
    case Scalar::Or:
    case Scalar::Xor:
    case Scalar::Pow:
    case Scalar::Philox:
      return std::nullopt;
    default:
      return overCorners(op, type, a, b);
  }
}

bool hasFewPairs(const IntegerEstimate& a, const IntegerEstimate& b) {
  const auto count = [](const IntegerEstimate& x) {
    return std::min<Wide>(Wide{x.high} - x.low, kMostPairs) + 1;
  };
  return count(a) * count(b) <= kMostPairs;
}

}  // namespace

IntegerEstimate applyToIntegers(Scalar op, Type type, const IntegerEstimate& a,
                                const IntegerEstimate& b) {
  auto result = IntegerEstimate::exactly(valueOf(op, type, a.value, b.value));
  if (a.isExact() && b.isExact()) return result;
  if (hasFewPairs(a, b)) {
    for (Wide x = a.low; x <= a.high; ++x) {
      for (Wide y = b.low; y <= b.high; ++y) {
        result.include(IntegerEstimate::exactly(valueOf(op, type, x, y)));
      }
    }
    return result;
  }
  const auto all = IntegerEstimate::anything(type, result.value);
  const auto range = rangeOf(op, type, a, b);
  if (!range || range->low < all.low || range->high > all.high) return all;
  return {result.value, static_cast<std::int64_t>(range->low),
          static_cast<std::int64_t>(range->high)};
}

}  // namespace gpucg::eval
