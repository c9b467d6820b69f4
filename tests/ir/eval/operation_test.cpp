#include "ir/eval/operation.h"

#include <array>
#include <cstdlib>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "ir/eval/rounding.h"

namespace gpucg::eval {
namespace {

constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();

Number resultOf(Scalar op, Type result, Number a, Number b) {
  const Estimate value =
      apply({op, a.type(), result, op == Scalar::Cast}, exactly(a), exactly(b), exactly(b));
  return isFloat(result) ? Number::ofReal(computeType(result), value.real.value)
                         : Number::ofInteger(result, value.integer.value);
}

TEST(Operation, FollowsTheRulesForIntegers) {
  struct Case {
    Scalar op;
    Type type;
    std::int64_t a, b, wanted;
  };
  for (const auto& [op, type, a, b, wanted] : std::vector<Case>{
           {Scalar::FloorDiv, Type::I32, 7, -2, -4},
           {Scalar::Mod, Type::I32, 7, -2, -1},
           {Scalar::TruncDiv, Type::I32, 7, -2, -3},
           {Scalar::Rem, Type::I32, -7, 2, -1},
           {Scalar::FloorDiv, Type::I64, kLeast, -1, kLeast},
           {Scalar::Mod, Type::I64, 5, 0, 0},
           {Scalar::Add, Type::I8, 100, 100, -56},
           {Scalar::Sub, Type::U8, 1, 2, 255},
           {Scalar::Abs, Type::I8, -128, -128, -128},
           {Scalar::Shl, Type::I8, 1, 8, 0},
           {Scalar::Shr, Type::I16, -4, 16, -1},
           {Scalar::Shr, Type::U8, 200, 1, 100},
           {Scalar::Pow, Type::I8, 3, 5, -13},
           {Scalar::Pow, Type::I32, -1, -3, -1},
           {Scalar::Pow, Type::I32, 2, -1, 0},
           {Scalar::Not, Type::Bool, 1, 1, 0},
       }) {
    EXPECT_EQ(resultOf(op, type, Number::ofInteger(type, a), Number::ofInteger(type, b)).integer(),
              wanted)
        << infoOf(op).name;
  }
}

TEST(Operation, FollowsTheRulesForFloats) {
  struct Case {
    Scalar op;
    Type result;
    double a, b;
    const char* wanted;
  };
  for (const auto& [op, result, a, b, wanted] : std::vector<Case>{
           {Scalar::Add, Type::F32, 16777216, 1, "16777216.0"},
           {Scalar::Max, Type::F32, 1, kNaN, "nan"},
           {Scalar::FloorDiv, Type::F32, 1, 0.1, "9.0"},
           {Scalar::Mod, Type::F32, -1, 4, "3.0"},
           {Scalar::Mod, Type::F32, -8, 4, "0.0"},
           {Scalar::Round, Type::F32, 2.5, 2.5, "2.0"},
           {Scalar::Sigmoid, Type::F32, -1000, -1000, "0.0"},
           {Scalar::Ne, Type::Bool, kNaN, kNaN, "true"},
           {Scalar::Le, Type::Bool, kNaN, 1, "false"},
           {Scalar::Cast, Type::U8, -3.9, 0, "253"},
           {Scalar::Cast, Type::I32, kNaN, 0, "0"},
           {Scalar::Cast, Type::I32, 1e30, 0, "-1"},
           {Scalar::Cast, Type::BF16, 257, 0, "256.0"},
           {Scalar::Cast, Type::F16, 65520, 0, "inf"},
           {Scalar::Bitcast, Type::I32, 1, 0, "1065353216"},
       }) {
    EXPECT_EQ(
        toString(resultOf(op, result, Number::ofReal(Type::F32, a), Number::ofReal(Type::F32, b))),
        wanted);
  }
}

TEST(Rounding, AgreesWithTheBitsAroundEveryHalf) {
  for (const Type type : {Type::F16, Type::BF16}) {
    for (int bits = 0; bits < 0xffff; ++bits) {
      const double x = halfValue(type, static_cast<std::uint16_t>(bits));
      if (std::isnan(x)) continue;
      for (const double share : {0.0, 0.499, 0.5, 0.501}) {
        const double near = std::isinf(x) ? x : x + std::copysign(gapAt(type, x) * share, x);
        ASSERT_EQ(nearest(type, near), roundTo(type, near)) << near;
      }
    }
  }
}

/// Draws bounds, and a value within them, with a liking for the awkward ones.
class Draws {
 public:
  struct Draw {
    Estimate bounds;
    Estimate member;
  };

  Draw operator()(Type type) { return isFloat(type) ? real(computeType(type)) : integer(type); }

