// The builder's folding of integer and boolean arithmetic. Float arithmetic never folds.

#include "ir/thread/builder.h"

namespace gpucg::thread {
namespace {

std::optional<std::int64_t> computed(Scalar op, Type result, std::int64_t a, std::int64_t b) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  switch (op) {
    case Scalar::Cast:
      return isFloat(result) ? std::nullopt : std::optional(a);
    case Scalar::Not:
      return result == Type::Bool ? a ^ 1 : ~a;
    case Scalar::Neg:
      return static_cast<std::int64_t>(-x);
    case Scalar::Add:
      return static_cast<std::int64_t>(x + y);
    case Scalar::Sub:
      return static_cast<std::int64_t>(x - y);
    case Scalar::Mul:
      return static_cast<std::int64_t>(x * y);
    case Scalar::And:
      return static_cast<std::int64_t>(x & y);
    case Scalar::Or:
      return static_cast<std::int64_t>(x | y);
    case Scalar::Xor:
      return static_cast<std::int64_t>(x ^ y);
    case Scalar::Eq:
      return a == b;
    case Scalar::Ne:
      return a != b;
    case Scalar::Lt:
      return a < b;
    case Scalar::Le:
      return a <= b;
    default:
      return std::nullopt;
  }
}

/// `other op constant`, where that is one of the two.
std::optional<Value> absorbed(Scalar op, Value other, Value constant, std::int64_t value) {
  const bool isTrue = constant.type() == Type::Bool && value == 1;
  switch (op) {
    case Scalar::Mul:
    case Scalar::And:
      if (value == 0) return constant;
      return (op == Scalar::Mul ? value == 1 : isTrue) ? std::optional(other) : std::nullopt;
    case Scalar::Or:
      if (isTrue) return constant;
      [[fallthrough]];
    case Scalar::Add:
    case Scalar::Sub:
    case Scalar::Xor:
    case Scalar::Shl:
    case Scalar::Shr:
    case Scalar::ShrUnsigned:
      return value == 0 ? std::optional(other) : std::nullopt;
    default:
      return std::nullopt;
  }
}

bool commutes(Scalar op) {
  return op == Scalar::Add || op == Scalar::Mul || op == Scalar::And || op == Scalar::Or ||
         op == Scalar::Xor;
}

}  // namespace

std::optional<Value> Builder::fold(Scalar op, Type result, std::span<const Value> operands) {
  const Value first = operands.front();
  const Value last = operands.back();
  const auto a = constantOf(first);
  const auto b = constantOf(last);
  if (op == Scalar::Select) {
    if (a) return operands[a->isZero() ? 2 : 1];
    return operands[1].id() == last.id() ? std::optional(last) : std::nullopt;
  }
  if ((op == Scalar::Cast || op == Scalar::Bitcast) && first.type() == result) return first;
  if (isFloat(first.type())) return std::nullopt;
  if (a && b) {
    if (const auto value = computed(op, result, a->integer(), b->integer()))
      return integer(result, *value);
  }
  if (operands.size() != 2) return std::nullopt;
  if (b) return absorbed(op, first, last, b->integer());
  if (a && commutes(op)) return absorbed(op, last, first, a->integer());
  const bool idempotent = op == Scalar::And || op == Scalar::Or;
  return idempotent && first.id() == last.id() ? std::optional(first) : std::nullopt;
}

}  // namespace gpucg::thread
