#include "ir/index/index.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

#include "ir/error.h"
#include "ir/index/arithmetic.h"
#include "ir/index/simplify.h"

namespace gpucg {
namespace {

class IndexTest : public testing::Test {
 protected:
  std::string simplified(const Index& index) const { return toString(simplify(index, facts)); }

  Facts facts;
  const Index b = Index::size("B");
  const Index s = Index::size("S");
  const Index d = Index::size("D");
  const Index i = Index::variable("i");
  const Index j = Index::variable("j");
};

TEST_F(IndexTest, EqualPolynomialsAreEqual) {
  EXPECT_EQ((i + 1) * (i - 1), i * i - 1);
  EXPECT_EQ(toString(s * (i + 2) - j - 3), "i*S + 2*S - j - 3");
  EXPECT_EQ(toString(-floorDiv(i, 2)), "-(i // 2)");
  EXPECT_EQ(exactQuotient(s * s - 1, s - 1), s + 1);
}

TEST_F(IndexTest, OverflowIsBadInput) { EXPECT_THROW(Index(std::int64_t{1} << 62) * s * 4, Error); }

TEST_F(IndexTest, SplitIndicesRecombine) {
  facts.addRange(i, b * s * d);
  const Index flat = floorDiv(i, s * d) * s * d + mod(floorDiv(i, d), s) * d + mod(i, d);
  EXPECT_EQ(simplified(flat), "i");
  EXPECT_EQ(simplified(mod(floorDiv(i, d), s) * d + mod(i, d)), "i % (D*S)");
  EXPECT_EQ(simplified(mod(floorDiv(i, s * d), b)), "i // (D*S)");
}

TEST_F(IndexTest, RangesRemoveDivisions) {
  facts.addRange(i, s);
  facts.addRange(j, d - 2);
  EXPECT_EQ(simplified(floorDiv(i * (d - 2) + j, d - 2)), "i");
  EXPECT_EQ(simplified(floorDiv(i * d + j, 4 * d)), "i // 4");
  EXPECT_EQ(simplified(min(j, d)), "j");
  EXPECT_EQ(simplified(min(s, 1) + max(s - 1, 0)), "S");
}

TEST_F(IndexTest, ALaneLeavesItsVectorsCoordinates) {
  facts.addRange(i, s);
  facts.addRange(j, 8);
  EXPECT_EQ(simplified(floorDiv(8 * i + j, d)), "(8*i + j) // D");
  facts.assume(divisible(d, 8));
  EXPECT_EQ(simplified(floorDiv(8 * i + j, d)), "(8*i) // D");
  EXPECT_EQ(simplified(mod(8 * i + j, d)), "j + (8*i) % D");
  EXPECT_EQ(simplified(8 * floorDiv(d, 8)), "D");
}

TEST_F(IndexTest, ProvesWindowsInBounds) {
  facts.addRange(i, floorDiv(s, 2));
  facts.addRange(j, 2);
  EXPECT_TRUE(facts.provesWithin(2 * i + j, s));
  EXPECT_FALSE(facts.provesWithin(2 * i + j + 1, s));
  facts.assume(less(2 * i + j + 1, s));
  EXPECT_TRUE(facts.provesWithin(2 * i + j + 1, s));
}

TEST_F(IndexTest, AKeptAnswerServesOnlyItsOwnQuestion) {
  const auto afterLongSearch = [](const Index& size) {
    Index sum = 0;
    for (int divisor = 2; divisor < 12; ++divisor) sum = sum + size - floorDiv(size, divisor);
    return Condition{.value = sum};
  };
  const Index number = Index::signedSize("S");
  Facts informed;
  informed.assume({.value = number});
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(facts.proves(afterLongSearch(s)));
    EXPECT_FALSE(facts.proves(afterLongSearch(number)));
    EXPECT_TRUE(informed.proves(afterLongSearch(number)));
  }
}

TEST_F(IndexTest, ARemaindersDivisorNeedNotDivideItsModulus) {
  facts.assume(divisible(mod(s, 7), 4));
  EXPECT_TRUE(facts.proves(lessEqual(mod(s, 7), 4)));
  EXPECT_FALSE(facts.proves(less(mod(s, 7), 4)));
  facts.assume(divisible(mod(b, d), 4));
  EXPECT_FALSE(facts.proves(less(mod(b, d) + 1, d)));
  facts.assume(divisible(d, 2));
  EXPECT_TRUE(facts.proves(less(mod(b, d) + 1, d)));
}

/// Random expressions over three sizes and three variables, each beside its plain value.
class Sample {
 public:
  struct Expression {
    Index index;
    std::int64_t value;
  };

