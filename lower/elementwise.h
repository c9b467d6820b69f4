#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "lower/call.h"
#include "lower/numbers.h"

namespace gpucg::lower {

/// The arguments of an elementwise function at one element, and the type that they promote to.
class Operands {
 public:
  Operands(const Call& call, Body& body, std::vector<std::optional<Operand>> operands,
           unsigned traits);

  const Call& call() const { return call_; }
  Body& body() const { return body_; }
  Type type() const { return type_; }

  bool has(std::size_t i) const { return !call_.values()[i].isNone(); }
  std::optional<double> constant(std::size_t i) const { return operand(i).constant(); }
  const Operand& operand(std::size_t i) const;

  /// In the type of the computation.
  Element operator[](std::size_t i) const;
  Element unconverted(std::size_t i) const;
  /// The same as `[i]`, but an integer is checked against zero.
  Element divisor(std::size_t i) const;
  Element number(double value) const;

  /// A function whose relative error reaches the result no larger, so 16-bit results may relax it.
  Element benign(Scalar op, std::initializer_list<Element> operands) const;

 private:
  Type promotedType() const;
  Type wholeNumberType(Type promoted) const;
  Type workingType() const;

  const Call& call_;
  Body& body_;
  std::vector<std::optional<Operand>> operands_;
  unsigned traits_;
  Type type_;
};

// The traits of an elementwise function. First, the promoted types that it accepts.
inline constexpr unsigned kBools = 1U << 0;
inline constexpr unsigned kIntegers = 1U << 1;
inline constexpr unsigned kFloats = 1U << 2;
inline constexpr unsigned kBits = kBools | kIntegers;
inline constexpr unsigned kNumbers = kIntegers | kFloats;
inline constexpr unsigned kAnyType = kBools | kNumbers;
/// Other types promote to `f32`, unless a `rounding_mode` is given.
inline constexpr unsigned kToFloat = 1U << 3;
inline constexpr unsigned kReals = kAnyType | kToFloat;
/// It has several steps, so it takes 16-bit operands as `f32`.
inline constexpr unsigned kWide = 1U << 4;
/// It is discontinuous, so it must see 16-bit operands rounded.
inline constexpr unsigned kJumps = 1U << 5;
/// The first operand alone decides the type.
inline constexpr unsigned kKeepsType = 1U << 6;
/// A constant operand may become the result, so it must fit the type.
inline constexpr unsigned kStores = 1U << 7;
/// Its result has its own type even if the operand is a number.
inline constexpr unsigned kCasts = 1U << 8;

struct Elementwise {
  /// Parameters named `condition` or `mask`, and those whose default is a number, do not promote.
  std::string_view signature;
  unsigned traits;
  std::variant<Scalar, Element (*)(const Operands&)> definition;
};

/// The function of whole tensors, broadcast together, or of numbers.
Value applyToTensors(const Elementwise& function, const Call& call);

/// The function of scalars, in a loop statement.
Operand applyToScalars(const Elementwise& function, const Call& call, Body& body,
                       const DivisorRule& divisorOf);

}  // namespace gpucg::lower
