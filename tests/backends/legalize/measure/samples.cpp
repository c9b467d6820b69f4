#include "measure/samples.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

namespace gpucg::measure {
namespace {

Column edgesOf(Type type) {
  using Single = std::numeric_limits<float>;
  using Double = std::numeric_limits<double>;
  constexpr auto kIntegers = std::to_array<std::int64_t>({0,           1,
                                                          2,           3,
                                                          7,           8,
                                                          15,          16,
                                                          31,          32,
                                                          33,          63,
                                                          64,          100,
                                                          127,         128,
                                                          255,         257,
                                                          32767,       32768,
                                                          65520,       0x1010001,
                                                          0x7fffffff,  0x80000000,
                                                          0x100000001, 0x7fffffffffffffff});
  // These lie nearest to a multiple of pi/2.
  constexpr double kHardestSingle = 16367173 * 0x1p72;
  constexpr double kHardestDouble = 6381956970095103 * 0x1p797;
  // Rounding these to `f32` first would make them ties of `f16` and `bf16`.
  constexpr double kAboveHalfTie = 1 + 0x1p-11 + 0x1p-40;
  constexpr double kAboveBrainTie = 1 + 0x1p-8 + 0x1p-40;
  // clang-format off
  constexpr auto kReals = std::to_array<double>({
      0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 10, 255.5, 300, 65504, 65520, 0x1p-24, 0x1p24, 0x1p31, 0x1p63,
      1 - 0x1p-24, 1 + 0x1p-23, 1 - 0x1p-53, 1 + 0x1p-52, std::numbers::pi, std::numbers::pi / 2,
      kHardestSingle, kHardestDouble, kAboveHalfTie, kAboveBrainTie,
      Single::denorm_min(), Single::min() / 3.0, Single::min(), Single::max(),
      Double::denorm_min(), Double::min() / 3, Double::min(), Double::max(),
      Double::infinity(), Double::quiet_NaN()});
  // clang-format on

  if (type == Type::Bool) return {Number::ofInteger(type, 0), Number::ofInteger(type, 1)};
  Column edges;
  for (const int sign : {1, -1}) {
    if (isFloat(type)) {
      for (const double x : kReals) edges.push_back(Number::ofReal(type, sign * x));
    } else {
      for (const std::int64_t x : kIntegers) edges.push_back(Number::ofInteger(type, sign * x));
    }
  }
  if (type == Type::I64) {
    edges.push_back(Number::ofInteger(type, std::numeric_limits<std::int64_t>::min()));
  }
  return edges;
}

class Sampler {
 public:
  explicit Sampler(Type type) : type_(type), maxExponent_(type == Type::F32 ? 128 : 1024) {}

  double any() {
    const double sign = uniform(-1, 1) < 0 ? -1 : 1;
    return roundTo(type_, sign * magnitude());
  }

  /// A second operand.
  double partnerOf(Scalar op, double x) {
    if (uniform(0, 1) < 0.5) return any();
    if (op != Scalar::Pow) return x * uniform(-4, 4);
    // The error of a power grows with the logarithm of the result.
    const double y = uniform(-1.2, 1.05) * maxExponent_ / std::log2(std::abs(x));
    return x < 0 ? std::round(y) : y;
  }

 private:
  double uniform(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(random_() >> 11), -53);
  }

  double inBinades(int lowest, int highest) {
    const double significand = uniform(1, 2);
    return std::ldexp(significand, static_cast<int>(std::floor(uniform(lowest, highest))));
  }

  double magnitude() {
    switch (random_() % 8) {
      case 0:
        return inBinades(-maxExponent_ * 6 / 5, maxExponent_);
      case 1:
        return inBinades(-30, 35);
      case 2:
        return inBinades(-9, 5);
      case 3:
        return 1 + inBinades(-30, 0) / 2 * (random_() % 2 == 0 ? 1 : -1);
      case 4:
        return std::round(inBinades(0, 34)) * std::numbers::pi / 2;
      case 5:
        return uniform(0, 1.2 * maxExponent_);
      case 6:
        return uniform(0, std::sqrt(maxExponent_));
      default:
        return uniform(0, 2);
    }
  }

  Type type_;
  int maxExponent_;
  std::mt19937_64 random_;  // NOLINT(*-random-generator-seed): samples must repeat.
};

}  // namespace

Columns edgeCases(std::span<const Type> types) {
  Columns edges;
  std::size_t rows = 1;
  for (const Type type : types) rows *= edges.emplace_back(edgesOf(type)).size();
  Columns columns(types.size());
  for (std::size_t row = 0; row < rows; ++row) {
    std::size_t digits = row;
    for (std::size_t i = 0; i < types.size(); ++i) {
      columns[i].push_back(edges[i][digits % edges[i].size()]);
      digits /= edges[i].size();
    }
  }
  return columns;
}

Columns samplesFor(Scalar op, Type type, int count) {
  Columns columns = edgeCases(std::vector(infoOf(op).arity, type));
  Sampler sampler(type);
  for (int row = 0; row < count; ++row) {
    const double x = sampler.any();
    columns[0].push_back(Number::ofReal(type, x));
    if (columns.size() > 1) columns[1].push_back(Number::ofReal(type, sampler.partnerOf(op, x)));
  }
  return columns;
}

}  // namespace gpucg::measure
