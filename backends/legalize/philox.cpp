// Philox4x32-10, from Salmon and others, "Parallel Random Numbers: As Easy as 1, 2, 3" (2011).

#include <array>

#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

constexpr int kRounds = 10;
constexpr std::array<std::uint32_t, 2> kMultipliers = {0xD2511F53, 0xCD9E8D57};
constexpr std::array<std::uint32_t, 2> kKeySteps = {0x9E3779B9, 0xBB67AE85};

std::array<Value, 2> wordsOf(Value wide) {
  return {cast(wide, Type::I32), cast(wide >> 32, Type::I32)};
}

Value highProduct(Value a, std::uint32_t b) {
  return thread::apply(Scalar::MulHighUnsigned, {a, b});
}

}  // namespace

Value philox(Value key, Value counter) {
  const Value zero = key.builder().integer(Type::I32, 0);
  const auto [low, high] = wordsOf(counter);
  std::array<Value, 4> x = {low, high, zero, zero};
  std::array<Value, 2> k = wordsOf(key);
  for (int round = 0; round < kRounds; ++round) {
    x = {highProduct(x[2], kMultipliers[1]) ^ x[1] ^ k[0], x[2] * kMultipliers[1],
         highProduct(x[0], kMultipliers[0]) ^ x[3] ^ k[1], x[0] * kMultipliers[0]};
    k = {k[0] + kKeySteps[0], k[1] + kKeySteps[1]};
  }
  const Value second = cast(x[1], Type::I64) << 32;
  return second | (cast(x[0], Type::I64) & 0xffffffff);
}

}  // namespace gpucg::backends::math
