#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/type.h"

namespace gpucg {

/// An operation on scalars, shared by the Loop and Thread levels.
///
/// Operands have one type, which is also the result's, except where a comment says otherwise.
/// Integers wrap. No operation traps: an integer divided by zero gives 0, remainder too.
enum class Scalar : std::uint8_t {
  /// Any type to any type. Floats round to nearest even. Float to integer truncates, saturates to
  /// `i64` (NaN gives 0), then wraps. To `bool` is `!= 0`.
  Cast,
  Bitcast,  ///< Between types of one size, but not `bool`.
  Select,   ///< (bool, a, b).

  Neg,
  Abs,
  Add,
  Sub,
  Mul,
  Min,       ///< Passes NaN on.
  Max,       ///< Passes NaN on.
  FloorDiv,  ///< Python's `//`, for integers and floats.
  Mod,       ///< Python's `%`, for integers and floats.
  TruncDiv,  ///< C's integer `/`.
  Rem,       ///< C's `%` and `fmod`.
  Pow,       ///< For integers, a negative power gives 0 unless the base is 1 or -1.

  // These give a bool. Only `Ne` is true of NaN.
  Eq,
  Ne,
  Lt,
  Le,

  // Integers, and all but the shifts for bool. A shift count outside the width gives 0 or -1.
  Not,
  And,
  Or,
  Xor,
  Shl,
  Shr,
  /// (`i64` key, `i64` counter): the first two words of Philox4x32-10, the first as the low half.
  /// The
  /// counter's upper two words are 0.
  Philox,

  // Floats.
  Div,
  Fma,
  CopySign,
  NextAfter,
  Floor,
  Ceil,
  Trunc,
  Round,  ///< Ties go to even.
  Sqrt,
  Rsqrt,
  Exp,
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Atan2,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Hypot,
  Erf,
  Erfc,
  Sigmoid,

  // Thread level only: `i32` and `i64` read as unsigned.
  MulHighUnsigned,
  ShrUnsigned,  ///< The count must be less than the width.
  LtUnsigned,   ///< Gives a bool.
  LeadingZeros,

  // Thread level only: the hardware's `f32` approximations. They flush subnormals to zero.
  ApproxExp2,
  ApproxLog2,
  ApproxRcp,
  ApproxRsqrt,
};

struct ScalarInfo {
  Scalar op;
  std::string_view name;
  std::string_view infix;  ///< Empty for an operation that is written as a call.
  int arity;
  bool takesBool;
  bool takesIntegers;
  bool takesFloats;
  int cost;  ///< Roughly the instructions that it takes in `f32`.
};

const ScalarInfo& infoOf(Scalar op);
std::span<const ScalarInfo> allScalars();

bool accepts(Scalar op, Type operand);
bool isComparison(Scalar op);

/// Whether a device executes `op` on `operand` directly. The back ends rewrite all others.
bool isPrimitive(Scalar op, Type operand);

}  // namespace gpucg
