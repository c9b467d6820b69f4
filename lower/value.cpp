#include "lower/value.h"

#include <algorithm>
#include <array>

namespace gpucg::lower {

Type promote(Type a, Type b) {
  const Type low = std::min(a, b);
  const Type high = std::max(a, b);
  if (low == Type::U8 && high == Type::I8) return Type::I16;
  if (low == Type::F16 && high == Type::BF16) return Type::F32;
  return high;
}

Type resultType(std::span<const Typing> operands) {
  // `Bool` changes no promotion, so it can stand for "no operand".
  std::array widest = {Type::Bool, Type::Bool, Type::Bool};
  for (const auto [type, priority] : operands) {
    Type& slot = widest[static_cast<std::size_t>(priority)];
    slot = promote(slot, priority == Priority::Number && isFloat(type) ? Type::F32 : type);
  }
  Type result = Type::Bool;
  for (const Type higher : widest) {
    const bool yields = higher == Type::Bool || (isFloat(result) && !isFloat(higher));
    if (!yields) result = higher;
  }
  return result;
}

Priority Tensor::priority() const { return sizes.empty() ? Priority::ZeroDim : Priority::Tensor; }

Type Operand::type() const {
  if (const auto* number = std::get_if<Number>(&value)) return number->type();
  if (const auto* element = std::get_if<Element>(&value)) return element->type();
  if (std::holds_alternative<Truth>(value)) return Type::Bool;
  return index() != nullptr ? Type::I64 : Type::F64;
}

Operand hostNumber(const Index& symbol, Type type) {
  if (isFloat(type)) return {.value = HostReal{symbol}};
  if (isInteger(type)) return {.value = symbol};
  return {.value = Truth{{{Condition{.value = symbol, .relation = Relation::NonZero}}}}};
}

Type Operand::storedType() const {
  return priority == Priority::Number && isFloat(type()) ? Type::F32 : type();
}

std::optional<double> Operand::constant() const {
  if (const auto* number = std::get_if<Number>(&value)) return number->real();
  const auto integer = index() != nullptr ? index()->asConstant() : std::nullopt;
  return integer ? std::optional(static_cast<double>(*integer)) : std::nullopt;
}

const Index* Value::size() const {
  const auto* operand = as<Operand>();
  return operand != nullptr && operand->priority == Priority::Number ? operand->index() : nullptr;
}

std::string toString(const Shape& shape) {
  std::string text;
  for (const Index& size : shape) text += (text.empty() ? "" : ", ") + toString(size);
  return "[" + text + "]";
}

std::string describe(const Value& value) {
  if (const auto* tensor = value.as<Tensor>()) {
    return fmt::format("{}{}", nameOf(tensor->type), toString(tensor->sizes));
  }
  if (const auto* operand = value.as<Operand>()) {
    if (const auto* number = std::get_if<Number>(&operand->value)) return toString(*number);
    if (operand->index() != nullptr) return toString(*operand->index());
    return fmt::format("a computed {}", nameOf(operand->type()));
  }
  if (const auto* type = value.as<Type>()) return fmt::format("the type {}", nameOf(*type));
  if (const auto* text = value.as<std::string>()) return fmt::format("\"{}\"", *text);
  if (const auto* list = value.as<Value::List>()) return fmt::format("a list of {}", list->size());
  if (const auto* callee = value.as<Callee>()) return "the graph " + callee->graph->name.text;
  return "none";
}

Subscripts variablesOf(const std::vector<loop::Axis>& axes) {
  Subscripts variables;
  variables.reserve(axes.size());
  for (const loop::Axis& axis : axes) variables.push_back(axis.variable());
  return variables;
}

bool stretches(const Index& size, const Facts& facts) {
  return size != 0 && facts.proves(lessEqual(size, 1));
}

Subscripts broadcastSubscripts(const Shape& shape, std::span<const Index> at, const Facts& facts) {
  Subscripts subscripts(at.end() - std::ssize(shape), at.end());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (stretches(shape[i], facts)) subscripts[i] = 0;
  }
  return subscripts;
}

Index flatten(std::span<const Index> at, std::span<const Index> sizes) {
  Index position;
  for (std::size_t i = 0; i < at.size(); ++i) position = position * sizes[i] + at[i];
  return position;
}

}  // namespace gpucg::lower