  explicit Sample(unsigned seed) : random_(seed) {
    for (const char* name : {"A", "B", "C"}) {
      const std::int64_t step = pick(1, 4);
      sizes_.push_back({Index::size(name), step * pick(1, 6)});
      if (pick(0, 1) == 0) facts.assume(divisible(sizes_.back().index, step));
    }
    leaves_ = sizes_;
    for (const char* name : {"i", "j", "k"}) {
      const Expression extent = positive();
      leaves_.push_back({Index::variable(name), pick(0, extent.value - 1)});
      facts.addRange(leaves_.back().index, extent.index);
    }
    for (auto count = pick(1, 3); count > 0; --count) {
      known_.push_back(expression(static_cast<int>(pick(1, 2))));
      facts.assume(truthAbout(known_.back()));
    }
  }

  Expression expression(int depth) {
    if (depth == 0) {
      if (!known_.empty() && pick(0, 2) == 0) return known_[pick(0, std::ssize(known_) - 1)];
      const std::int64_t constant = pick(-4, 9);
      return pick(0, 3) == 0 ? Expression{constant, constant} : leaves_[pick(0, 5)];
    }
    const Expression a = expression(depth - 1);
    const Expression b = expression(static_cast<int>(pick(0, depth - 1)));
    const Expression c = positive();
    switch (pick(0, 7)) {
      case 0:
        return {a.index + b.index, a.value + b.value};
      case 1:
        return {a.index - b.index, a.value - b.value};
      case 2:
        return {floorDiv(a.index, c.index), floorQuotient(a.value, c.value)};
      case 3:
        return {mod(a.index, c.index), floorRemainder(a.value, c.value)};
      case 4:
        return {min(a.index, b.index), std::min(a.value, b.value)};
      case 5:
        return {max(a.index, b.index), std::max(a.value, b.value)};
      default:
        return {a.index * c.index + b.index, (a.value * c.value) + b.value};
    }
  }

  std::int64_t valueOf(const Index& index) const {
    return evaluate(index, [&](const Atom& atom) {
      return std::ranges::find(leaves_, Index(atom), &Expression::index)->value;
    });
  }

  Facts facts;

 private:
  std::int64_t pick(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % (high - low + 1));
  }

  Condition truthAbout(const Expression& subject) {
    const auto& [index, value] = subject;
    const std::int64_t step = pick(2, 8);
    switch (pick(0, 7)) {
      case 0:
        return value < 0 ? less(index, 0) : lessEqual(0, index);
      case 1:
        return lessEqual(index, value + pick(0, 3));
      case 2:
        return lessEqual(value - pick(0, 3), index);
      case 3:
        return equal(index, value);
      case 4:
        return negate(equal(index, value + (pick(0, 1) == 0 ? 1 : -1)));
      case 5:
        return equal(mod(index, step), floorRemainder(value, step));
      default:
        return divisible(index, std::gcd(value, step * step));
    }
  }

  Expression positive() {
    const std::int64_t constant = pick(1, 8);
    const Expression& a = sizes_[pick(0, 2)];
    const Expression& b = sizes_[pick(0, 2)];
    switch (pick(0, 5)) {
      case 0:
        return a;
      case 1:
        return {a.index * constant, a.value * constant};
      case 2:
        return {a.index * b.index, a.value * b.value};
      case 3:
        return {a.index + constant, a.value + constant};
      default:
        return {constant, constant};
    }
  }

  std::mt19937 random_;
  std::vector<Expression> sizes_;
  std::vector<Expression> leaves_;
  std::vector<Expression> known_;  ///< What the facts are about. Later expressions reuse these.
};

TEST(IndexProperties, EveryAnswerAgreesWithPlainEvaluation) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  const unsigned seeds = std::getenv("GPUCG_FULL_TESTS") != nullptr ? 200'000 : 20'000;
  unsigned proofs = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    Sample sample(seed);
    const auto [index, value] = sample.expression(static_cast<int>(seed % 5));
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << toString(index));
    ASSERT_EQ(sample.valueOf(index), value);
    ASSERT_EQ(sample.valueOf(simplify(index, sample.facts)), value);
    ASSERT_FALSE(sample.facts.proves(less(index, value)));
    ASSERT_FALSE(sample.facts.proves(less(value, index)));
    const std::int64_t divisor = sample.facts.knownDivisor(index);
    ASSERT_TRUE(divisor == 0 ? value == 0 : value % divisor == 0);
    ASSERT_LE(std::abs(value), sample.valueOf(sample.facts.magnitudeBound(index).value()));
    proofs += sample.facts.proves(lessEqual(0, index)) ? 1 : 0;
  }
  EXPECT_GT(proofs, seeds / 3);
}

}  // namespace
}  // namespace gpucg
