#include "runtime/division.h"

#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace gpucg::runtime {
namespace {

/// What a kernel computes, in the unsigned arithmetic of `Word`.
template <class Word>
Word kernelQuotient(Word n, std::int64_t divisor) {
  constexpr int kWidth = 8 * sizeof(Word);
  const auto multiplier = static_cast<Word>(divisionMultiplier(divisor, kWidth));
  const auto high = static_cast<Word>((static_cast<__uint128_t>(n) * multiplier) >> kWidth);
  return static_cast<Word>(high + n) >> divisionShift(divisor);
}

template <class Word>
void expectExactDivision() {
  constexpr int kWidth = 8 * sizeof(Word);
  constexpr Word kMax = static_cast<Word>(-1) >> 1;
  std::mt19937_64 random(kWidth);
  const auto anyValue = [&] {
    const Word bits = static_cast<Word>(random()) & kMax;
    return bits >> (random() % kWidth);
  };

  std::vector<Word> divisors = {kMax, kMax - 1};
  for (Word d = 1; d <= 1000; ++d) divisors.push_back(d);
  for (int bit = 1; bit < kWidth - 1; ++bit) {
    const Word power = Word{1} << bit;
    divisors.insert(divisors.end(), {power - 1, power, power + 1});
  }
  for (int i = 0; i < 20'000; ++i) divisors.push_back(anyValue() | (Word{1} << (i % 8)));

  for (const Word d : divisors) {
    // The multiplier's error is greatest just below the last multiple.
    const Word last = kMax / d * d;
    const Word some = anyValue() / d * d;
    for (const Word n : {Word{0}, Word{1}, d - 1, d, last - 1, last, kMax, some, anyValue()}) {
      ASSERT_EQ(kernelQuotient(n, static_cast<std::int64_t>(d)), n / d) << n << " / " << d;
    }
  }
}

TEST(Division, IsExactIn32Bits) { expectExactDivision<std::uint32_t>(); }
TEST(Division, IsExactIn64Bits) { expectExactDivision<std::uint64_t>(); }

TEST(Division, OtherDivisorsGetTheConstantsOfOne) {
  for (const std::int64_t divisor : {std::int64_t{0}, std::int64_t{-7}, INT64_MIN}) {
    EXPECT_EQ(kernelQuotient<std::uint32_t>(12345, divisor), 12345);
    EXPECT_EQ(kernelQuotient<std::uint64_t>(12345, divisor), 12345);
  }
  EXPECT_EQ(divisionMultiplier(INT64_MAX, 32), divisionMultiplier(1, 32));
}

}  // namespace
}  // namespace gpucg::runtime
