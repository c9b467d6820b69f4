#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include <gtest/gtest.h>

#include "rig.h"

namespace gpucg::backends {
namespace {

using thread::MemoryId;
using thread::Value;
using Numbers = std::vector<Number>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();

std::int64_t bitsOf(const Number& number) {
  const Type type = number.type();
  if (isHalf(type)) return halfBits(type, number.real());
  if (type == Type::F32) return std::bit_cast<std::int32_t>(static_cast<float>(number.real()));
  return type == Type::F64 ? std::bit_cast<std::int64_t>(number.real()) : number.integer();
}

Number ofBits(Type type, std::int64_t bits) {
  if (!isFloat(type)) return Number::ofInteger(type, bits);
  if (isHalf(type)) return Number::ofReal(type, halfValue(type, static_cast<std::uint16_t>(bits)));
  if (type == Type::F64) return Number::ofReal(type, std::bit_cast<double>(bits));
  return Number::ofReal(type, std::bit_cast<float>(static_cast<std::int32_t>(bits)));
}

/// Applies `op` to each row of the columns. A narrow integer is widened before it is stored, to
/// show that its register has wrapped.
Numbers simulate(Scalar op, Type result, const std::vector<Numbers>& columns) {
  const std::size_t rows = columns[0].size();
  Rig rig(32);
  const Value row = rig.b.blockId() * 32 + rig.i;
  thread::Values operands;
  for (const Numbers& column : columns) {
    const std::size_t size = byteSize(column[0].type());
    std::vector<std::byte> bytes(rows * size);
    for (std::size_t k = 0; k < rows; ++k) {
      const std::int64_t bits = bitsOf(column[k]);
      std::memcpy(&bytes[k * size], &bits, size);
    }
    operands.push_back(rig.load(rig.input("x", column[0].type(), bytes), row, row < rows));
  }
  const Type stored = isFloat(result) ? result : Type::I64;
  const MemoryId y = rig.output("y", stored, rows);
  rig.store(y, row, cast(rig.b.apply(op, result, operands), stored), row < rows);
  EXPECT_EQ(rig.run({static_cast<std::uint32_t>(rows + 31) / 32, 1, 1}), "");

  const std::vector<std::byte> bytes = rig.read<std::byte>(y);
  return tabulate<Number>(static_cast<int>(rows), [&](std::size_t k) {
    std::int64_t bits = 0;
    std::memcpy(&bits, &bytes[k * byteSize(stored)], byteSize(stored));
    return ofBits(stored, bits);
  });
}

bool same(const Number& a, const Number& b) {
  return a.integer() == b.integer() || (std::isnan(a.real()) && std::isnan(b.real()));
}

template <class T>
struct Example {
  Scalar op;
  std::vector<T> operands;
  T result;
};

template <class T>
void expectExamples(Type type, const std::vector<Example<T>>& examples) {
  const auto numberOf = [&](T value) {
    if constexpr (std::is_integral_v<T>) {
      return Number::ofInteger(type, value);
    } else {
      return Number::ofReal(type, value);
    }
  };
  for (const auto& [op, operands, result] : examples) {
    std::vector<Numbers> columns;
    columns.reserve(operands.size());
    for (const T operand : operands) columns.push_back({numberOf(operand)});
    const Number got = simulate(op, isComparison(op) ? Type::Bool : type, columns)[0];
    EXPECT_TRUE(isComparison(op) ? got.real() == static_cast<double>(result)
                                 : same(got, numberOf(result)))
        << infoOf(op).name << testing::PrintToString(operands) << " in " << nameOf(type)
        << " gives " << toString(got);
  }
}

TEST(SimulatorScalars, IntegersWrapAndNeverTrap) {
  using enum Scalar;
  for (const Type type : {Type::I8, Type::I16, Type::I32, Type::I64}) {
    const std::int64_t width = std::int64_t{8} * byteSize(type);
    const std::int64_t least = kLeast >> (64 - width);
    const std::int64_t most = ~least;
    expectExamples<std::int64_t>(type, {{Neg, {least}, least},   {Neg, {5}, -5},
                                        {Abs, {least}, least},   {Abs, {-5}, 5},
                                        {Add, {most, 1}, least}, {Sub, {least, 1}, most},
                                        {Mul, {most, 2}, -2},    {Min, {-1, 2}, -1},
                                        {Max, {-1, 2}, 2},       {TruncDiv, {-7, 2}, -3},
                                        {TruncDiv, {7, 0}, 0},   {TruncDiv, {least, -1}, least},
                                        {Rem, {-7, 2}, -1},      {Rem, {7, 0}, 0},
                                        {Rem, {least, -1}, 0},   {Not, {5}, -6},
                                        {And, {6, 3}, 2},        {Or, {6, 3}, 7},
                                        {Xor, {6, 3}, 5},        {Shl, {1, width - 1}, least},
                                        {Shl, {1, width}, 0},    {Shl, {1, -1}, 0},
                                        {Shr, {-8, 1}, -4},      {Shr, {-8, width}, -1},
                                        {Shr, {most, -1}, 0},    {Eq, {3, 3}, 1},
                                        {Ne, {3, 3}, 0},         {Lt, {-1, 0}, 1},
                                        {Lt, {3, 3}, 0},         {Le, {3, 3}, 1}});
    if (width < 32) continue;
    expectExamples<std::int64_t>(type, {{MulHighUnsigned, {-1, -1}, -2},
                                        {ShrUnsigned, {-1, 1}, most},
                                        {LtUnsigned, {-1, 0}, 0},
                                        {LeadingZeros, {0}, width},
                                        {LeadingZeros, {5}, width - 3}});
  }
  expectExamples<std::int64_t>(Type::U8, {{Neg, {1}, 255},
                                          {Abs, {200}, 200},
                                          {Shr, {128, 7}, 1},
                                          {TruncDiv, {200, 255}, 0},
                                          {Lt, {1, 200}, 1}});
  expectExamples<std::int64_t>(Type::Bool, {{Not, {1}, 0}, {Not, {0}, 1}, {Xor, {1, 1}, 0}});
}

TEST(SimulatorScalars, FloatsFollowIeee) {
  using enum Scalar;
  for (const Type type : {Type::F32, Type::F64}) {
    const double ulp = type == Type::F32 ? 0x1p-23 : 0x1p-52;
    expectExamples<double>(type,
                           {{Neg, {0}, -0.0},          {Abs, {-0.0}, 0},
                            {Add, {1, ulp / 2}, 1},    {Sub, {1, 3}, -2},
                            {Mul, {kInf, 0}, kNan},    {Div, {1, -0.0}, -kInf},
                            {Min, {kNan, 1}, kNan},    {Min, {1, kNan}, kNan},
                            {Max, {kNan, 1}, kNan},    {Max, {1, kNan}, kNan},
                            {Min, {0, -0.0}, -0.0},    {Max, {-0.0, 0}, 0},
                            {Min, {2, 1}, 1},          {Max, {1, 2}, 2},
                            {CopySign, {2, -0.0}, -2}, {Floor, {-0.5}, -1},
                            {Ceil, {-0.5}, -0.0},      {Trunc, {-1.5}, -1},
                            {Round, {2.5}, 2},         {Round, {3.5}, 4},
                            {Sqrt, {2.25}, 1.5},       {Eq, {kNan, kNan}, 0},
                            {Ne, {kNan, kNan}, 1},     {Lt, {-0.0, 0}, 0},
                            {Le, {kNan, 1}, 0},        {Fma, {1 + ulp, 1 - ulp, -1}, -ulp * ulp}});
  }
}

Number plainCast(const Number& from, Type to) {
  if (!isFloat(from.type())) return Number::ofInteger(to, from.integer());
  const double value = from.real();
  if (isFloat(to)) return Number::ofReal(to, value);
  if (to == Type::Bool) return Number::ofInteger(to, value != 0 ? 1 : 0);
  if (std::isnan(value)) return Number::ofInteger(to, 0);
  if (std::abs(value) >= 0x1p63) return Number::ofInteger(to, value < 0 ? kLeast : kMost);
  return Number::ofInteger(to, static_cast<std::int64_t>(value));
}

void expectCasts(const Numbers& values, Type to) {
  const Numbers got = simulate(Scalar::Cast, to, {values});
  for (std::size_t k = 0; k < values.size(); ++k) {
    ASSERT_TRUE(same(got[k], plainCast(values[k], to)))
        << nameOf(values[k].type()) << " " << toString(values[k]) << " to " << nameOf(to)
        << " gives " << toString(got[k]);
  }
}

TEST(SimulatorScalars, CastsEveryTypeToEveryType) {
  for (const Type from : kAllTypes) {
    std::mt19937_64 random(static_cast<unsigned>(from));
    Numbers values = tabulate<Number>(300, [&](int k) {
      return ofBits(from, static_cast<std::int64_t>(random()) >> (k < 128 ? k / 2 : 0));
    });
    for (const double edge : {0.0, -0.0, -0.9, -1.5, 255.9, 256.0, 65519.0, 65520.0, 3e9, 0x1p63,
                              -0x1p63, 1e39, kInf, -kInf, kNan, 1 + 0x1p-11 + 0x1p-40}) {
      values.push_back(plainCast(Number::ofReal(Type::F64, edge), from));
    }
    for (const Type to : kAllTypes) expectCasts(values, to);
  }
}

TEST(SimulatorScalars, ConvertsEveryHalfAndEveryTie) {
  for (const Type half : {Type::F16, Type::BF16}) {
    expectCasts(tabulate<Number>(1 << 16, [&](int bits) { return ofBits(half, bits); }), Type::F32);
    const auto nearTie = [&](int k) {
      const double tie = (ofBits(half, k / 3).real() + ofBits(half, k / 3 + 1).real()) / 2;
      return ofBits(Type::F32, bitsOf(Number::ofReal(Type::F32, tie)) + k % 3 - 1);
    };
    expectCasts(tabulate<Number>(3 << 16, nearTie), half);
  }
}

TEST(SimulatorScalars, BitcastsKeepTheBits) {
  for (const Type from : kAllTypes) {
    for (const Type to : kAllTypes) {
      if (from == Type::Bool || to == Type::Bool || byteSize(from) != byteSize(to)) continue;
      const auto bits = static_cast<std::int64_t>(0x8182'8384'8586'8788);
      const Number got = simulate(Scalar::Bitcast, to, {{ofBits(from, bits)}})[0];
      EXPECT_TRUE(same(got, ofBits(to, bits))) << nameOf(from) << " to " << nameOf(to);
    }
  }
}

double ulpOf(double value) { return std::ldexp(1, std::ilogb(value) - 23); }

struct Approximation {
  Scalar op;
  double (*exact)(double x);
  double (*bound)(double exact);
};

TEST(SimulatorScalars, ApproximationsErrBothWaysByTheManualsBound) {
  const std::vector<Approximation> approximations = {
      {Scalar::ApproxExp2, [](double x) { return roundTo(Type::F32, std::exp2(x)); },
       [](double y) { return 2 * ulpOf(y); }},
      {Scalar::ApproxLog2, [](double x) { return std::log2(x); },
       [](double y) { return 0x1p-22 * std::max(1.0, std::abs(y)); }},
      {Scalar::ApproxRcp, [](double x) { return 1 / x; }, ulpOf},
      {Scalar::ApproxRsqrt, [](double x) { return 1 / std::sqrt(x); },
       [](double y) { return std::exp2(-22.9) * y; }}};
  const auto xs =
      tabulate<Number>(4096, [](int k) { return Number::ofReal(Type::F32, 0.0071 * (k + 1)); });
  for (const auto& [op, exact, bound] : approximations) {
    const Numbers got = simulate(op, Type::F32, {xs});
    EXPECT_EQ(got, simulate(op, Type::F32, {xs}));
    const auto [least, most] =
        std::ranges::minmax(tabulate<double>(4096, [&, f = exact, b = bound](int k) {
          return (got[k].real() - f(xs[k].real())) / b(f(xs[k].real()));
        }));
    EXPECT_TRUE(-1 <= least && least < -0.95 && 0.95 < most && most <= 1)
        << infoOf(op).name << " errs by " << least << " to " << most << " of its bound";
  }
}

TEST(SimulatorScalars, ApproximationsFlushSubnormalsAndKeepSpecialValues) {
  using enum Scalar;
  expectExamples<double>(Type::F32, {{ApproxExp2, {-kInf}, 0},
                                     {ApproxExp2, {1e-40}, 1},
                                     {ApproxExp2, {-126.5}, 0},
                                     {ApproxExp2, {128.5}, kInf},
                                     {ApproxExp2, {kNan}, kNan},
                                     {ApproxLog2, {1e-40}, -kInf},
                                     {ApproxLog2, {-3}, kNan},
                                     {ApproxLog2, {kInf}, kInf},
                                     {ApproxLog2, {1}, 0},
                                     {ApproxRcp, {-1e-40}, -kInf},
                                     {ApproxRcp, {-3e38}, -0.0},
                                     {ApproxRcp, {kNan}, kNan},
                                     {ApproxRcp, {4}, 0.25},
                                     {ApproxRsqrt, {-0.0}, -kInf},
                                     {ApproxRsqrt, {kInf}, 0},
                                     {ApproxRsqrt, {-4}, kNan}});
}

}  // namespace
}  // namespace gpucg::backends
