#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "ir/number.h"
#include "ir/tensor.h"
#include "ir/type.h"

namespace gpucg::eval {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// These order -0 before 0, so that bounds remember both. Neither takes NaN.
inline double lesser(double a, double b) { return a < b || (a == b && std::signbit(a)) ? a : b; }
inline double greater(double a, double b) { return a > b || (a == b && std::signbit(b)) ? a : b; }

/// The reference value of a float, and every value that a right kernel may have in its place.
struct RealEstimate {
  double value;
  double low;  ///< Above `high` if only NaN is possible.
  double high;
  bool mayBeNaN;

  static RealEstimate exactly(double value) {
    if (std::isnan(value)) return {kNaN, kInfinity, -kInfinity, true};
    return {value, value, value, false};
  }
  static RealEstimate anything(double value) { return {value, -kInfinity, kInfinity, true}; }

  bool isOnlyNaN() const { return low > high; }
  bool isExact() const {
    return mayBeNaN ? isOnlyNaN()
                    : std::bit_cast<std::int64_t>(low) == std::bit_cast<std::int64_t>(high);
  }
  bool isFinite() const { return !mayBeNaN && low > -kInfinity && high < kInfinity; }
  bool allows(double x) const { return std::isnan(x) ? mayBeNaN : low <= x && x <= high; }
  double magnitude() const { return std::max(-low, high); }

  void include(const RealEstimate& other) {
    low = lesser(low, other.low);
    high = greater(high, other.high);
    mayBeNaN = mayBeNaN || other.mayBeNaN;
  }
};

/// The same for an integer or a bool.
struct IntegerEstimate {
  std::int64_t value;
  std::int64_t low;
  std::int64_t high;

  static IntegerEstimate exactly(std::int64_t value) { return {value, value, value}; }
  static IntegerEstimate anything(Type type, std::int64_t value);

  bool isExact() const { return low == high; }
  bool allows(std::int64_t x) const { return low <= x && x <= high; }

  void include(const IntegerEstimate& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
  }
};

/// Whoever holds one knows its type, and so which member it is.
union Estimate {
  Estimate() : integer() {}
  Estimate(const RealEstimate& estimate) : real(estimate) {}        // NOLINT(*-explicit-*)
  Estimate(const IntegerEstimate& estimate) : integer(estimate) {}  // NOLINT(*-explicit-*)

  RealEstimate real;
  IntegerEstimate integer;
};

Estimate exactly(const Number& number);
Estimate anything(Type type);
/// The value of `a`, with bounds that also cover `b`.
Estimate either(Type type, Estimate a, const Estimate& b);

Estimate readElement(const HostTensor& tensor, std::int64_t element);
/// Writes the reference value, rounded to the tensor's type.
void writeElement(HostTensor& tensor, std::int64_t element, const Estimate& estimate);

}  // namespace gpucg::eval
