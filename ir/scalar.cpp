#include "ir/scalar.h"

#include <array>

namespace gpucg {
namespace {

constexpr unsigned kBool = 1;
constexpr unsigned kIntegers = 2;
constexpr unsigned kFloats = 4;
constexpr unsigned kBits = kBool | kIntegers;
constexpr unsigned kNumbers = kIntegers | kFloats;
constexpr unsigned kAll = kBool | kNumbers;

constexpr ScalarInfo row(Scalar op, std::string_view name, std::string_view infix, int arity,
                         unsigned types, int cost) {
  return {.op = op,
          .name = name,
          .infix = infix,
          .arity = arity,
          .takesBool = (types & kBool) != 0,
          .takesIntegers = (types & kIntegers) != 0,
          .takesFloats = (types & kFloats) != 0,
          .cost = cost};
}

constexpr std::array kScalars = {
    row(Scalar::Cast, "cast", "", 1, kAll, 1),
    row(Scalar::Bitcast, "bitcast", "", 1, kNumbers, 0),
    row(Scalar::Select, "select", "", 3, kAll, 1),
    row(Scalar::Neg, "neg", "", 1, kNumbers, 1),
    row(Scalar::Abs, "abs", "", 1, kNumbers, 1),
    row(Scalar::Add, "add", "+", 2, kNumbers, 1),
    row(Scalar::Sub, "sub", "-", 2, kNumbers, 1),
    row(Scalar::Mul, "mul", "*", 2, kNumbers, 1),
    row(Scalar::Min, "min", "", 2, kNumbers, 1),
    row(Scalar::Max, "max", "", 2, kNumbers, 1),
    row(Scalar::FloorDiv, "floor_div", "//", 2, kNumbers, 30),
    row(Scalar::Mod, "mod", "%", 2, kNumbers, 30),
    row(Scalar::TruncDiv, "trunc_div", "", 2, kIntegers, 25),
    row(Scalar::Rem, "rem", "", 2, kNumbers, 25),
    row(Scalar::Pow, "pow", "", 2, kNumbers, 50),
    row(Scalar::Eq, "eq", "==", 2, kAll, 1),
    row(Scalar::Ne, "ne", "!=", 2, kAll, 1),
    row(Scalar::Lt, "lt", "<", 2, kNumbers, 1),
    row(Scalar::Le, "le", "<=", 2, kNumbers, 1),
    row(Scalar::Not, "not", "", 1, kBits, 1),
    row(Scalar::And, "and", "&", 2, kBits, 1),
    row(Scalar::Or, "or", "|", 2, kBits, 1),
    row(Scalar::Xor, "xor", "^", 2, kBits, 1),
    row(Scalar::Shl, "shl", "<<", 2, kIntegers, 1),
    row(Scalar::Shr, "shr", ">>", 2, kIntegers, 1),
    row(Scalar::Philox, "philox", "", 2, kIntegers, 60),
    row(Scalar::Div, "div", "/", 2, kFloats, 10),
    row(Scalar::Fma, "fma", "", 3, kFloats, 1),
    row(Scalar::CopySign, "copysign", "", 2, kFloats, 1),
    row(Scalar::NextAfter, "nextafter", "", 2, kFloats, 10),
    row(Scalar::Floor, "floor", "", 1, kFloats, 4),
    row(Scalar::Ceil, "ceil", "", 1, kFloats, 4),
    row(Scalar::Trunc, "trunc", "", 1, kFloats, 4),
    row(Scalar::Round, "round", "", 1, kFloats, 4),
    row(Scalar::Sqrt, "sqrt", "", 1, kFloats, 10),
    row(Scalar::Rsqrt, "rsqrt", "", 1, kFloats, 8),
    row(Scalar::Exp, "exp", "", 1, kFloats, 10),
    row(Scalar::Exp2, "exp2", "", 1, kFloats, 8),
    row(Scalar::Expm1, "expm1", "", 1, kFloats, 20),
    row(Scalar::Log, "log", "", 1, kFloats, 20),
    row(Scalar::Log2, "log2", "", 1, kFloats, 20),
    row(Scalar::Log10, "log10", "", 1, kFloats, 20),
    row(Scalar::Log1p, "log1p", "", 1, kFloats, 25),
    row(Scalar::Sin, "sin", "", 1, kFloats, 30),
    row(Scalar::Cos, "cos", "", 1, kFloats, 30),
    row(Scalar::Tan, "tan", "", 1, kFloats, 40),
    row(Scalar::Asin, "asin", "", 1, kFloats, 30),
    row(Scalar::Acos, "acos", "", 1, kFloats, 30),
    row(Scalar::Atan, "atan", "", 1, kFloats, 30),
    row(Scalar::Atan2, "atan2", "", 2, kFloats, 45),
    row(Scalar::Sinh, "sinh", "", 1, kFloats, 30),
    row(Scalar::Cosh, "cosh", "", 1, kFloats, 20),
    row(Scalar::Tanh, "tanh", "", 1, kFloats, 20),
    row(Scalar::Asinh, "asinh", "", 1, kFloats, 45),
    row(Scalar::Acosh, "acosh", "", 1, kFloats, 45),
    row(Scalar::Atanh, "atanh", "", 1, kFloats, 35),
    row(Scalar::Hypot, "hypot", "", 2, kFloats, 25),
    row(Scalar::Erf, "erf", "", 1, kFloats, 20),
    row(Scalar::Erfc, "erfc", "", 1, kFloats, 40),
    row(Scalar::Sigmoid, "sigmoid", "", 1, kFloats, 16),
    row(Scalar::MulHighUnsigned, "mul_high_unsigned", "", 2, kIntegers, 2),
    row(Scalar::ShrUnsigned, "shr_unsigned", "", 2, kIntegers, 1),
    row(Scalar::LtUnsigned, "lt_unsigned", "", 2, kIntegers, 1),
    row(Scalar::LeadingZeros, "leading_zeros", "", 1, kIntegers, 4),
    row(Scalar::ApproxExp2, "approx_exp2", "", 1, kFloats, 4),
    row(Scalar::ApproxLog2, "approx_log2", "", 1, kFloats, 4),
    row(Scalar::ApproxRcp, "approx_rcp", "", 1, kFloats, 4),
    row(Scalar::ApproxRsqrt, "approx_rsqrt", "", 1, kFloats, 4),
};

constexpr bool followsTheEnum() {
  for (std::size_t i = 0; i < kScalars.size(); ++i) {
    if (static_cast<std::size_t>(kScalars[i].op) != i) return false;
  }
  return true;
}
static_assert(followsTheEnum());

}  // namespace

const ScalarInfo& infoOf(Scalar op) { return kScalars[static_cast<std::size_t>(op)]; }

std::span<const ScalarInfo> allScalars() { return kScalars; }

bool accepts(Scalar op, Type operand) {
  const ScalarInfo& info = infoOf(op);
  if (op == Scalar::Philox) return operand == Type::I64;
  if (operand == Type::Bool) return info.takesBool;
  return isFloat(operand) ? info.takesFloats : info.takesIntegers;
}

bool isComparison(Scalar op) {
  return (op >= Scalar::Eq && op <= Scalar::Le) || op == Scalar::LtUnsigned;
}

bool isPrimitive(Scalar op, Type operand) {
  switch (op) {
    case Scalar::FloorDiv:
    case Scalar::Mod:
    case Scalar::Pow:
    case Scalar::NextAfter:
    case Scalar::Philox:
      return false;
    case Scalar::Rem:
      return !isFloat(operand);
    default:
      return op < Scalar::Rsqrt || op > Scalar::Sigmoid;
  }
}

}  // namespace gpucg