 private:
  std::size_t below(std::size_t count) { return engine_() % count; }
  double between(double low, double high) {
    return low + (high - low) * static_cast<double>(below(1025)) / 1024;
  }

  Draw real(Type type) {
    static constexpr std::array kAwkward = {0.0, 1.0, 2.0, 0.5, 3.0, 1e-40, 1e30, 88.7, kInfinity};
    const double centre = below(2) == 0 ? between(-4, 4) : kAwkward.at(below(kAwkward.size()));
    const double reach = std::array{0.0, 1e-6, 0.3, 5.0}.at(below(4));
    std::array<double, 3> points = {};
    for (double& point : points) {
      point = below(8) == 0 ? kAwkward.at(below(kAwkward.size())) : centre + between(-reach, reach);
      point = nearest(type, below(16) == 0 ? -point : point);
    }
    if (below(3) == 0) points = {-points[0], -points[1], -points[2]};
    RealEstimate bounds = RealEstimate::exactly(points[0]);
    if (below(32) == 0) points[1] = kNaN;
    for (const double point : points) bounds.include(RealEstimate::exactly(point));
    return {bounds, RealEstimate::exactly(points.at(below(3)))};
  }

  Draw integer(Type type) {
    const auto all = IntegerEstimate::anything(type, 0);
    const std::int64_t centre =
        std::array<std::int64_t, 6>{0, 0, 20, -20, all.low, all.high}.at(below(6));
    const std::int64_t reach = std::array{0, 2, 9, 300}.at(below(4));
    std::array<std::int64_t, 3> points = {};
    for (std::int64_t& point : points) {
      const __int128_t near = __int128_t{centre} + below(2 * reach + 1) - reach;
      point = static_cast<std::int64_t>(std::clamp<__int128_t>(near, all.low, all.high));
    }
    return {IntegerEstimate{points[0], std::ranges::min(points), std::ranges::max(points)},
            IntegerEstimate::exactly(points.at(below(3)))};
  }

  std::mt19937_64 engine_{1};  // NOLINT(*-msc*,*-random-generator-seed)
};

std::vector<Operation> allOperations() {
  std::vector<Operation> operations;
  for (const ScalarInfo& info : allScalars()) {
    for (const Type type : kAllTypes) {
      if (info.op >= Scalar::MulHighUnsigned || !accepts(info.op, type)) continue;
      for (const Type result : kAllTypes) {
        const bool isBitcast = info.op == Scalar::Bitcast && result != Type::Bool &&
                               byteSize(result) == byteSize(type);
        if (info.op == Scalar::Cast && isHalf(result)) {
          operations.push_back({info.op, type, result, true});
        }
        if (info.op == Scalar::Cast || isBitcast ||
            result == (isComparison(info.op) ? Type::Bool : type)) {
          operations.push_back({info.op, type, result});
        }
      }
    }
  }
  return operations;
}

std::string describe(Type type, const Estimate& x) {
  if (!isFloat(type)) return fmt::format("[{}, {}]", x.integer.low, x.integer.high);
  return fmt::format("[{}, {}{}]", x.real.low, x.real.high, x.real.mayBeNaN ? ", nan" : "");
}

TEST(Operation, BoundsCoverEveryChoiceOfOperands) {
  const int trials = std::getenv("GPUCG_FULL_TESTS") != nullptr ? 50'000 : 1'000;  // NOLINT(*-mt-*)
  Draws draw;
  for (const Operation& operation : allOperations()) {
    const int arity = infoOf(operation.op).arity;
    const Type first = operation.op == Scalar::Select ? Type::Bool : operation.operand;
    for (int trial = 0; trial < trials; ++trial) {
      const Draws::Draw a = draw(first);
      const Draws::Draw b = arity > 1 ? draw(operation.operand) : a;
      const Draws::Draw c = arity > 2 ? draw(operation.operand) : b;
      const Estimate bounds = apply(operation, a.bounds, b.bounds, c.bounds);
      const Estimate member = apply(operation, a.member, b.member, c.member);
      if (isFloat(operation.result) ? bounds.real.allows(member.real.value)
                                    : bounds.integer.allows(member.integer.value)) {
        continue;
      }
      ADD_FAILURE() << fmt::format("{} {} of {} {} gives {}, but {} {} gives {}",
                                   nameOf(operation.operand), infoOf(operation.op).name,
                                   describe(first, a.bounds), describe(operation.operand, b.bounds),
                                   describe(operation.result, bounds), describe(first, a.member),
                                   describe(operation.operand, b.member),
                                   describe(operation.result, member));
      break;
    }
  }
}

}  // namespace
}  // namespace gpucg::eval
