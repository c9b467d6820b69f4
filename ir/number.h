#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "ir/type.h"

namespace gpucg {

/// Wraps to the width of an integer type; any value but 0 becomes 1 for `Bool`.
std::int64_t wrapTo(Type type, std::int64_t value);

/// Rounds to the nearest value of a float type, ties to even.
double roundTo(Type type, double value);

/// The bits of the nearest `F16` or `BF16` value, and back.
std::uint16_t halfBits(Type type, double value);
double halfValue(Type type, std::uint16_t bits);

/// A constant. Two are equal when their bits are, so -0 differs from 0 and NaN equals itself.
class Number {
 public:
  Number() = default;

  /// Wraps to an integer type, or rounds to a float type.
  static Number ofInteger(Type type, std::int64_t value);
  /// Rounds to a float type.
  static Number ofReal(Type type, double value);

  Type type() const { return type_; }
  std::int64_t integer() const { return bits_; }
  double real() const {
    return isFloat(type_) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
  }
  bool isZero() const { return bits_ == 0; }
  std::size_t hash() const { return static_cast<std::size_t>(bits_); }

  bool operator==(const Number&) const = default;

 private:
  Number(Type type, std::int64_t bits) : type_(type), bits_(bits) {}

  Type type_ = Type::I64;
  std::int64_t bits_ = 0;
};

std::string toString(const Number& number);

}  // namespace gpucg
